//! Batched copies of ranges.

use std::ptr::{null, null_mut};

use foldsmith::DType;
use foldsmith_c::*;

use crate::support::*;

/// The peer, the source, the destination and the size.
pub type Request = [usize; 4];

pub fn ranges(lengths: &[usize], destination: usize, requests: &[Request]) -> Result<Handle<Ranges>, Status> {
    let named = |&[peer, source, destination, size]: &Request| RangeRequest { peer, source, destination, size };
    let requests: Vec<_> = requests.iter().map(named).collect();
    Handle::new(foldsmith_ranges_free, |made| unsafe {
        foldsmith_ranges_new(lengths.as_ptr(), lengths.len(), destination, requests.as_ptr(), requests.len(), made)
    })
}

pub fn in_rust(lengths: &[usize], destination: usize, requests: &[Request]) -> foldsmith::Ranges {
    let named =
        |&[peer, source, destination, size]: &Request| foldsmith::RangeRequest { peer, source, destination, size };
    foldsmith::Ranges::new(lengths, destination, requests.iter().map(named)).unwrap()
}

pub fn copy(ranges: &Handle<Ranges>, sources: &[Tensor], to: Tensor, settings: &[(OptionKey, i64)]) -> Compiled {
    let settings = options(settings);
    compile(|kernel| unsafe {
        foldsmith_compile_copy_ranges(
            ranges.get(),
            sources.as_ptr(),
            sources.len(),
            Some(&to),
            settings.as_ptr(),
            kernel,
        )
    })
}

#[test]
fn ranges_move_as_in_a_loop() {
    // More sources than any other kernel has tensors, and a gap after each range.
    let numbers: Vec<[i32; 4]> = (0..300).map(|peer| [1, 2, 3, 4].map(|at| 10 * peer + at)).collect();
    let requests: Vec<Request> = (0..300).map(|peer| [peer, peer % 2, 4 * (299 - peer), 3]).collect();
    let mut sources: Vec<Array> = numbers.iter().map(|own| Array { shape: vec![2, 2], ..Array::i32(own) }).collect();
    let sources: Vec<Tensor> = sources.iter_mut().map(Array::tensor).collect();
    for (accumulate, one_by_one) in [(0, 0), (1, 1)] {
        let (mut expected, mut actual) = ([7; 1200], Array::i32(&[7; 1200]));
        for &[peer, source, destination, size] in &requests {
            (0..size).for_each(|at| expected[destination + at] = 7 * accumulate + numbers[peer][source + at]);
        }
        let settings = [(FOLDSMITH_OPTION_ACCUMULATE, accumulate.into()), (FOLDSMITH_OPTION_NO_COALESCING, one_by_one)];
        let kernel = copy(&ranges(&[4; 300], 1200, &requests).made(), &sources, actual.tensor(), &settings).made();
        ok(kernel.run(&sources, &[actual.tensor()]));
        assert_eq!(actual, Array::i32(&expected));
    }
}

#[test]
fn the_table_of_ranges_is_that_of_rust() {
    let (requests, mut bytes) = ([[0, 1, 0, 3], [0, 0, 4, 2]], 0);
    let (own, rust) = (ranges(&[4], 6, &requests).made(), in_rust(&[4], 6, &requests));
    ok(unsafe { foldsmith_ranges_table(own.get(), null_mut(), 0, Some(&mut bytes)) });
    let mut table = vec![0xffu8; bytes];
    ok(unsafe { foldsmith_ranges_table(own.get(), table.as_mut_ptr().cast(), table.len(), Some(&mut bytes)) });
    assert_eq!(table, rust.table().unwrap());
}

#[test]
fn bad_requests_and_mismatched_buffers_are_refused() {
    ranges(&[], 4, &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "no source");
    ranges(&[4], 4, &[[0, 2, 0, 3]]).refused(FOLDSMITH_ERROR_BUFFER, "request 0 reads");
    ranges(&[4], 4, &[[0, 0, 0, 2], [0, 0, 1, 2]]).refused(FOLDSMITH_ERROR_BUFFER, "overlap");
    let without_requests = |made: Option<&mut _>| unsafe { foldsmith_ranges_new(&4, 1, 4, null(), 1, made) };
    Handle::new(foldsmith_ranges_free, without_requests).refused(FOLDSMITH_ERROR_ARGUMENT, "`requests` is null");

    let own = ranges(&[4, 4], 4, &[[0, 0, 2, 2], [1, 2, 0, 2]]).made();
    let mut arrays = [Array::f32(&[4]), Array::f32(&[4]), Array::f32(&[5]), Array::new(DType::I32, &[4])];
    let before = arrays.clone();
    let [source, destination, longer, integers] = arrays.each_mut().map(Array::tensor);
    let reversed = Tensor { strides: [-1].as_ptr(), ..source };
    copy(&own, &[source], destination, &[]).refused(FOLDSMITH_ERROR_BUFFER, "2 source(s)");
    copy(&own, &[source, longer], destination, &[]).refused(FOLDSMITH_ERROR_SHAPE, "source 1: it has 5");
    copy(&own, &[source, integers], destination, &[]).refused(FOLDSMITH_ERROR_TYPE, "source 1");
    copy(&own, &[reversed, source], destination, &[]).refused(FOLDSMITH_ERROR_SHAPE, "source 0: the strides");
    copy(&own, &[source; 2], longer, &[]).refused(FOLDSMITH_ERROR_SHAPE, "destination: it has 5");
    copy(&own, &[source; 2], integers, &[]).refused(FOLDSMITH_ERROR_TYPE, "cannot be combined");
    let kernel = copy(&own, &[source; 2], destination, &[]).made();
    refused(kernel.run(&[source, destination], &[destination]), FOLDSMITH_ERROR_BUFFER, "overlaps");
    refused(kernel.run(&[source, longer], &[destination]), FOLDSMITH_ERROR_SHAPE, "input 1");
    assert_eq!(arrays, before);
}
