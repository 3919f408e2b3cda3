//! Serves a queue as a GPU would, as far as uploading code needs: it runs the runtime's copy kernel.

use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::kfd::Fields;

const PACKET_BYTES: u64 = 64;
const EMPTY: u8 = 1;
const DISPATCH: u8 = 2;

pub struct Queue {
    running: Sender<()>,
    thread: JoinHandle<()>,
}

impl Queue {
    /// # Safety
    /// The addresses are those of an AQL ring and its read index, alive until `stop`.
    pub unsafe fn start(ring: u64, ring_bytes: u32, read_index: u64) -> Self {
        let (running, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            // Polling takes the place of doorbells.
            while stopped.recv_timeout(Duration::from_micros(300)) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: the caller's promise.
                while unsafe { serve(ring, ring_bytes.into(), AtomicU64::from_ptr(read_index as _)) } {}
            }
        });
        Self { running, thread }
    }

    /// Waits for the thread, because the ring is unmapped next.
    pub fn stop(self) {
        drop(self.running);
        self.thread.join().unwrap();
    }
}

/// Completes the next packet, if there is one.
unsafe fn serve(ring: u64, ring_bytes: u64, read_index: &AtomicU64) -> bool {
    let address = ring + read_index.load(SeqCst) * PACKET_BYTES % ring_bytes;
    // SAFETY: a packet whose header is set is complete, and what it points to lives until it is done.
    unsafe {
        let (header, packet) = (AtomicU16::from_ptr(address as _), Fields::at(address));
        match header.load(SeqCst) as u8 {
            EMPTY => return false,
            DISPATCH => copy(Fields::at(packet.get(40)), packet.get(12)),
            _ => {}
        }
        let signal: u64 = packet.get(56);
        header.store(EMPTY.into(), SeqCst);
        read_index.fetch_add(1, SeqCst);
        if signal != 0 {
            AtomicI64::from_ptr((signal + 8) as _).fetch_sub(1, SeqCst);
        }
    }
    true
}

/// Does the work of a dispatch whose `arguments` are those of a copy kernel.
unsafe fn copy(arguments: Fields, work_items: u32) {
    let [source, destination]: [u64; 2] = arguments.get(0);
    // Ranges that are aligned alike go to a kernel with more phases, and so more arguments.
    let ends = if source % 4 == destination % 4 { 64 } else { 32 };
    let [source_end, destination_end]: [u64; 2] = arguments.get(ends);
    let size = source_end.wrapping_sub(source);
    if size == destination_end.wrapping_sub(destination) && arguments.get::<u32>(ends + 16) == work_items {
        // SAFETY: the runtime asked for this copy, and mapping made both ranges accessible.
        unsafe { std::ptr::copy(source as *const u8, destination as *mut u8, size as usize) };
    }
}
