//! Lengths and strides that are multiples of a vector. Random ones rarely are, and a GPU has its widest loads for them.

use foldsmith::Target;

use crate::layouts::Layout;
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, targets};

fn check(name: &str, rounds: usize, elements: usize, targets: &[Target]) {
    let mut rng = rng(name);
    for layout in sample(&mut rng, Layout::ALL.repeat(rounds)) {
        layout.aligned_case(&mut rng, elements).check(targets);
    }
}

#[test]
fn medium_cases() {
    check("aligned", 12, 60_000, &targets());
}

#[test]
fn cases_that_fill_a_gpu() {
    if runs_huge("aligned cases of millions of elements") {
        let gpus: Vec<Target> = compiled_targets().into_iter().filter(|target| target.is_gpu()).collect();
        check("large aligned", if gpus.is_empty() { 1 } else { 4 }, 4_000_000, &compiled_targets());
    }
}
