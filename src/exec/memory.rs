//! Failing with an error, and not an abort, where memory is short.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::{Error, Result};

/// Less than this is not worth asking about.
const LEAST_BYTES: usize = 1 << 20;
/// For the allocator's own rounding, and for the small allocations that follow.
const HEADROOM: usize = 64 << 20;

/// Checks that `count` items of `bytes` each can be had. Rust aborts where an allocation fails,
/// so each step whose memory grows with the input first asks for all that it will need.
pub(crate) fn require_memory(count: usize, bytes: usize) -> Result<()> {
    let bytes = count.saturating_mul(bytes);
    if bytes < LEAST_BYTES {
        return Ok(());
    }
    let asked = bytes.saturating_mul(super::pool::concurrent_tasks()).saturating_add(HEADROOM);
    let layout = Layout::from_size_align(asked, 1).map_err(|_| Error::OutOfMemory { bytes })?;
    // SAFETY: the size is not zero, and the block is freed with its own layout. Its pages are
    // never touched, so this costs two system calls.
    unsafe {
        let block = std::hint::black_box(System.alloc(layout));
        if block.is_null() {
            return Err(Error::OutOfMemory { bytes });
        }
        System.dealloc(block, layout);
    }
    Ok(())
}
