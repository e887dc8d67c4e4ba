//! A caller's rounding and flush-to-zero modes change no bit, and are left as they were.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use foldsmith::{DType, Op};

use crate::case::{Case, Extras, ops_and_dtypes};
use crate::layouts::Layout;
use crate::random::{length, vary};
use crate::support::data::{Data, pick};
use crate::support::float_mode::{ODD_MODES, within};
use crate::support::pools::Spawning;
use crate::support::settings::{rng, sample, targets, with_context};

#[test]
fn each_mode_can_be_seen_in_plain_arithmetic() {
    let probe = || {
        let [one, three, tiny] = std::hint::black_box([1.0f32, 3.0, f32::MIN_POSITIVE]);
        std::hint::black_box([one / three, -one / three, tiny / three * three].map(f32::to_bits))
    };
    for &(name, mode) in ODD_MODES.iter().filter(|(name, _)| !name.contains("f16")) {
        assert_ne!(within(mode, probe), probe(), "{name}");
    }
}

#[test]
fn the_callers_mode_changes_neither_compiling_nor_running() {
    let mut rng = rng("modes");
    let grid = ops_and_dtypes().into_iter().flat_map(|pair| ODD_MODES.iter().map(move |&mode| (pair, mode)));
    for ((op, dtype), (name, mode)) in sample(&mut rng, grid) {
        let case = pick(&mut rng, Layout::ALL).case(op, dtype, length(&mut rng, 600), length(&mut rng, 4));
        let mut case = vary(&mut rng, case);
        case.data = if name.contains("round") { Data::Ordinary } else { Data::Tiny };
        let input = case.input();
        let expected = case.expected(&input);
        for target in targets() {
            with_context(&name, || case.assert_same(target, &within(mode, || case.run(target, &input)), &expected));
        }
    }
}

#[test]
fn the_mode_of_a_pools_threads_changes_nothing() {
    let mut rng = rng("pool modes");
    for (name, mode) in sample(&mut rng, ODD_MODES.iter().copied()) {
        let data = if name.contains("round") { Data::Ordinary } else { Data::Tiny };
        for target in targets() {
            let case = Case { data, threads: 3, ..Case::new(Op::MeanVar, DType::F32, &[60_001], &[0]) };
            let case = case.grown_to_use_a_pool(target);
            let (kernel, input) = (case.compile(target), case.input());
            let expected = case.expected(&input);
            let pool = Spawning(|task: &dyn Fn()| within(mode, task));
            with_context(&name, || {
                case.assert_same(target, &case.run_with(&kernel, &input, Extras::pool(&pool)), &expected);
                case.assert_same(target, &within(mode, || case.run(target, &input)), &expected);
            });
        }
    }
}
