//! Filling one list from several threads.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::Result;

/// One task's stretch of the list.
pub(crate) struct Filler<'a, T> {
    slots: &'a mut [MaybeUninit<T>],
    filled: usize,
}

impl<T> Filler<'_, T> {
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        self.slots[self.filled].write(value);
        self.filled += 1;
    }

    #[inline(always)]
    pub fn extend(&mut self, values: impl Iterator<Item = T>) {
        let places = self.slots[self.filled..].iter_mut().zip(values);
        self.filled += places.fold(0, |count, (place, value)| {
            place.write(value);
            count + 1
        });
    }
}

/// Joins what `fill` pushes for each item, which must be as many values as the item says.
/// Unlike `vec![...]`, this has no first pass over the memory on one thread.
pub(crate) fn collect<I: Send, T: Send>(
    items: Vec<(usize, I)>,
    work: usize,
    fill: impl Fn(I, &mut Filler<T>) + Sync,
) -> Result<Vec<T>> {
    let len = items.iter().map(|item| item.0).sum();
    super::require_memory(len, size_of::<T>())?;
    let mut list = Vec::with_capacity(len);
    let mut rest = &mut list.spare_capacity_mut()[..len];
    let tasks = items
        .into_iter()
        .map(|(count, item)| (rest.split_off_mut(..count).unwrap_or_default(), item));
    let filled = super::map(tasks, work, |(slots, item)| {
        let mut filler = Filler { slots, filled: 0 };
        fill(item, &mut filler);
        Ok(filler.filled)
    })?;
    assert_eq!(filled.iter().sum::<usize>(), len, "each task fills its stretch");
    // SAFETY: the stretches make up the first `len` places, and every one is full.
    unsafe { list.set_len(len) };
    Ok(list)
}

/// The parts one after another. A single part is not copied.
pub(crate) fn concat<T>(mut parts: Vec<Vec<T>>) -> Vec<T> {
    if parts.len() == 1 {
        return parts.swap_remove(0);
    }
    let mut all = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|mut part| all.append(&mut part));
    all
}

/// `value(0)` to `value(len - 1)`, computed in parallel.
pub(crate) fn from_fn<T: Send>(len: usize, value: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
    let parts = super::split(len, super::tasks_for(len)).map(|part| (part.len(), part));
    collect(parts.collect(), len, |part, list| part.for_each(|index| list.push(value(index))))
}

/// Hands each stretch of `out`, with its positions, to `write`.
pub(crate) fn fill<T: Send, R: Send>(
    out: &mut [T],
    write: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
) -> Result<Vec<R>> {
    const STRETCH: usize = 1 << 14;
    let len = out.len();
    let stretches = super::chunks(0..len, STRETCH).zip(out.chunks_mut(STRETCH));
    super::map(stretches, len, |(positions, out)| Ok(write(positions, out)))
}
