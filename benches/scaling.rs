//! How time and memory grow when a workload, already past the cache, gets ten times as many rows.

mod table;

use std::time::{Duration, Instant};

use foldsmith::{DType, Input, Output};

/// The smaller of the two inputs has at least this many bytes.
const PAST_THE_CACHE: usize = 512 << 20;
const GROWTH: usize = 10;
const ROUNDS: usize = 5;

/// Every element is small and finite as any float, and keeps `any` reading if it is a truth value.
fn elements(dtype: DType, bytes: usize) -> Vec<u8> {
    let mut elements = vec![0x3c; bytes];
    if dtype == DType::Bool {
        // Written, so that the pages are real.
        std::hint::black_box(&mut elements).fill(0);
    }
    elements
}

fn main() {
    println!("| Workload | MiB | Time | Scratch, KiB | Ten times as large, KiB |\n|---|--:|--:|--:|--:|");
    for row in table::rows() {
        let bytes = row.elements() * row.dtype.size();
        let times = PAST_THE_CACHE.div_ceil(bytes);
        let input = elements(row.dtype, GROWTH * times * bytes);
        let kernels = [times, GROWTH * times].map(|times| row.reduce(times).compile().unwrap());
        let output_bytes = kernels[1].output_len() * kernels[1].output_dtype().size();
        let mut outputs = vec![vec![1u8; output_bytes]; kernels[1].output_count()];

        let mut samples = [[Duration::ZERO; ROUNDS]; 2];
        for round in 0..ROUNDS {
            for (kernel, samples) in kernels.iter().zip(&mut samples) {
                let mut call = kernel.call().input(Input::from_bytes(row.dtype, &input));
                for output in &mut outputs {
                    call = call.output(Output::from_bytes(kernel.output_dtype(), output));
                }
                let started = Instant::now();
                call.run().unwrap();
                samples[round] = started.elapsed();
            }
        }
        let [small, large] = samples.map(|mut samples| *samples.select_nth_unstable(ROUNDS / 2).1);
        let [scratch, more] = kernels.map(|kernel| kernel.scratch_bytes().div_ceil(1 << 10));
        let growth = large.div_duration_f64(small);
        println!("| {} | {} | {growth:.1}x | {scratch} | {more} |", row.name, (times * bytes) >> 20);
    }
}
