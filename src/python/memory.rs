//! The extension's allocator.

use std::time::{Duration, Instant};

/// The system's allocator hands large blocks back at once, and faulting them in again
/// can take longer than the work done in them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs `work`. A long call may have used gigabytes, which an idle process should not keep.
pub fn returned_after<T>(work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    if start.elapsed() > Duration::from_millis(500) {
        // SAFETY: this only releases memory that is already free.
        unsafe { libmimalloc_sys::mi_collect(true) };
    }
    result
}
