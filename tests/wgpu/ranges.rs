//! Batched ranges on the caller's buffers. `tests/partials` has the types and the layouts.

use foldsmith::{CopyRanges, DType, RangeRequest, Ranges, Target};
use wgpu::{BufferSlice, Features, Limits};

use crate::gpu::{Gpu, USUAL};

fn request(peer: usize) -> RangeRequest {
    RangeRequest { peer, source: peer, destination: 100 * peer, size: 99 }
}

#[test]
fn more_sources_than_bindings_on_a_device_with_no_features() {
    let gpu = Gpu::open(Features::empty(), Limits::default());
    let copier = CopyRanges::new(DType::U8).target(Target::Wgpu).compile().unwrap();
    let ranges = Ranges::new(&[120; 12], 1200, (0..12).map(request)).unwrap();
    let bytes = |peer: usize| (0..140).map(|at| (at + 7 * peer) as u8).collect::<Vec<_>>();
    let sources: Vec<_> = (0..12).map(|peer| gpu.upload(&bytes(peer))).collect();
    let (table, destination) = (gpu.upload(ranges.table().unwrap()), gpu.upload(&[255; 1204]));

    let call = copier.gpu_call(&ranges).input(table.slice(..)).output(destination.slice(3..));
    let call = sources.iter().zip(0..).fold(call, |call, (source, skip)| call.input(source.slice(skip..)));
    gpu.submit(|encoder| call.encode(&gpu.handle, encoder)).unwrap();
    let mut expected = vec![255; 1204];
    (0..12).for_each(|peer| expected[3 + 100 * peer..][..99].copy_from_slice(&bytes(peer)[2 * peer..][..99]));
    assert_eq!(gpu.download(&destination), expected);
}

#[test]
fn buffers_that_do_not_suit_the_ranges_are_refused() {
    let copier = CopyRanges::new(DType::U16).target(Target::Wgpu).compile().unwrap();
    let (ranges, buffer) = (Ranges::new(&[100], 100, [request(0)]).unwrap(), USUAL.untouched(1024));
    let refusal = |inputs: &[BufferSlice]| {
        let call = inputs.iter().fold(copier.gpu_call(&ranges), |call, &input| call.input(input));
        USUAL.submit(|encoder| call.output(buffer.slice(512..)).encode(&USUAL.handle, encoder)).unwrap_err().to_string()
    };
    let (table, source) = (buffer.slice(..16), buffer.slice(256..512));
    for (inputs, message) in [
        (&[source][..], "take their table and 1 source(s)"),
        (&[buffer.slice(..12), source], "the table is too short"),
        (&[buffer.slice(4..), source], "the table does not start at a multiple of 16"),
        (&[buffer.slice(528..), source], "the destination overlaps the table"),
        (&[table, buffer.slice(256..300)], "the source of peer 0 is too short"),
        (&[table, buffer.slice(257..)], "does not start at a multiple of 2"),
        (&[table, buffer.slice(400..)], "the destination overlaps the source of peer 0"),
    ] {
        assert!(refusal(inputs).contains(message), "{}", refusal(inputs));
    }
}
