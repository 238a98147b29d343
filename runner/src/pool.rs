//! Does jobs on a pool of threads.

use std::{
    num::NonZeroUsize,
    panic::resume_unwind,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// The futures of the vendors' SDKs are large in a debug build.
const STACK_BYTES: usize = 32 << 20;

/// Returns how many threads this machine runs at once.
pub fn cpus() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Does the jobs `0..count` on up to `threads` threads, and returns their results in order.
///
/// No job begins once `is_interrupted` returns true, so there may be fewer results than `count`.
/// A job's panic is passed on to the caller.
pub fn side_by_side<T: Send>(
    count: usize,
    threads: usize,
    is_interrupted: impl Fn() -> bool + Sync,
    job: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        while !is_interrupted() {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= count {
                break;
            }
            done.push((index, job(index)));
        }
        done
    };
    let mut done: Vec<_> = thread::scope(|scope| {
        let spawn = |_| {
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, work)
        };
        let workers: Vec<_> = (0..threads.min(count)).flat_map(spawn).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined
            .flat_map(|done| done.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    });
    // Nothing is left unless no thread could be started.
    done.extend(work());
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_with_any_number_of_threads() {
        for threads in [0, 1, 3, 100] {
            let results = side_by_side(20, threads, || false, |index| index);
            assert_eq!(results, Vec::from_iter(0..20));
        }
    }

    #[test]
    fn no_job_begins_after_an_interrupt() {
        let begun = AtomicUsize::new(0);
        let is_interrupted = || begun.load(Ordering::SeqCst) >= 2;
        let job = |_| begun.fetch_add(1, Ordering::SeqCst);
        assert_eq!(side_by_side(9, 1, is_interrupted, job), [0, 1]);
    }
}
