//! The ioctls of `/dev/kfd`. Numbers and offsets are those of Linux's `kfd_ioctl.h`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use crate::queue::Queue;

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const CREATE_EVENT: u8 = 0x08;
const WAIT_EVENTS: u8 = 0x0c;
const GET_APERTURES: u8 = 0x14;
const ALLOCATE: u8 = 0x16;
const FREE: u8 = 0x17;
const MAP: u8 = 0x18;
const UNMAP: u8 = 0x19;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const RUNTIME_ENABLE: u8 = 0x25;
/// Memory policy, queue updates, events, scratch, trap handler, VM and CU mask: nothing to do.
const IGNORED: [u8; 9] = [0x04, 0x07, 0x09, 0x0a, 0x0b, 0x11, 0x13, 0x15, 0x1a];

static NEXT_ID: AtomicU32 = AtomicU32::new(1);
static QUEUES: Mutex<BTreeMap<u32, Queue>> = Mutex::new(BTreeMap::new());
/// The address and size of each allocation of video memory, by handle.
static VRAM: Mutex<BTreeMap<u64, (u64, usize)>> = Mutex::new(BTreeMap::new());

/// A structure of the runtime's, accessed by byte offsets.
#[derive(Clone, Copy)]
pub struct Fields(u64);

impl Fields {
    /// # Safety
    /// Every offset that is accessed lies in a live structure at `address`.
    pub unsafe fn at(address: u64) -> Self {
        Self(address)
    }

    pub fn get<T>(self, offset: u64) -> T {
        // SAFETY: promised to `at`.
        unsafe { ((self.0 + offset) as *const T).read_unaligned() }
    }

    pub fn set<T>(self, offset: u64, value: T) {
        // SAFETY: promised to `at`.
        unsafe { ((self.0 + offset) as *mut T).write_unaligned(value) }
    }
}

/// Answers one request, or returns false if it is not known.
pub fn answer(request: u8, fields: Fields) -> bool {
    let id = || NEXT_ID.fetch_add(1, Relaxed);
    match request {
        GET_VERSION => fields.set(0, [1u32, 14]),
        GET_APERTURES => apertures(fields),
        ALLOCATE => {
            let handle = u64::from(id());
            if fields.get::<u32>(36) & 1 != 0 {
                VRAM.lock().unwrap().insert(handle, (fields.get(0), fields.get(8)));
            }
            fields.set(16, [handle, 0]);
        }
        FREE => drop(VRAM.lock().unwrap().remove(&fields.get(0))),
        MAP | UNMAP => {
            fields.set(20, fields.get::<u32>(16));
            if let (MAP, Some(&(address, size))) = (request, VRAM.lock().unwrap().get(&fields.get(0))) {
                // SAFETY: the runtime reserved this range for the allocation.
                unsafe { libc::mprotect(address as _, size, libc::PROT_READ | libc::PROT_WRITE) };
            }
        }
        CREATE_EVENT => {
            let slot = id() % 4095 + 1;
            fields.set(0, 0x1000u64);
            [8, 24, 28].into_iter().for_each(|offset| fields.set(offset, slot));
        }
        WAIT_EVENTS => {
            // After a time-out the caller looks at its signals again.
            thread::sleep(Duration::from_micros(500));
            fields.set(20, 1u32);
        }
        CREATE_QUEUE => {
            const AQL: u32 = 2;
            if fields.get::<u32>(40) != AQL {
                return false;
            }
            let mut queues = QUEUES.lock().unwrap();
            let id = (0..).find(|id| !queues.contains_key(id)).unwrap();
            // SAFETY: the runtime keeps the ring and its index until it destroys the queue.
            queues.insert(id, unsafe { Queue::start(fields.get(0), fields.get(32), fields.get(16)) });
            fields.set(24, u64::from(id) * 8);
            fields.set(52, id);
        }
        DESTROY_QUEUE => QUEUES.lock().unwrap().remove(&fields.get(0)).into_iter().for_each(Queue::stop),
        GET_CLOCK_COUNTERS => fields.set(0, [1u64, 1, 1, 1_000_000_000]),
        SET_XNACK_MODE => fields.set(0, fields.get::<i32>(0).max(0)),
        AVAILABLE_MEMORY => fields.set(0, 4u64 << 30),
        RUNTIME_ENABLE => fields.set(12, 0u32),
        _ => return IGNORED.contains(&request),
    }
    true
}

/// The address ranges of LDS, scratch and global memory, for each GPU of the topology.
fn apertures(fields: Fields) {
    let nodes = Path::new(OsStr::from_bytes(&crate::simulated_topology())).join("nodes");
    let gpu_ids = (1..).map_while(|node| fs::read_to_string(nodes.join(format!("{node}/gpu_id"))).ok());
    // SAFETY: the request points to an array whose capacity is heeded below.
    let array = unsafe { Fields::at(fields.get(0)) };
    let mut count = 0;
    for gpu_id in gpu_ids.take(fields.get::<u32>(8) as usize) {
        let (lds, scratch, window) = (1u64 << 48, 1 << 49, 0xffff_ffff);
        let gpu_id = gpu_id.trim().parse().unwrap();
        let entry = [lds, lds + window, scratch, scratch + window, 0x10000, (1 << 47) - 1, gpu_id];
        array.set(count * size_of_val(&entry) as u64, entry);
        count += 1;
    }
    fields.set(8, count as u32);
}
