//! Sparse products, against `docs/segments.md` as plain code.

use fastrand::Rng;
use foldsmith::{DType, Element, Segments, Spmv, Target};

use crate::rows::Rows;
use crate::support::reference::Real;
use crate::support::reference::sparse::Product;
use crate::support::settings::{compiled_targets, rng, runs_huge, scaled, targets, with_context};

fn check<A: Real + Element>(rng: &mut Rng, rows: &Rows, product: Product, threads: usize, targets: &[Target]) {
    let mut random = |len: usize| (0..len).map(|_| A::of(rng.f64() * 4.0 - 2.0)).collect::<Vec<A>>();
    let operands = rows.operand_lens(product).map(&mut random);
    with_context(&(product, A::DTYPE, threads), || rows.checked_product(product, operands, threads, targets));
}

fn check_random(rng: &mut Rng, entries: usize, targets: &[Target]) {
    let mut scalar = || [[0.0; 2], [1.0, 0.0], [-0.0, 0.0], [0.3, 0.0], [0.0, 0.7], [-1.7, 0.9]][rng.usize(..6)];
    let (alpha, beta) = (scalar(), scalar());
    let (complex, transposed, conjugate, threads) = (rng.bool(), rng.bool(), rng.bool(), rng.usize(1..5));
    let columns = [1, 3, 200, entries][rng.usize(..4)];
    let (rows, check) =
        (Rows::random(rng, entries, 0).gathering(rng, columns), if rng.bool() { check::<f32> } else { check::<f64> });
    check(rng, &rows, Product { complex, transposed, conjugate, alpha, beta }, threads, targets);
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
