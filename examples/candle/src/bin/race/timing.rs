//! Times contestants in turns, so that a change in the machine's speed falls on all of them.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use candle_core::{Result, Tensor};

pub const ROUNDS: usize = 11;
const TURN: Duration = Duration::from_millis(20);
/// Lets the threads of the last contestant stop spinning.
const PAUSE: Duration = Duration::from_millis(5);

type Contestant<'a> = &'a dyn Fn() -> Result<Tensor>;

/// The median microseconds of a call of each, with the allocation of its result.
pub fn race<const N: usize>(contestants: [Contestant<'_>; N]) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for round in 0..ROUNDS {
        for turn in (0..N).map(|turn| (turn + round) % N) {
            times[turn].push(take_turn(contestants[turn])?);
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    }))
}

fn take_turn(contestant: Contestant<'_>) -> Result<f64> {
    thread::sleep(PAUSE);
    black_box(contestant()?);
    let (start, mut calls) = (Instant::now(), 0);
    // Batches double, so that reading the clock does not count against short calls.
    while calls == 0 || start.elapsed() < TURN {
        for _ in 0..calls.max(1) {
            black_box(contestant()?);
            calls += 1;
        }
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(calls))
}
