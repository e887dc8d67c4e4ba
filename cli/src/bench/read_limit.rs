//! How fast this machine can merely read a buffer: the speed that no reduction of it can beat.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const LINE_BYTES: usize = 64;
/// Enough independent loads to keep every load port busy.
const STEP_BYTES: usize = 256;

/// A way to read. Which is fastest depends on the machine and on the level of cache that the buffer fits.
#[derive(Clone, Copy)]
pub struct Pattern {
    /// Several streams, each through its own part of the buffer, keep more cache misses in flight.
    streams: usize,
    /// How many bytes ahead to prefetch, if at all.
    ahead: usize,
}

pub const PATTERNS: [Pattern; 6] = [
    Pattern { streams: 1, ahead: 0 },
    Pattern { streams: 2, ahead: 0 },
    Pattern { streams: 4, ahead: 0 },
    Pattern { streams: 8, ahead: 0 },
    Pattern { streams: 1, ahead: 2048 },
    Pattern { streams: 4, ahead: 1024 },
];

/// The time from the first thread's start to the last one's end, when each reads its share `repeats` times.
pub fn time(data: &[u8], threads: usize, pattern: Pattern, repeats: u32) -> Result<Duration> {
    let shares: Vec<_> = data.chunks(data.len().div_ceil(threads).next_multiple_of(STEP_BYTES)).collect();
    let absent = AtomicUsize::new(shares.len());
    let work = |share: &[u8]| {
        // Threads that slept at a barrier would wake at different times.
        let _ = absent.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
        while absent.load(Ordering::Relaxed) > 0 {
            thread::yield_now();
        }
        let start = Instant::now();
        for _ in 0..repeats {
            black_box(read(black_box(share), pattern));
        }
        (start, Instant::now())
    };
    thread::scope(|scope| {
        let spawn = |&share| thread::Builder::new().spawn_scoped(scope, move || work(share));
        let others: Result<Vec<_>, _> = shares[1..].iter().map(spawn).collect();
        let others = others.inspect_err(|_| absent.store(0, Ordering::Relaxed)).context("cannot start a thread")?;
        let own = work(shares[0]);
        let spans = others.into_iter().map(|other| other.join().expect("reading does not panic"));
        let (start, end) = spans.fold(own, |all, span| (all.0.min(span.0), all.1.max(span.1)));
        Ok(end - start)
    })
}

/// ORs all bytes, with the widest vectors that the CPU has.
fn read(data: &[u8], pattern: Pattern) -> u8 {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn with_avx512(data: &[u8], pattern: Pattern) -> u8 {
            read_portably(data, pattern)
        }
        #[target_feature(enable = "avx2")]
        fn with_avx2(data: &[u8], pattern: Pattern) -> u8 {
            read_portably(data, pattern)
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the CPU has the feature.
            return unsafe { with_avx512(data, pattern) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the CPU has the feature.
            return unsafe { with_avx2(data, pattern) };
        }
    }
    read_portably(data, pattern)
}

#[inline(always)]
fn read_portably(data: &[u8], Pattern { streams, ahead }: Pattern) -> u8 {
    let (steps, tail) = data.as_chunks::<STEP_BYTES>();
    let mut seen = [0u64; STEP_BYTES / 16];
    let per_stream = if streams == 1 && ahead == 0 { 0 } else { steps.len() / streams };
    for index in 0..per_stream {
        for stream in 0..streams {
            let step = &steps[stream * per_stream + index];
            if ahead > 0 {
                (0..STEP_BYTES).step_by(LINE_BYTES).for_each(|line| prefetch(step.as_ptr().wrapping_add(ahead + line)));
            }
            take_in(&mut seen, step);
        }
    }
    for step in &steps[streams * per_stream..] {
        take_in(&mut seen, step);
    }
    let word = seen.iter().fold(0, |all, word| all | word);
    word.to_ne_bytes().iter().fold(tail.iter().fold(0, |all, byte| all | byte), |all, byte| all | byte)
}

#[inline(always)]
fn take_in(seen: &mut [u64; STEP_BYTES / 16], step: &[u8; STEP_BYTES]) {
    for (index, word) in step.as_chunks().0.iter().enumerate() {
        seen[index % seen.len()] |= u64::from_ne_bytes(*word);
    }
}

#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

#[test]
fn every_pattern_reads_every_byte() {
    let mut data = vec![0; 19 * STEP_BYTES + 5];
    for index in 0..data.len() {
        data[index] = 4;
        assert!(PATTERNS.iter().all(|&pattern| read(&data, pattern) == 4), "byte {index}");
        data[index] = 0;
    }
}
