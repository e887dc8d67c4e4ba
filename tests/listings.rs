//! Snapshots of a few short listings, so that a change in the generated code shows in review.
//!
//! After an intended change, refresh them with `INSTA_UPDATE=always cargo test --all-features --test listings`.

use foldsmith::{DType, Explanation, Op, Reduce, Target};

/// The target and the threads are fixed, so that every host gives the same text.
fn explain(op: Op, dtype: DType, shape: &[usize], axis: isize, threads: usize) -> Explanation {
    Reduce::new(op, dtype, shape).axes(&[axis]).threads(threads).target(Target::Avx2).explain().unwrap()
}

fn listing(explanation: &Explanation) -> String {
    [explanation.plan(), explanation.ir(), explanation.disassembly().unwrap()].map(str::trim_end).join("\n\n")
}

#[test]
fn sum_of_64_floats() {
    insta::assert_snapshot!(listing(&explain(Op::Sum, DType::F32, &[64], 0, 1)));
}

#[test]
fn maximum_of_a_few_rows() {
    insta::assert_snapshot!(listing(&explain(Op::Max, DType::I64, &[3, 1 << 20], 0, 2)));
}

#[test]
fn column_sums() {
    insta::assert_snapshot!(listing(&explain(Op::Sum, DType::F64, &[256, 4096], 0, 1)));
}

#[test]
fn plans_on_many_threads() {
    let split = explain(Op::Sum, DType::F32, &[1 << 26], 0, 16);
    let narrow = explain(Op::Mean, DType::F32, &[4_000_000, 3], 0, 8);
    let rows = explain(Op::MeanVar, DType::F32, &[4096, 768], 1, 64);
    insta::assert_snapshot!(
        [split, narrow, rows].map(|explanation| explanation.plan().trim_end().to_owned()).join("\n\n")
    );
}

fn assert_same_code(axis: isize, shapes: &[[usize; 2]]) {
    for (op, dtype) in [(Op::Sum, DType::F32), (Op::ArgMax, DType::BF16), (Op::MeanVar, DType::F32)] {
        let [first, rest @ ..] = &shapes.iter().map(|shape| explain(op, dtype, shape, axis, 1)).collect::<Vec<_>>()[..]
        else {
            panic!("no shapes");
        };
        for (other, shape) in rest.iter().zip(&shapes[1..]) {
            let is_same = other.ir() == first.ir() && other.disassembly() == first.disassembly();
            assert!(is_same, "{op} of {dtype} over axis {axis}: {shape:?} has other code than {:?}", shapes[0]);
        }
    }
}

/// Short rows, rows of whole vectors and very long rows each have code of their own.
#[test]
fn a_growing_length_reuses_its_code() {
    assert_same_code(1, &[5001, 5002, 5003, 6007, 7777].map(|len| [64, len]));
    assert_same_code(0, &[5001, 5002, 5003, 6007, 70_001].map(|len| [len, 4096]));
}

/// Input that fits in L2 has code of its own, without prefetches.
#[test]
fn a_growing_batch_reuses_its_code() {
    assert_same_code(1, &[64, 65, 66, 300].map(|batch| [batch, 768]));
    assert_same_code(1, &[1000, 1001, 1002, 100_000].map(|batch| [batch, 768]));
    assert_same_code(0, &[4096, 4097, 4098, 100_000].map(|batch| [768, batch]));
}
