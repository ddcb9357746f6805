//! A thread pool that survives `fork` and shares its work with the calling thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, process, ptr, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::watch::{self, checkpoint};
use crate::{Result, limits};

/// Below this much work, in rough nanoseconds, waking a thread costs more than it saves.
const PARALLEL_WORK: usize = 100_000;

/// Zero until first asked for.
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// A pointer and not a lock, which another thread could hold at the moment of a fork.
static WORKERS: AtomicPtr<Workers> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
}

struct Workers {
    process: u32,
    workers: ThreadPool,
}

/// The most threads that a call uses, the calling thread included.
///
/// Unless [`set_num_threads`] was called, this is `CALIBRE_NUM_THREADS`, else
/// `OMP_NUM_THREADS`, else the number of available cores.
pub fn num_threads() -> usize {
    let chosen = THREADS.load(Ordering::Relaxed);
    if chosen > 0 {
        return chosen;
    }
    // OpenMP allows a list, whose first entry is the outermost level.
    let from_environment = ["CALIBRE_NUM_THREADS", "OMP_NUM_THREADS"].iter().find_map(|name| {
        env::var(name).ok()?.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
    });
    let count = from_environment
        .unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
        .min(limits::THREADS);
    THREADS.store(count, Ordering::Relaxed);
    count
}

/// Limits the threads of later calls. Results do not depend on the count.
pub fn set_num_threads(count: usize) -> Result<()> {
    limits::check("the number of threads", count, 1, limits::THREADS)?;
    THREADS.store(count, Ordering::Relaxed);
    Ok(())
}

/// This process's pool, or `None` where the system refuses more threads.
fn pool(helpers: usize) -> Option<&'static ThreadPool> {
    // SAFETY: `WORKERS` is null or comes from `Box::leak` below, and is never freed.
    let current = unsafe { WORKERS.load(Ordering::Acquire).as_ref() };
    let usable = |pool: &&Workers| {
        pool.process == process::id() && pool.workers.current_num_threads() >= helpers
    };
    if let Some(pool) = current.filter(usable) {
        return Some(&pool.workers);
    }
    // A forked child has the parent's pool but none of its threads, so it cannot drop it.
    let builder = ThreadPoolBuilder::new().num_threads(helpers);
    let workers = builder.thread_name(|index| format!("calibre-{index}")).build().ok()?;
    let pool: &Workers = Box::leak(Box::new(Workers { process: process::id(), workers }));
    WORKERS.store(ptr::from_ref(pool).cast_mut(), Ordering::Release);
    Some(&pool.workers)
}

/// Runs `task` on every item and returns the results, or the first error, in order.
///
/// `work` is the whole job's rough cost in nanoseconds. Small jobs, and jobs started
/// from within a task, stay on the calling thread.
pub(crate) fn map<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: usize,
    task: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let task = |item| checkpoint().and_then(|()| task(item));
    if work < PARALLEL_WORK || IN_TASK.get() || num_threads() == 1 {
        return items.into_iter().map(task).collect();
    }
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    share(slots.len(), &|index| {
        let mut slot = slots[index].lock().unwrap_or_else(PoisonError::into_inner);
        slot.1 = slot.0.take().map(task);
        matches!(slot.1, Some(Ok(_)))
    });
    // Tasks start in order, so any that was skipped comes after the one that failed.
    slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
}

/// Calls `task` with each index in turn, on several threads, until one returns false.
fn share(count: usize, task: &(dyn Fn(usize) -> bool + Sync)) {
    let next = AtomicUsize::new(0);
    let drain = || loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        if index >= count {
            return;
        }
        if !task(index) {
            next.store(count, Ordering::Relaxed);
        }
    };
    let helpers = num_threads().min(count).saturating_sub(1);
    let Some(pool) = (helpers > 0).then(|| pool(num_threads() - 1)).flatten() else {
        return drain();
    };
    let job = watch::current_job();
    let caller = thread::current();
    let running = AtomicUsize::new(helpers);
    pool.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                let _leave = OnDrop(|| {
                    running.fetch_sub(1, Ordering::Release);
                    caller.unpark();
                });
                IN_TASK.set(true);
                watch::as_part_of(job.clone(), drain);
            });
        }
        IN_TASK.set(true);
        let _leave = OnDrop(|| IN_TASK.set(false));
        drain();
        wait_for(&running);
    });
}

/// Waits without going deaf: only this thread sees signals. Most waits are
/// shorter than a sleep and a wake-up, so it yields at first.
fn wait_for(running: &AtomicUsize) {
    let since = Instant::now();
    while running.load(Ordering::Acquire) > 0 {
        if since.elapsed() < Duration::from_micros(300) {
            thread::yield_now();
        } else {
            // An interruption reaches the helpers through the job, and they report it.
            checkpoint().ok();
            thread::park_timeout(Duration::from_millis(20));
        }
    }
}

/// Runs its closure when dropped, so also when a task panics.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
