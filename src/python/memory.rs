//! The extension's allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mimalloc::MiMalloc;

/// The system's allocator hands large blocks back at once, and faulting them in again can take
/// longer than the work done in them. mimalloc keeps them, but reserves a gigabyte of addresses
/// on first use. So it gets only the large blocks, and none if addresses are limited.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

const LARGE: usize = 4096;

fn has_address_limit() -> bool {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to a local of the right type.
        unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    }
    #[cfg(not(unix))]
    false
}

/// Decided once, so that a block is freed by the allocator that it came from.
#[inline]
fn is_for_mimalloc(size: usize) -> bool {
    const UNDECIDED: u8 = 2;
    static USES_MIMALLOC: AtomicU8 = AtomicU8::new(UNDECIDED);
    if size >= LARGE && USES_MIMALLOC.load(Relaxed) == UNDECIDED {
        USES_MIMALLOC
            .compare_exchange(UNDECIDED, u8::from(!has_address_limit()), Relaxed, Relaxed)
            .ok();
    }
    size >= LARGE && USES_MIMALLOC.load(Relaxed) == 1
}

// SAFETY: each call goes, with its caller's guarantees, to the allocator that the block's size
// picks, and a block that changes sides is copied.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe {
            if is_for_mimalloc(layout.size()) {
                MiMalloc.alloc(layout)
            } else {
                System.alloc(layout)
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe {
            if is_for_mimalloc(layout.size()) {
                MiMalloc.alloc_zeroed(layout)
            } else {
                System.alloc_zeroed(layout)
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe {
            if is_for_mimalloc(layout.size()) {
                MiMalloc.dealloc(block, layout)
            } else {
                System.dealloc(block, layout)
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match (is_for_mimalloc(layout.size()), is_for_mimalloc(size)) {
            (true, true) => unsafe { MiMalloc.realloc(block, layout, size) },
            (false, false) => unsafe { System.realloc(block, layout, size) },
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

/// Runs `work`. A long call may have used gigabytes, which an idle process should not keep.
pub fn returned_after<T>(work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    if start.elapsed() > Duration::from_millis(500) && is_for_mimalloc(LARGE) {
        // SAFETY: this only releases memory that is already free.
        unsafe { libmimalloc_sys::mi_collect(true) };
    }
    result
}
