//! Times a kernel on host memory.

use std::time::{Duration, Instant};

use anyhow::Result;
use foldsmith::DType;

use super::{TIME_PER_PROBLEM, Times, read_limit};
use crate::results::Results;

/// Short calls repeat within one sample, to drown the clock and the start of threads.
const TIME_PER_SAMPLE: Duration = Duration::from_millis(2);
/// After these only the fastest way of reading goes on, so that it gets as many samples as the kernel.
const ROUNDS_OF_ALL_PATTERNS: usize = 4;

/// The best samples. It leaves the kernel's results in `results`.
pub fn time(dtype: DType, input: &[u8], results: &mut Results) -> Result<Times> {
    let threads = results.kernel.threads();
    let (mut kernel_timer, mut read_timer) = (Timer::default(), Timer::default());
    let start = Instant::now();
    let mut fastest = read_limit::PATTERNS[0];
    while start.elapsed() < TIME_PER_PROBLEM || kernel_timer.samples < ROUNDS_OF_ALL_PATTERNS {
        // The read has left the pool asleep, and the caches filled to its own liking.
        results.compute(dtype, input)?;
        kernel_timer.sample(|repeats| {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| results.compute(dtype, input))?;
            Ok(start.elapsed())
        })?;
        let patterns =
            if kernel_timer.samples <= ROUNDS_OF_ALL_PATTERNS { &read_limit::PATTERNS[..] } else { &[fastest] };
        for &pattern in patterns {
            let record = read_timer.best_seconds;
            read_timer.sample(|repeats| read_limit::time(input, threads, pattern, repeats))?;
            if read_timer.best_seconds < record {
                fastest = pattern;
            }
        }
    }
    Ok(Times { kernel_seconds: kernel_timer.best_seconds, read_seconds: read_timer.best_seconds })
}

/// The shortest time that one repeat has taken: disturbances only ever add.
struct Timer {
    best_seconds: f64,
    samples: usize,
}

impl Default for Timer {
    fn default() -> Self {
        Self { best_seconds: f64::INFINITY, samples: 0 }
    }
}

impl Timer {
    fn sample(&mut self, time: impl FnOnce(u32) -> Result<Duration>) -> Result<()> {
        let repeats = ((TIME_PER_SAMPLE.as_secs_f64() / self.best_seconds) as u32).max(1);
        let elapsed = time(repeats)?;
        // A coarse clock can miss a single short call.
        let seconds = elapsed.max(Duration::from_nanos(100)).as_secs_f64() / f64::from(repeats);
        self.best_seconds = self.best_seconds.min(seconds);
        self.samples += 1;
        Ok(())
    }
}
