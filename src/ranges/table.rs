//! The requests as a GPU reads them: one entry for each, or several for a long one, so that workgroups can share it.

use std::ops::Range;

use foldsmith_gpu::kernels::MoveRanges;
use once_cell::race::OnceBox;

use super::{RangeRequest, Ranges};
use crate::Error;
use crate::error::error;

/// The least and the greatest value of `Table::piece`. With shorter pieces, reading the table becomes a cost of its
/// own; with longer ones, a few subgroups finish late.
const PIECE: [usize; 2] = [128, 1024];

pub(crate) struct Table {
    /// The most elements in one entry. It is chosen to be near the mean size of a request.
    piece: usize,
    /// For each peer and one more, the entries and the elements of the peers before it.
    before: Vec<[usize; 2]>,
    bytes: OnceBox<Vec<u8>>,
}

impl Table {
    pub fn plan(requests: &[RangeRequest], peers: usize) -> Self {
        let mean = requests.iter().map(|request| request.size).sum::<usize>() / requests.len().max(1);
        let piece = mean.clamp(PIECE[0], PIECE[1]).next_power_of_two();
        let mut before = vec![[0; 2]; peers + 1];
        for &RangeRequest { peer, size, .. } in requests {
            before[peer + 1] = [before[peer + 1][0] + size.div_ceil(piece), before[peer + 1][1] + size];
        }
        for peer in 0..peers {
            before[peer + 1] = [0, 1].map(|sum| before[peer][sum] + before[peer + 1][sum]);
        }
        Self { piece, before, bytes: OnceBox::new() }
    }

    /// The entries of some peers, and the sum of their sizes.
    pub fn of_peers(&self, peers: Range<usize>) -> (Range<usize>, usize) {
        let (start, end) = (self.before[peers.start], self.before[peers.end]);
        (start[0]..end[0], end[1] - start[1])
    }

    /// Never 0, since not every device has empty buffers.
    pub fn size(&self) -> usize {
        self.before[self.before.len() - 1][0].max(1) * MoveRanges::ENTRY_BYTES
    }
}

impl Ranges {
    /// The requests as a table for [`RangeCopier::gpu_call`](super::RangeCopier::gpu_call). Copy it to device memory
    /// that is aligned to 16 bytes. Its format may change between releases.
    ///
    /// # Errors
    /// If there is no memory for the table, which the first call builds.
    pub fn table(&self) -> Result<&[u8], Error> {
        let table = &self.0.table;
        if let Some(bytes) = table.bytes.get() {
            return Ok(bytes);
        }
        let (mut bytes, size) = (Vec::new(), table.size());
        bytes.try_reserve_exact(size).map_err(|_| error!(Memory, "no memory for a table of {size} bytes"))?;
        for &RangeRequest { peer, source, destination, size } in self.0.requests.all() {
            for done in (0..size).step_by(table.piece) {
                let [source, destination] = [source, destination].map(|start| (start + done) as u64);
                bytes.extend(MoveRanges::entry(peer as u16, source, destination, table.piece.min(size - done) as u16));
            }
        }
        bytes.resize(size, 0);
        Ok(table.bytes.get_or_init(|| Box::new(bytes)))
    }
}
