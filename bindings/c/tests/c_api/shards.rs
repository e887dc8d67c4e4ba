//! Shards, and their states.

use std::ops::Range;
use std::ptr::{null, null_mut};

use foldsmith::{DType, Op, Reduce, Shard};
use foldsmith_c::*;

use crate::support::*;

const COLUMNS: usize = 3;

/// The mean and variance, in f64, down some rows of `whole`.
fn shard(whole: &mut Array, rows: Range<usize>, settings: &[(OptionKey, i64)]) -> Result<Handle<ShardState>, Status> {
    let (shape, settings) = ([rows.len() as i64, COLUMNS as i64], options(settings));
    let input = Tensor { shape: shape.as_ptr(), byte_offset: (rows.start * COLUMNS * 4) as u64, ..whole.tensor() };
    Handle::new(foldsmith_shard_free, |state| unsafe {
        let (op, input) = (FOLDSMITH_OP_MEAN_VAR, Some(&input));
        foldsmith_shard_reduce(op, input, FOLDSMITH_F64, &0, 1, rows.start, settings.as_ptr(), null(), state)
    })
}

fn finish(state: &Handle<ShardState>, outputs: &[Tensor]) -> Status {
    unsafe { foldsmith_shard_finish(state.get(), outputs.as_ptr(), outputs.len(), null(), null()) }
}

fn to_bytes(state: &Handle<ShardState>) -> Vec<u8> {
    let mut size = 0;
    ok(unsafe { foldsmith_shard_to_bytes(state.get(), null_mut(), 0, Some(&mut size)) });
    let mut bytes = vec![0u8; size];
    let data = bytes.as_mut_ptr().cast();
    let short = unsafe { foldsmith_shard_to_bytes(state.get(), data, size - 1, Some(&mut 0)) };
    refused(short, FOLDSMITH_ERROR_BUFFER, "there is room for");
    ok(unsafe { foldsmith_shard_to_bytes(state.get(), data, size, Some(&mut 0)) });
    bytes
}

fn from_bytes(bytes: &[u8]) -> Result<Handle<ShardState>, Status> {
    Handle::new(foldsmith_shard_free, |state| unsafe {
        foldsmith_shard_from_bytes(bytes.as_ptr().cast(), bytes.len(), state)
    })
}

#[test]
fn shards_finish_to_the_bits_of_one_reduction_and_are_stored_as_in_rust() {
    let (mut whole, correction) = (Array::f32(&[3000, COLUMNS]), (FOLDSMITH_OPTION_CORRECTION, 1));
    let state = shard(&mut whole, 0..1234, &[correction]).made();
    let later = shard(&mut whole, 1234..3000, &[correction, (FOLDSMITH_OPTION_TOTAL_ROWS, 3000)]).made();
    let received = from_bytes(&to_bytes(&later)).made();
    ok(unsafe { foldsmith_shard_merge(state.raw(), received.raw()) });
    let mut end = 0;
    ok(foldsmith_shard_end(state.get(), Some(&mut end)));
    assert_eq!(end, 3000);

    let rust =
        Reduce::new(Op::MeanVar, DType::F32, &[3000, COLUMNS]).axes(&[0]).output_dtype(DType::F64).correction(1.);
    assert_eq!(to_bytes(&state), Shard::new(&rust, 0).total(3000).reduce(whole.input()).unwrap().to_bytes().unwrap());
    for shape in [&[COLUMNS][..], &[1, COLUMNS]] {
        let [mut mean, mut var] = [(); 2].map(|()| Array::new(DType::F64, shape));
        let mut actual = [mean.clone(), var.clone()];
        rust.compile().unwrap().call().input(whole.input()).output(mean.output()).output(var.output()).run().unwrap();
        ok(finish(&state, &actual.each_mut().map(Array::tensor)));
        assert_eq!(actual, [mean, var]);
    }
}

#[test]
fn mistakes_with_shards_are_refused() {
    let (mut whole, total) = (Array::f32(&[20, COLUMNS]), |rows| [(FOLDSMITH_OPTION_TOTAL_ROWS, rows)]);
    shard(&mut whole, 0..20, &total(19)).refused(FOLDSMITH_ERROR_SHAPE, "past the total");
    shard(&mut whole, 0..20, &total(-1)).refused(FOLDSMITH_ERROR_ARGUMENT, "TOTAL_ROWS");
    let state = shard(&mut whole, 0..10, &total(20)).made();
    refused(unsafe { foldsmith_shard_merge(state.raw(), state.raw()) }, FOLDSMITH_ERROR_SHAPE, "in both");
    refused(unsafe { foldsmith_shard_merge(state.raw(), null()) }, FOLDSMITH_ERROR_ARGUMENT, "`other` is null");
    from_bytes(&to_bytes(&state)[..130]).refused(FOLDSMITH_ERROR_ARGUMENT, "damaged");

    let mut outputs = [(); 2].map(|()| Array::new(DType::F64, &[COLUMNS]));
    let [mean, var] = outputs.each_mut().map(Array::tensor);
    refused(finish(&state, &[mean, var]), FOLDSMITH_ERROR_SHAPE, "rows 10..20 are missing");
    ok(unsafe { foldsmith_shard_merge(state.raw(), shard(&mut whole, 10..20, &[]).made().raw()) });
    refused(finish(&state, &[mean]), FOLDSMITH_ERROR_BUFFER, "2 output(s)");
    refused(finish(&state, &[mean, mean]), FOLDSMITH_ERROR_BUFFER, "overlap");
    refused(finish(&state, &[mean, Tensor { dtype: FOLDSMITH_F32, ..var }]), FOLDSMITH_ERROR_TYPE, "output 1");
    refused(finish(&state, &[mean, Tensor { strides: &0, ..var }]), FOLDSMITH_ERROR_SHAPE, "output 1: the strides");
    assert_eq!(outputs, [(); 2].map(|()| Array::new(DType::F64, &[COLUMNS])));
}
