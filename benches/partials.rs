//! Races the 2D reducer and the accumulator against plain loops. Build it for this CPU, so that the loops are vectorised:
//! `RUSTFLAGS="-C target-cpu=native" cargo bench --bench partials`.

use std::hint::black_box;
use std::time::Instant;

use foldsmith::{Accumulate, DType, Op, Reduce2d};

const LENGTHS: [usize; 6] = [64, 256, 1 << 10, 1 << 14, 1 << 18, 1 << 24];
const SOURCES: [usize; 5] = [1, 2, 8, 17, 64];
/// Longer sources are cut to this in all.
const MOST_ELEMENTS: usize = 1 << 27;
/// Below this length, the nanoseconds that foldsmith takes more are given too.
const SHORT: usize = 1 << 10;
const ROUNDS: usize = 15;
const SAMPLE_ELEMENTS: usize = 1 << 21;

type Contestant<'a> = &'a dyn Fn(&[f32], &mut [f32]);

#[inline(never)]
fn add(source: &[f32], destination: &mut [f32]) {
    destination.iter_mut().zip(source).for_each(|(total, term)| *total += term);
}

#[inline(never)]
fn add_each(sources: &[f32], destination: &mut [f32]) {
    sources.chunks_exact(destination.len()).for_each(|source| {
        destination.iter_mut().zip(source).for_each(|(total, term)| *total += term);
    });
}

/// The plain loop's median time over foldsmith's, from interleaved rounds, once both have given the same bits.
fn ratio(contestants: [Contestant<'_>; 2], sources: &[f32], len: usize) -> String {
    let [expected, mut destination] = contestants.map(|run| {
        let mut destination = vec![1f32; len];
        run(sources, &mut destination);
        destination
    });
    assert!(expected == destination, "the results differ");
    let (mut samples, calls) = ([Vec::new(), Vec::new()], SAMPLE_ELEMENTS.div_ceil(sources.len()));
    for _ in 0..ROUNDS {
        for (run, samples) in contestants.iter().zip(&mut samples) {
            let started = Instant::now();
            (0..calls).for_each(|_| run(black_box(sources), &mut destination));
            samples.push(started.elapsed());
        }
    }
    let [plain, own] = samples.map(|mut samples| *samples.select_nth_unstable(ROUNDS / 2).1);
    let (ratio, more) = (plain.div_duration_f64(own), (own.as_secs_f64() - plain.as_secs_f64()) * 1e9 / calls as f64);
    if len < SHORT && ratio < 1.0 { format!("{ratio:.2}x ({more:.0} ns)") } else { format!("{ratio:.2}x") }
}

fn main() {
    let mut rng = fastrand::Rng::with_seed(0);
    let elements: Vec<f32> = (0..MOST_ELEMENTS).map(|_| rng.f32() - 0.5).collect();
    let line =
        |title: &str, cell: &dyn Fn(usize) -> String| println!("| {title} | {} |", LENGTHS.map(cell).join(" | "));
    line("Elements of f32 in a source", &|len| len.to_string());
    line("---", &|_| "--:".to_owned());

    let accumulator = Accumulate::new(DType::F32).compile().unwrap();
    let accumulate: Contestant<'_> = &|source, destination| accumulator.run(source, destination).unwrap();
    line("Accumulator", &|len| ratio([&add, accumulate], &elements[..len], len));
    for sources in SOURCES {
        line(&format!("2D reducer, {sources} source(s)"), &|len| {
            let len = len.min(MOST_ELEMENTS / sources);
            let reducer = Reduce2d::new(Op::Sum, DType::F32).sources(sources, len).accumulate(true).compile().unwrap();
            let reduce: Contestant<'_> = &|sources, destination| reducer.run(sources, destination, 1, len).unwrap();
            ratio([&add_each, reduce], &elements[..sources * len], len)
        });
    }
}
