//! Helper threads that survive `fork`, and share a call's work with the calling thread.
//!
//! A call takes only helpers that are idle, so it never queues behind another call.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;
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
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
}

/// One process's helpers. Each starts on first use, and lasts as long as the process.
struct Workers {
    process: u32,
    helpers: Vec<Helper>,
    /// The threads that are running tasks: callers and helpers.
    occupied: AtomicUsize,
}

#[derive(Default)]
struct Helper {
    is_taken: AtomicBool,
    /// A pool of one, so that no call's work waits in a queue. `None` if the system refused.
    thread: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    fn of_this_process() -> &'static Self {
        let seen = WORKERS.load(Ordering::Acquire);
        // SAFETY: `WORKERS` is null or comes from `Box::into_raw` below, and is never freed.
        if let Some(workers) =
            unsafe { seen.as_ref() }.filter(|workers| workers.process == process::id())
        {
            return workers;
        }
        // A forked child has the parent's helpers but none of their threads, so it cannot drop them.
        let helpers = (1..limits::THREADS).map(|_| Helper::default()).collect();
        let new =
            Box::into_raw(Box::new(Self { process: process::id(), helpers, occupied: 0.into() }));
        if WORKERS.compare_exchange(seen, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread came first, so no one else has seen this pointer.
            drop(unsafe { Box::from_raw(new) });
        }
        Self::of_this_process()
    }

    /// Takes up to `most` idle helpers, but leaves no more threads occupied than are allowed.
    fn take(&self, most: usize) -> Vec<(&Helper, &ThreadPool)> {
        let threads = num_threads();
        let free = threads.saturating_sub(self.occupied.load(Ordering::Relaxed));
        let idle = self.helpers[..threads - 1]
            .iter()
            .filter(|helper| !helper.is_taken.swap(true, Ordering::Acquire));
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "calibre".into());
            builder.start_handler(|_| IS_HELPER.set(true)).build().ok()
        };
        idle.filter_map(|helper| Some((helper, helper.thread.get_or_init(start).as_ref()?)))
            .take(most.min(free))
            .collect()
    }

    fn occupy(&self) -> impl Drop {
        self.occupied.fetch_add(1, Ordering::Relaxed);
        OnDrop(|| {
            self.occupied.fetch_sub(1, Ordering::Relaxed);
        })
    }
}

/// Pauses a helper while other calls have come and left too few cores, so that a long call
/// does not slow a short one. The pause is bounded, since the helper's own caller may need it.
pub(super) fn yield_if_oversubscribed() {
    const PAUSE: Duration = Duration::from_micros(100);
    const MOST_PAUSES: usize = 20;
    // SAFETY: as in `Workers::of_this_process`. A helper's process has its own workers.
    let workers = unsafe { WORKERS.load(Ordering::Acquire).as_ref() };
    if let Some(workers) = workers.filter(|_| IS_HELPER.get()) {
        let is_oversubscribed =
            |_: &usize| workers.occupied.load(Ordering::Relaxed) > num_threads();
        (0..MOST_PAUSES).take_while(is_oversubscribed).for_each(|_| thread::sleep(PAUSE));
    }
}

/// How many threads may be running the same task as this one.
pub(super) fn concurrent_tasks() -> usize {
    if IN_TASK.get() { num_threads() } else { 1 }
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
    let workers = Workers::of_this_process();
    let own_core = workers.occupy();
    let helpers = workers.take(count.saturating_sub(1));
    let (job, caller, running) =
        (watch::current_job(), thread::current(), AtomicUsize::new(helpers.len()));
    let help = |helper: &Helper| {
        let _leave = OnDrop(|| {
            helper.is_taken.store(false, Ordering::Release);
            running.fetch_sub(1, Ordering::Release);
            caller.unpark();
        });
        let _core = workers.occupy();
        IN_TASK.set(true);
        watch::as_part_of(job.clone(), drain);
    };
    with_helpers(&helpers, &help, || {
        // A single task may still share out its own work.
        IN_TASK.set(count > 1);
        let _leave = OnDrop(|| IN_TASK.set(false));
        let own_core = (count > 1).then_some(own_core);
        drain();
        drop(own_core);
        wait_for(&running);
    });
}

/// Starts `help` on each helper, runs `own`, and returns once all have ended.
fn with_helpers(
    helpers: &[(&Helper, &ThreadPool)],
    help: &(dyn Fn(&Helper) + Sync),
    own: impl FnOnce(),
) {
    let Some(((helper, thread), others)) = helpers.split_first() else { return own() };
    thread.in_place_scope(|scope| {
        scope.spawn(|_| help(helper));
        with_helpers(others, help, own);
    });
}

/// Waits for the helpers while polling for interruption, since only this thread sees signals.
fn wait_for(running: &AtomicUsize) {
    while running.load(Ordering::Acquire) > 0 {
        // An interruption reaches the helpers through the job, and they report it.
        checkpoint().ok();
        thread::park_timeout(Duration::from_millis(20));
    }
}

/// Runs its closure when dropped, so also when a task panics.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
