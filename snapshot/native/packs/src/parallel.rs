//! Spreads tasks over short-lived threads.
//!
//! A pool would be gone in a forked child, and these tasks block on disks and networks. Starting
//! a thread costs far less than one task.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;

/// Called on the caller's thread, now and then, while work advances. An error aborts the work.
pub type Tick<'a> = &'a mut dyn FnMut() -> Result<()>;

const TICK_EVERY: Duration = Duration::from_millis(100);

/// A worker's panic reaches the caller when its thread is joined, so poison adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on every task, in roughly their order, with at most one thread for each of
/// `workers`. The caller's thread is the first. After an error no further task starts.
pub(crate) fn run<W: Send, T: Send>(
    workers: &mut [W],
    tasks: impl IntoIterator<Item = T, IntoIter: Send>,
    tick: Tick,
    work: impl Fn(&mut W, T) -> Result<()> + Sync,
) -> Result<()> {
    let tasks = tasks.into_iter();
    let threads = workers.len().min(tasks.size_hint().1.unwrap_or(usize::MAX));
    let Some((first, others)) = workers[..threads].split_first_mut() else {
        return Ok(());
    };
    let queue = Mutex::new(Some(tasks));
    let drain = |worker: &mut W, between: Tick| loop {
        let Some(task) = lock(&queue).as_mut().and_then(Iterator::next) else {
            return Ok(());
        };
        if let Err(error) = work(worker, task).and_then(|()| between()) {
            *lock(&queue) = None;
            return Err(error);
        }
    };
    thread::scope(|scope| {
        // If the system has no thread to spare, those that did start do all the work.
        let spawn = |worker| {
            let run = || drain(worker, &mut || Ok(()));
            thread::Builder::new().spawn_scoped(scope, run).ok()
        };
        let handles: Vec<_> = others.iter_mut().map_while(spawn).collect();
        let mut ticked = Instant::now();
        let own = drain(first, &mut || {
            if ticked.elapsed() < TICK_EVERY {
                return Ok(());
            }
            ticked = Instant::now();
            tick()
        });
        let joined = handles.into_iter().map(|handle| handle.join());
        joined.fold(own, |all, one| {
            all.and(one.unwrap_or_else(|p| std::panic::resume_unwind(p)))
        })
    })
}

/// Splits `items` into runs that each weigh at least `limit`, but for the last.
pub(crate) fn batches<T>(
    mut items: &mut [T],
    limit: usize,
    weigh: impl Fn(&T) -> usize,
) -> Vec<&mut [T]> {
    let mut batches = Vec::new();
    while !items.is_empty() {
        let mut weight = 0;
        let last = items.iter().position(|item| {
            weight += weigh(item);
            weight >= limit
        });
        let count = last.map_or(items.len(), |last| last + 1);
        let (batch, rest) = items.split_at_mut(count);
        batches.push(batch);
        items = rest;
    }
    batches
}
