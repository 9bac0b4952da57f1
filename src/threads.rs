//! Thread pools that survive `fork`, and jobs whose results do not depend on the thread count.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};

/// Below this many nanoseconds, waking threads costs more than it saves.
const WORTH_THREADS: f64 = 2e5;
/// Below this many nanoseconds, nobody needs to interrupt a job.
const WORTH_WATCHING: f64 = 5e6;

/// A thread's stack, in bytes. Walks recurse once for each term.
const STACK: usize = 64 << 20;
/// How often the calling thread reports progress and looks for Ctrl-C.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Call this only while holding the GIL, so that no `fork` can copy the lock while it is held.
fn pool(threads: usize) -> Option<Arc<ThreadPool>> {
    static POOLS: Mutex<(u32, Vec<Arc<ThreadPool>>)> = Mutex::new((0, Vec::new()));
    let (owner, pools) = &mut *POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if *owner != std::process::id() {
        // A forked child has none of these threads, and must not try to stop them.
        std::mem::forget(std::mem::take(pools));
        *owner = std::process::id();
    }
    // A pool in use belongs to another Python thread's job, which could hold this one up.
    let idle =
        |pool: &&Arc<ThreadPool>| pool.current_num_threads() == threads && Arc::strong_count(pool) == 1;
    if let Some(pool) = pools.iter().find(idle) {
        return Some(pool.clone());
    }
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK).build().ok()?);
    pools.push(pool.clone());
    Some(pool)
}

/// One call's threads, progress and stop signal. The default runs on the calling thread.
#[derive(Default)]
pub struct Job {
    pool: Option<Arc<ThreadPool>>,
    stop: AtomicBool,
    done: AtomicU64,
}

impl Job {
    /// For work of about `nanoseconds`. `threads` is called only if that is long enough to use them.
    pub fn new(nanoseconds: f64, threads: impl FnOnce() -> usize) -> Self {
        let threads = (nanoseconds > WORTH_THREADS).then(threads);
        let pooled = threads.filter(|&threads| threads > 1 || nanoseconds > WORTH_WATCHING);
        Self { pool: pooled.and_then(pool), ..Self::default() }
    }

    /// Does `work`, while the calling thread reports progress to `watch`, which returns whether to go on.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send, mut watch: impl FnMut(u64) -> bool) -> T {
        let Some(pool) = &self.pool else { return work() };
        let (sender, receiver) = mpsc::channel();
        let result = pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work())));
            loop {
                match receiver.recv_timeout(WATCH_INTERVAL) {
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        if self.check().is_ok() && !watch(self.done.load(Relaxed)) {
                            self.stop.store(true, Relaxed);
                        }
                    }
                    other => return other.ok(),
                }
            }
        });
        result.expect("the scope resumes a worker's panic")
    }

    /// Fails if the job has been told to stop.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.stop.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Reports progress.
    pub fn advance(&self, units: u64) {
        self.done.fetch_add(units, Relaxed);
    }

    /// Merges `leaf(i)` over a range that is not empty, on a tree that splits at powers of two.
    /// Aligned runs of 2^j leaves are thus subtrees, which other processes can reduce to the same bits.
    pub fn reduce<T: Send>(
        &self,
        range: Range<usize>,
        leaf: &(impl Fn(usize) -> Result<T> + Sync),
        merge: &(impl Fn(T, T) -> T + Sync),
    ) -> Result<T> {
        self.check()?;
        if range.len() <= 1 {
            return leaf(range.start);
        }
        let middle = range.start + range.len().next_power_of_two() / 2;
        let left = || self.reduce(range.start..middle, leaf, merge);
        let right = || self.reduce(middle..range.end, leaf, merge);
        match &self.pool {
            Some(pool) => {
                let (left, right) = pool.join(left, right);
                Ok(merge(left?, right?))
            }
            None => Ok(merge(left()?, right()?)),
        }
    }

    /// `task(i, item)` for each item, in order.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl Iterator<Item = I>,
        task: impl Fn(usize, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let checked = |(i, item)| self.check().and_then(|()| task(i, item));
        match &self.pool {
            Some(pool) => {
                let items: Vec<I> = items.collect();
                pool.install(|| items.into_par_iter().with_max_len(1).enumerate().map(checked).collect())
            }
            None => items.enumerate().map(checked).collect(),
        }
    }
}
