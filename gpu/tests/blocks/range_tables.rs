//! The kernel of batched ranges stays in its buffers whatever its table holds, at any alignment of those.

use fastrand::Rng;
use foldsmith_gpu::kernels::{KernelSpec, MoveRanges, RangeBatch};
use foldsmith_gpu::{Binding, Launch, Shader, Staged};
use foldsmith_jit::in_order::InOrder;
use foldsmith_jit::scalar::Type::{U8, U32, U64};

use crate::Device;

const FIRST_PEER: u16 = 5;
/// The start and the length of each source.
const SOURCES: [[usize; 2]; 2] = [[0, 300], [307, 200]];
const ENTRIES: usize = 150;
/// Each entry has this much of the destination to itself.
const ROOM: usize = 50;

#[test]
fn entries_that_leave_their_buffers_are_skipped() {
    let mut rng = Rng::with_seed(0);
    for (device, index) in Device::chosen().into_iter().flat_map(|device| [U32, U64].map(|index| (device, index))) {
        let (skips, len) = ([rng.usize(1..16), rng.usize(1..16)], ENTRIES * ROOM);
        let sources: Vec<u8> = (0..skips[0] + 507).map(|_| rng.u8(1..)).collect();
        let (mut table, mut expected) = (Vec::new(), vec![0; skips[1] + len + 16]);
        for number in 0..ENTRIES {
            let (peer, size) = (rng.usize(..2), rng.usize(2..=ROOM));
            let ([start, source_len], to) = (SOURCES[peer], (number + 1) * ROOM - size);
            let from = if rng.bool() { source_len - size } else { rng.usize(..source_len - size) };
            let (mut peer, mut offsets, mut claimed) =
                (FIRST_PEER + peer as u16, [from as u64, to as u64], size as u16);
            match rng.usize(..14) {
                0 => peer = [0, FIRST_PEER - 1, FIRST_PEER + 2, FIRST_PEER + 16, u16::MAX][rng.usize(..5)],
                1 => offsets[0] = (source_len - size + 1) as u64,
                2 => offsets[1] = (len - size + 1) as u64,
                3 => offsets[rng.usize(..2)] = u32::MAX.into(),
                4 => offsets[rng.usize(..2)] = (1 << 48) - 1,
                5 => claimed = u16::MAX,
                6 if index == U64 => offsets[rng.usize(..2)] += 1 << 32,
                _ => expected[skips[1] + to..][..size].copy_from_slice(&sources[skips[0] + start + from..][..size]),
            }
            table.extend(MoveRanges::entry(peer, offsets[0], offsets[1], claimed));
        }

        let fold = InOrder { end: None, source: U8, destination: U8 };
        let kernel = MoveRanges { fold, accumulates: false, keeps_bits: true, coalesces: true, peers: 16, index };
        let (workgroups, parameters) = kernel.launch(&RangeBatch {
            entries: 0..ENTRIES,
            // Too many, so that several workgroups share each entry.
            elements: 400 * ENTRIES,
            first_peer: FIRST_PEER.into(),
            sources: SOURCES.to_vec(),
            destination_len: len,
            addresses: skips,
        });
        let buffers = [(0, 0, table.len()), (1, skips[0], 507), (2, skips[1], len)];
        let buffers = buffers.map(|(memory, offset, bytes)| Binding { memory, offset, bytes }).to_vec();
        let shader = Shader::new(move |subgroups| KernelSpec::Ranges(kernel.clone()).build(subgroups));
        let memories = [Staged::Input(&table), Staged::Input(&sources), Staged::Updated(&vec![0; expected.len()])];
        let written = device.launch(Launch { shader, workgroups, buffers, parameters }, &memories);
        assert_eq!(written, [expected], "{device:?}, {index}");
    }
}
