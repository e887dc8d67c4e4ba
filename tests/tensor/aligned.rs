//! Lengths and strides that are multiples of a vector. Random ones rarely are, and a GPU has its widest loads for them.

use fastrand::Rng;
use foldsmith::Target;

use crate::case::Case;
use crate::layouts::Layout;
use crate::random::{self, length, pick, vary};
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, targets};

fn case(rng: &mut Rng, layout: Layout, elements: usize) -> Case {
    let ((op, dtype), [long_unit, short_unit]) =
        (random::op_and_dtype(rng), [(); 2].map(|()| pick(rng, &[1, 2, 4, 16, 16])));
    let limit = pick(rng, &[4, 40, 1200, elements / 16]);
    let short = length(rng, limit).next_multiple_of(short_unit);
    let long = rng.usize(elements / short / 2..=elements / short).max(1).next_multiple_of(long_unit);
    let case = vary(rng, layout.case(op, dtype, long, short));
    if rng.u8(..4) == 0 { case } else { Case { misalignment: 0, output_strides: None, ..case } }
}

fn check(name: &str, rounds: usize, elements: usize, targets: &[Target]) {
    let mut rng = rng(name);
    for layout in sample(&mut rng, Layout::ALL.repeat(rounds)) {
        case(&mut rng, layout, elements).check(targets);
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
