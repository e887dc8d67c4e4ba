//! Sparse products, against `docs/segments.md` as plain code.

use fastrand::Rng;
use foldsmith::{DType, Element, Op, Segments, Spmv, Target};

use crate::rows::Rows;
use crate::support::reference::{self, Problem, row_major};
use crate::support::settings::{compiled_targets, rng, runs_huge, scaled, targets, with_context};

#[derive(Clone, Copy, Debug)]
struct Case {
    words: usize,
    transposed: bool,
    conjugate: bool,
    alpha: [f64; 2],
    beta: [f64; 2],
    threads: usize,
}

macro_rules! checks {
    ($($name:ident $real:ident),*) => {$(
        fn $name(rng: &mut Rng, rows: &Rows, case: Case, targets: &[Target]) {
            let Case { words, transposed, conjugate, .. } = case;
            let ([alpha, beta], dtype) = ([case.alpha, case.beta].map(|pair| pair.map(|part| part as $real)), $real::DTYPE);
            let mut lens = [rows.ranges().len(), rows.sources()];
            lens.rotate_left(transposed.into());
            let mut random = |len: usize| -> Vec<$real> { (0..len * words).map(|_| rng.$real() * 4.0 - 2.0).collect() };
            let (values, x, mut y) = (random(rows.entries()), random(lens[1]), random(lens[0]));
            let reads_y = beta[..words].iter().any(|&part| part != 0.0);
            y.iter_mut().filter(|_| !reads_y).for_each(|part| *part = $real::NAN);

            let at = |numbers: &[$real], at: usize| [numbers[at * words], if words == 2 { numbers[at * 2 + 1] } else { 0.0 }];
            let times = |a: [$real; 2], b: [$real; 2]| match words {
                1 => [a[0] * b[0], 0.0],
                _ => [a[0].mul_add(b[0], -(a[1] * b[1])), a[0].mul_add(b[1], a[1] * b[0])],
            };
            let scale = |a: [$real; 2], b: [$real; 2]| if a[1] == 0.0 { b.map(|part| a[0] * part) } else { times(a, b) };
            let mut products = vec![Vec::new(); lens[0]];
            for (row, entry) in rows.ranges().enumerate().flat_map(|(row, entries)| entries.map(move |entry| (row, entry))) {
                let (to, from) = if transposed { (rows.source(entry), row) } else { (row, rows.source(entry)) };
                let [re, im] = at(&values, entry);
                products[to].extend(times([re, if conjugate { -im } else { im }], at(&x, from)).iter().flat_map(|part| part.to_le_bytes()));
            }
            let result = |(row, products): (usize, &Vec<u8>)| {
                let input = row_major(&[products.len() / 2 / dtype.size(), 2]);
                let problem = Problem { op: Op::Sum, dtype, named_result: None, input, axes: vec![0], correction: 0.0 };
                let sum = [0, 1].map(|word| $real::from_bits(reference::reduce(&problem, products)[0][word] as _));
                let (new, old) = (scale(alpha, sum), scale(beta, at(&y, row)));
                let result = match (reads_y, words) {
                    (false, _) => new,
                    (true, 1) => [alpha[0].mul_add(sum[0], old[0]), 0.0],
                    _ => [new[0] + old[0], new[1] + old[1]],
                };
                result.into_iter().take(words).map($real::to_bits)
            };
            let expected: Vec<_> = products.iter().enumerate().flat_map(result).collect();

            let pattern = if transposed { rows.analyse().transposed().unwrap() } else { rows.analyse() };
            for &target in targets {
                let spmv = Spmv::new(dtype).complex(words == 2).conjugate(conjugate).threads(case.threads).target(target);
                let (kernel, mut y) = (spmv.compile().unwrap(), y.clone());
                with_context(&(case, dtype, target, &pattern), || {
                    let call = kernel.call(&pattern).input(&values).input(&x).output(&mut y);
                    alpha[..words].iter().chain(&beta[..words]).fold(call, |call, &part| call.scalar(part)).run().unwrap();
                    assert_eq!(y.iter().zip(&expected).position(|(actual, &expected)| actual.to_bits() != expected), None);
                });
            }
        }
    )*};
}
checks!(check_f32 f32, check_f64 f64);

fn check_random(rng: &mut Rng, entries: usize, targets: &[Target]) {
    let mut scalar = || [[0.0; 2], [1.0, 0.0], [-0.0, 0.0], [0.3, 0.0], [0.0, 0.7], [-1.7, 0.9]][rng.usize(..6)];
    let (alpha, beta) = (scalar(), scalar());
    let (words, transposed, conjugate, threads) = (rng.usize(1..=2), rng.bool(), rng.bool(), rng.usize(1..5));
    let columns = [1, 3, 200, entries][rng.usize(..4)];
    let (rows, check) =
        (Rows::random(rng, entries, 0).gathering(rng, columns), if rng.bool() { check_f32 } else { check_f64 });
    check(rng, &rows, Case { words, transposed, conjugate, alpha, beta, threads }, targets);
}

#[test]
fn random_matrices() {
    let mut rng = rng("products");
    (0..scaled(120)).for_each(|_| check_random(&mut rng, 5000, &targets()));
}

#[test]
fn enough_for_several_threads() {
    let mut rng = rng("large products");
    if runs_huge("matrices of 100,000 entries") {
        (0..12).for_each(|_| check_random(&mut rng, 100_000, &compiled_targets()));
    }
}

#[test]
fn without_beta_y_is_not_read_and_real_scalars_keep_infinities_apart() {
    let pattern = Segments::new(&[0, 1]).unwrap().gathering(&[0], 1).unwrap();
    for target in targets() {
        let (spmv, mut y) = (Spmv::new(DType::F32).target(target), [f32::NAN]);
        spmv.compile().unwrap().call(&pattern).input(&[1f32]).input(&[2f32]).output(&mut y).run().unwrap();
        assert_eq!(y, [2.0]);
        let (kernel, mut y) = (spmv.complex(true).compile().unwrap(), [f32::NAN; 2]);
        kernel.call(&pattern).input(&[1e30f32, 0.0]).input(&[1e30f32, 0.5]).output(&mut y).run().unwrap();
        assert_eq!(y, [f32::INFINITY, 5e29]);
    }
}

#[test]
fn transposing_twice_sorts_each_row_and_keeps_its_values() {
    let pattern = Segments::new(&[1, 4, 4]).unwrap().gathering(&[9, 2, 0, 2], 3).unwrap();
    let twice = pattern.transposed().unwrap().transposed().unwrap();
    let (kernel, mut y) = (Spmv::new(DType::F64).compile().unwrap(), [0f64; 2]);
    kernel.call(&twice).input(&[7., 1., 2., 3.]).input(&[1., 10., 100.]).output(&mut y).run().unwrap();
    assert_eq!((y, twice.entries(), twice.sources()), ([402., 0.], 3, Some(3)));
}
