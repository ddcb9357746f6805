//! Progress reports and interruption of long calls.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How far a call has come. Both counts are zero where it does not count its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Steps finished.
    pub done: usize,
    /// Steps in all.
    pub total: usize,
}

/// What the threads of one watched call share.
#[derive(Default)]
pub(super) struct Job {
    stopped: AtomicBool,
    done: AtomicUsize,
    total: AtomicUsize,
}

impl Job {
    fn progress(&self) -> Progress {
        Progress { done: self.done.load(Relaxed), total: self.total.load(Relaxed) }
    }
}

struct Watcher {
    carry_on: Box<dyn FnMut(Progress) -> bool>,
    last_asked: Instant,
}

thread_local! {
    static JOB: RefCell<Option<Arc<Job>>> = const { RefCell::new(None) };
    static WATCHER: Cell<Option<Watcher>> = const { Cell::new(None) };
}

/// Runs `work`, asking `carry_on` about twenty times a second, on this thread, whether
/// to go on. Once it says no, the running call returns [`Error::Interrupted`].
///
/// A call that counts its steps reports once more when it ends.
pub fn watched<T>(carry_on: impl FnMut(Progress) -> bool + 'static, work: impl FnOnce() -> T) -> T {
    let job = Arc::new(Job::default());
    let watcher = Watcher { carry_on: Box::new(carry_on), last_asked: Instant::now() };
    let outer = WATCHER.replace(Some(watcher));
    let result = as_part_of(Some(job.clone()), work);
    if let Some(mut watcher) = WATCHER.replace(outer)
        && job.progress().total > 0
        && !job.stopped.load(Relaxed)
    {
        (watcher.carry_on)(job.progress());
    }
    result
}

pub(super) fn current_job() -> Option<Arc<Job>> {
    JOB.with_borrow(Clone::clone)
}

pub(super) fn as_part_of<T>(job: Option<Arc<Job>>, work: impl FnOnce() -> T) -> T {
    let outer = JOB.replace(job);
    let result = work();
    JOB.set(outer);
    result
}

/// Fails once the call has been interrupted. Long loops call this every few milliseconds.
pub(crate) fn checkpoint() -> Result<()> {
    super::pool::yield_if_oversubscribed();
    // Taken out of its cell, since the callback may itself call into this crate.
    if let Some(mut watcher) = WATCHER.take() {
        if watcher.last_asked.elapsed() >= POLL_INTERVAL
            && let Some(job) = current_job().filter(|job| !job.stopped.load(Relaxed))
        {
            job.stopped.store(!(watcher.carry_on)(job.progress()), Relaxed);
            watcher.last_asked = Instant::now();
        }
        WATCHER.set(Some(watcher));
    }
    let stopped = JOB.with_borrow(|job| job.as_ref().is_some_and(|job| job.stopped.load(Relaxed)));
    if stopped { Err(Error::Interrupted) } else { Ok(()) }
}

/// Adds to the number of steps that the call will take.
pub(crate) fn expect_steps(steps: usize) {
    JOB.with_borrow(|job| job.as_ref().map(|job| job.total.fetch_add(steps, Relaxed)));
}

/// Counts one step as finished.
pub(crate) fn advance() {
    JOB.with_borrow(|job| job.as_ref().map(|job| job.done.fetch_add(1, Relaxed)));
}
