//! Stands in for the AMD kernel driver, so that the real HSA runtime starts without a GPU.
//!
//! Preloaded, it leads the runtime to the topology in `SIM_TOPOLOGY` and answers its ioctls. The
//! functions here replace those of libc and libdrm, and are called under the same contracts.
#![allow(clippy::missing_safety_doc)]

mod kfd;
mod queue;

use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const SYSFS_TOPOLOGY: &[u8] = b"/sys/devices/virtual/kfd/kfd/topology";

/// The descriptor that the runtime takes for `/dev/kfd`.
static KFD: AtomicI32 = AtomicI32::new(-1);

/// The function that ours hides.
macro_rules! real {
    ($name:literal as $type:ty) => {
        std::mem::transmute::<*mut c_void, $type>(libc::dlsym(libc::RTLD_NEXT, $name.as_ptr()))
    };
}

fn simulated_topology() -> Vec<u8> {
    std::env::var_os("SIM_TOPOLOGY").expect("SIM_TOPOLOGY names a folder").into_vec()
}

fn redirected(path: &CStr) -> CString {
    match path.to_bytes().strip_prefix(SYSFS_TOPOLOGY) {
        Some(rest) => CString::new([&simulated_topology(), rest].concat()).unwrap(),
        None => path.into(),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the caller's arguments, but for another valid path.
    unsafe {
        let real = real!(c"fopen" as unsafe extern "C" fn(*const c_char, *const c_char) -> *mut libc::FILE);
        real(redirected(CStr::from_ptr(path)).as_ptr(), mode)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn opendir(path: *const c_char) -> *mut libc::DIR {
    // SAFETY: the caller's argument, but for another valid path.
    unsafe {
        let real = real!(c"opendir" as unsafe extern "C" fn(*const c_char) -> *mut libc::DIR);
        real(redirected(CStr::from_ptr(path)).as_ptr())
    }
}

/// Devices become `/dev/zero`, each mapping of which is fresh memory. Linux passes the variadic
/// `mode` like a fixed argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the caller's arguments, but for another valid path.
    unsafe {
        let name = CStr::from_ptr(path).to_bytes();
        let is_kfd = name == b"/dev/kfd";
        let path = if is_kfd || name.starts_with(b"/dev/dri/renderD") { c"/dev/zero".as_ptr() } else { path };
        let descriptor = libc::openat(libc::AT_FDCWD, path, flags, mode);
        if is_kfd {
            KFD.store(descriptor, Relaxed);
        }
        descriptor
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn close(descriptor: c_int) -> c_int {
    let _ = KFD.compare_exchange(descriptor, -1, Relaxed, Relaxed);
    // SAFETY: the caller's argument.
    unsafe { libc::syscall(libc::SYS_close, descriptor) as c_int }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller's arguments, of which the last is the structure that the request names.
    unsafe {
        if descriptor < 0 || descriptor != KFD.load(Relaxed) {
            return libc::syscall(libc::SYS_ioctl, descriptor, request, argument) as c_int;
        }
        // Structures grow from release to release, so only the request's number is stable.
        if kfd::answer(request as u8, kfd::Fields::at(argument as u64)) {
            return 0;
        }
        *libc::__errno_location() = libc::EINVAL;
        -1
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn drmOpenRender(_minor: c_int) -> c_int {
    -1
}

/// The descriptor serves as the device's handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdgpu_device_initialize(
    descriptor: c_int,
    major: *mut u32,
    minor: *mut u32,
    device: *mut usize,
) -> c_int {
    // SAFETY: the three pointers are the caller's places for the results.
    unsafe { (*major, *minor, *device) = (3, 57, descriptor as usize) };
    0
}

/// A duplicate, because the caller closes the original.
#[unsafe(no_mangle)]
pub extern "C" fn amdgpu_device_get_fd(device: usize) -> c_int {
    // SAFETY: duplicating a descriptor touches no memory.
    unsafe { libc::dup(device as c_int) }
}

#[unsafe(no_mangle)]
pub extern "C" fn amdgpu_device_deinitialize(_device: usize) -> c_int {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn amdgpu_query_gpu_info(_device: usize, _info: *mut c_void) -> c_int {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn amdgpu_get_marketing_name(_device: usize) -> *const c_char {
    c"Simulated GPU".as_ptr()
}
