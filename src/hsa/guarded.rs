//! A lock that a forked child never finds held.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use parking_lot::Mutex;

/// Shared by every thread at or in a `Guarded`, and held alone across `fork`. It is the standard
/// library's lock because that keeps no table of waiting threads, which the child would lack.
static GATE: RwLock<()> = RwLock::new(());

thread_local! {
    static FORKING: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

/// State that threads share for moments at a time.
#[derive(Default)]
pub struct Guarded<T>(Mutex<T>);

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Runs `access`, which must not log, call the runtime or enter another `Guarded`.
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        let _gate = GATE.read().unwrap_or_else(PoisonError::into_inner);
        access(&mut self.0.lock())
    }
}

/// Makes `fork` wait until no thread is in a `Guarded`. Call it once.
pub fn watch_forks() {
    // A thread that forks while it exits has no thread-local left, and goes unguarded.
    extern "C" fn close_gate() {
        let _ = FORKING.try_with(|held| held.set(Some(GATE.write().unwrap_or_else(PoisonError::into_inner))));
    }
    extern "C" fn open_gate() {
        let _ = FORKING.try_with(Cell::take);
    }
    // SAFETY: the handlers are safe functions, and the library is never unmapped.
    unsafe { libc::pthread_atfork(Some(close_gate), Some(open_gate), Some(open_gate)) };
}
