//! Times kernels on host memory.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::buffers::Buffers;
use super::read_limit::{self, PATTERNS, Pattern};
use super::times::{PlainRead, Samples, TIME_PER_PROBLEM, Times};
use crate::problem::Compiled;

/// Short calls repeat within one sample, to drown the clock and the start of threads.
const TIME_PER_SAMPLE: Duration = Duration::from_millis(2);
/// After these only the fastest way of reading goes on, so that it gets as many samples as the kernel.
const ROUNDS_OF_ALL_PATTERNS: usize = 4;

/// The best samples of each kernel, which comes with the position of its buffers. All take turns, so that a machine
/// that slows down for a while bends no curve.
pub fn time(kernels: &[(&Compiled, usize)], buffers: &mut [Buffers]) -> Result<Vec<Times>> {
    let mut timers: Vec<Timer> = kernels.iter().map(|_| Timer::new()).collect();
    while timers.iter().any(|timer| !timer.is_done()) {
        for (timer, &(kernel, position)) in timers.iter_mut().zip(kernels).filter(|(timer, _)| !timer.is_done()) {
            timer.take_turn(kernel, &mut buffers[position])?;
        }
    }
    let times = |(Timer { calls, reads, .. }, &(_, position)): (Timer, &(&Compiled, usize))| Times {
        seconds: calls.best(),
        noise: calls.noise(),
        read: PlainRead { bytes: plainly_read(&buffers[position]).len(), seconds: reads.best(), start_seconds: 0.0 },
    };
    Ok(timers.into_iter().zip(kernels).map(times).collect())
}

fn plainly_read(buffers: &Buffers) -> &[u8] {
    let input = &buffers.inputs[buffers.largest_input()];
    &input.data[..input.array.touched_bytes()]
}

struct Timer {
    calls: Samples,
    reads: Samples,
    fastest: Pattern,
    spent: Duration,
}

impl Timer {
    fn new() -> Self {
        Self { calls: Samples::default(), reads: Samples::default(), fastest: PATTERNS[0], spent: Duration::ZERO }
    }

    fn is_done(&self) -> bool {
        self.spent >= TIME_PER_PROBLEM && self.calls.0.len() >= ROUNDS_OF_ALL_PATTERNS
    }

    fn take_turn(&mut self, kernel: &Compiled, buffers: &mut Buffers) -> Result<()> {
        let turn = Instant::now();
        // The last read has left the pool asleep, and the caches filled to its own liking.
        buffers.run(kernel)?;
        sample(&mut self.calls, |repeats| {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| buffers.run(kernel))?;
            Ok(start.elapsed())
        })?;
        let patterns = if self.calls.0.len() <= ROUNDS_OF_ALL_PATTERNS { &PATTERNS[..] } else { &[self.fastest] };
        for &pattern in patterns {
            let record = self.reads.best();
            sample(&mut self.reads, |repeats| {
                read_limit::time(plainly_read(buffers), kernel.threads(), pattern, repeats)
            })?;
            if self.reads.best() < record {
                self.fastest = pattern;
            }
        }
        self.spent += turn.elapsed();
        Ok(())
    }
}

fn sample(samples: &mut Samples, time: impl FnOnce(u32) -> Result<Duration>) -> Result<()> {
    let repeats = ((TIME_PER_SAMPLE.as_secs_f64() / samples.best()) as u32).max(1);
    // A coarse clock can miss a single short call.
    samples.0.push(time(repeats)?.max(Duration::from_nanos(100)).as_secs_f64() / f64::from(repeats));
    Ok(())
}
