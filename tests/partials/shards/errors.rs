//! What is refused, in which words, and that nothing is lost by it.

use std::ops::Range;

use foldsmith::{DType, Error, ErrorKind, Op, Order, Output, Reduce, Shard, ShardState};

use super::array::{Array, finished, problem};
use crate::support::data::Data;
use crate::support::refusals::refused;
use crate::support::settings::rng;

fn sum(rows: usize) -> Reduce {
    Reduce::new(Op::Sum, DType::F32, &[rows, 2]).axes(&[0])
}

fn ones(reduce: &Reduce, offset: usize) -> Result<ShardState, Error> {
    Shard::new(reduce, offset).reduce(&[1f32; 64])
}

fn of_total(rows: Range<usize>, total: usize) -> Result<ShardState, Error> {
    Shard::new(&sum(rows.len()), rows.start).total(total).reduce(&[1f32; 64])
}

#[test]
fn a_failed_merge_names_the_rows_and_leaves_both_states_usable() {
    let array = Array::random(&mut rng("overlap"), problem(Op::Var, DType::F32, &[3000, 2], &[0]), Data::Ordinary);
    let (mut first, second) = (array.state(0..1100), array.state(1000..2000));
    first.merge(&array.state(2000..3000)).unwrap();
    refused(first.merge(&second), ErrorKind::Shape, "rows 1000..1100 are in both");
    refused(first.merge(&first.clone()), ErrorKind::Shape, "rows 0..1100 are in both");
    refused(first.merge(&array.state(2500..2501)), ErrorKind::Shape, "rows 2500..2501 are in both");
    refused(first.append(&sum(4), &[1f32; 8]), ErrorKind::Argument, "rows 3000..3004 of sum");
    assert_eq!(first.rows(), [0..1100, 2000..3000]);

    first.merge(&array.state(1100..2000)).unwrap();
    let mut around = array.state(0..1000);
    around.merge(&array.state(2000..3000)).and_then(|()| around.merge(&second)).unwrap();
    assert_eq!([finished(&first), finished(&around)], [array.expected(), array.expected()]);
}

#[test]
fn gaps_are_named_and_nothing_is_written() {
    let mut sums = [7f32; 2];
    let mut state = ones(&sum(4), 3).unwrap();
    refused(state.finish([&mut sums]), ErrorKind::Shape, "rows 0..3 are missing");
    state.merge(&ones(&sum(0), 9).unwrap()).unwrap();
    refused(state.finish([&mut sums]), ErrorKind::Shape, "rows 0..3, 7..9 are missing");
    state.merge(&of_total(0..3, 20).unwrap()).unwrap();
    refused(state.finish([&mut sums]), ErrorKind::Shape, "rows 7..20 are missing");
    (8..20).step_by(2).for_each(|row| state.merge(&ones(&sum(1), row).unwrap()).unwrap());
    refused(state.finish([&mut sums]), ErrorKind::Shape, "rows 7..8, 9..10, 11..12, 13..14 and 3 more");
    assert_eq!(sums, [7.; 2]);
}

#[test]
fn totals_must_agree() {
    refused(of_total(8..11, 10), ErrorKind::Shape, "rows 8..11 reach past the total of 10");
    let mut state = of_total(0..4, 10).unwrap();
    refused(state.merge(&of_total(4..6, 12).unwrap()), ErrorKind::Shape, "rows 0..4 name a total of 10, but rows 4..6");
    refused(state.append(&sum(7), &[1f32; 14]), ErrorKind::Shape, "rows 4..11 reach past the total of 10");
    refused(ones(&sum(7), 4).unwrap().merge(&state), ErrorKind::Shape, "rows 4..11 reach past the total of 10");
}

#[test]
fn problems_must_agree_in_all_that_decides_their_bits() {
    let var = |shape: &[usize]| Reduce::new(Op::Var, DType::F32, shape).axes(&[0]);
    let mut state = ones(&var(&[4, 2]), 0).unwrap();
    for (other, words) in [
        (sum(4), "rows 0..4 of var of f32 [rows, 2] over axes [0] as f32, and rows 4..8 of sum"),
        (var(&[4, 3]), "[rows, 3]"),
        (var(&[4, 2, 1]), "[rows, 2, 1]"),
        (var(&[4, 2]).axes(&[0, 1]), "axes [0, 1]"),
        (var(&[4, 2]).output_dtype(DType::F64), "as f64"),
        (var(&[4, 2]).correction(1.0), "with correction 1"),
    ] {
        refused(state.merge(&ones(&other, 4).unwrap()), ErrorKind::Argument, words);
    }
    let same = var(&[4, 2]).axes(&[-2]).strides(&[1, 4]).keepdims(true).output_dtype(DType::F32).correction(-0.0);
    state.merge(&ones(&same, 4).unwrap()).unwrap();
    assert_eq!((state.end(), state.output_shape(true)), (8, vec![1, 2]));
}

#[test]
fn descriptions_that_have_no_shards_are_refused() {
    refused(ones(&sum(4).axes(&[]), 0), ErrorKind::Axis, "no axis is reduced");
    refused(ones(&sum(4).axes(&[2]), 0), ErrorKind::Axis, "out of range");
    refused(ones(&sum(4).order(Order::Memory), 0), ErrorKind::Argument, "logical order");
    refused(ones(&sum(4).dynamic(&[0]), 0), ErrorKind::Argument, "dynamic");
    refused(ones(&sum(4).output_strides(&[2]), 0), ErrorKind::Argument, "output strides");
    refused(ones(&sum(4), usize::MAX), ErrorKind::Shape, "overflow");
    refused(ones(&sum(4), 1 << 55), ErrorKind::Shape, "2^56");
    refused(of_total(0..4, usize::MAX), ErrorKind::Shape, "2^56");
    let narrow = Reduce::new(Op::ArgMax, DType::F32, &[4]).output_dtype(DType::I8);
    refused(ones(&narrow, 125), ErrorKind::Type, "cannot hold the index 128");
}

#[test]
fn buffers_are_checked() {
    refused(ones(&sum(33), 0), ErrorKind::Buffer, "input is too short");
    refused(Shard::new(&sum(1), 0).reduce(&[1f64; 2]), ErrorKind::Type, "f64");
    for rows in [0, 4] {
        let state = ones(&sum(rows), 0).unwrap();
        refused(state.finish([&mut [0f32; 1]]), ErrorKind::Buffer, "output is too short");
        refused(state.finish([&mut [0f64; 2]]), ErrorKind::Type, "f64");
        refused(state.finish([&mut [0f32; 2], &mut [0f32; 2]]), ErrorKind::Buffer, "was given 2");
        refused(state.finish(Vec::<Output>::new()), ErrorKind::Buffer, "was given 0");
    }
    let nothing = ones(&Reduce::new(Op::ArgMax, DType::F32, &[0]), 0).unwrap();
    refused(nothing.finish([&mut [0i64]]), ErrorKind::Shape, "no result");
}
