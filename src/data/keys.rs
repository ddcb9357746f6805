//! Numbering the distinct values of a column of any fixed-width type.

use foldhash::HashMap;

use crate::{Result, exec, limits};

/// For keys of `width` bytes: the row at which each distinct one first stands, and each row's
/// index among those.
pub(crate) fn number_keys(bytes: &[u8], width: usize) -> Result<(Vec<i64>, Vec<u32>)> {
    let rows = bytes.len() / width.max(1);
    limits::check("the number of rows", rows, 0, u32::MAX as usize)?;
    exec::require_memory(rows, 12)?;
    match width {
        8 => number(bytes.as_chunks().0.iter().map(|&key| u64::from_ne_bytes(key))),
        _ => number(bytes.chunks_exact(width.max(1))),
    }
}

fn number<K: Eq + std::hash::Hash>(
    keys: impl ExactSizeIterator<Item = K>,
) -> Result<(Vec<i64>, Vec<u32>)> {
    let (mut known, mut firsts, mut codes) =
        (HashMap::default(), Vec::new(), Vec::with_capacity(keys.len()));
    for (row, key) in keys.enumerate() {
        if row % (1 << 18) == 0 {
            exec::checkpoint()?;
            exec::require_memory(firsts.len(), 128)?;
        }
        codes.push(*known.entry(key).or_insert_with(|| {
            firsts.push(row as i64);
            firsts.len() as u32 - 1
        }));
    }
    Ok((firsts, codes))
}
