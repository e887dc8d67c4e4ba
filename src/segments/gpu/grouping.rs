//! The launches that group entries by an index on the device, and analyse the groups. They need nothing of the host.

use std::{array, iter, mem};

use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_balancer::segments::THREADS;
use foldsmith_balancer::selection::SortedTile;
use foldsmith_gpu::kernels::{Grouping, KernelSpec, MERGED_RUNS};
use foldsmith_gpu::{Binding, Launch};

use super::analysis::{Table, analyse};
use crate::gpu::{backend, shader};
use crate::{DType, Error, Target};

/// An index on the device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Index {
    pub dtype: DType,
    pub rows: usize,
    pub entries: usize,
}

/// The memory that a grouping works on.
pub(super) struct Places {
    pub index: Binding,
    pub table: Table,
    pub summary: Binding,
    pub status: Option<Binding>,
    /// The start of [`Index::sorting_bytes`], aligned as scratch is.
    pub sorting: Binding,
}

impl Index {
    /// The bytes of the offsets, and of three lists with a word for each entry.
    fn sorting_parts(self) -> [usize; 4] {
        [self.rows + 1, self.entries, self.entries, self.entries].map(|words| words * size_of::<u32>())
    }

    pub fn sorting_bytes(self) -> usize {
        self.sorting_parts().iter().map(|bytes| bytes.next_multiple_of(SCRATCH_ALIGNMENT)).sum()
    }

    pub fn launches(self, base: usize, places: Places, target: Target) -> Result<Vec<Launch>, Error> {
        let (Self { dtype, rows, entries }, Places { index, table, summary, status, sorting }) = (self, places);
        let (mut end, sizes) = (sorting.offset, self.sorting_parts());
        let [offsets, sorted_rows, spare_rows, spare_positions] = array::from_fn(|part| {
            let next = end + sizes[part].next_multiple_of(SCRATCH_ALIGNMENT);
            Binding { offset: mem::replace(&mut end, next), bytes: sizes[part], ..sorting }
        });
        let launch = |kernel, workgroups, buffers: &[&[Binding]], numbers: &[usize]| Launch {
            shader: shader(KernelSpec::Grouping(kernel)),
            workgroups,
            buffers: buffers.concat(),
            parameters: [entries].iter().chain(numbers).map(|&number| number as u64).collect(),
        };

        let tile = SortedTile::for_sorting(entries, backend(target).capabilities().sorted_keys(2));
        let runs = iter::successors(Some(tile.keys), |run| Some(run * MERGED_RUNS));
        let runs: Vec<usize> = runs.take_while(|&run| run < entries).collect();
        // The merges go back and forth between two pairs of lists, and the last must end in the table.
        let pair = |merges_left: usize| [[sorted_rows, table.order], [spare_rows, spare_positions]][merges_left % 2];
        let (sort, tiles) = (Grouping::Tiles(dtype.scalar(), tile), entries.div_ceil(tile.keys));
        let mut launches = vec![launch(sort, tiles, &[&[index], &pair(runs.len())], &[rows, base])];
        for (left, &run) in (0..runs.len()).rev().zip(&runs) {
            launches.push(launch(Grouping::Merge, entries.div_ceil(THREADS), &[&pair(left + 1), &pair(left)], &[run]));
        }

        let block_words = table.blocks.bytes / size_of::<u32>();
        let written = [offsets, table.blocks, summary, status.unwrap_or(Binding { bytes: 0, ..offsets })];
        let (threads, numbers) = ((rows + 1).max(block_words), [rows, block_words, status.is_some().into()]);
        launches.push(launch(Grouping::Offsets, threads.div_ceil(THREADS), &[&pair(0), &written], &numbers));
        launches.push(analyse((offsets, DType::U32), [0, rows, entries], table, summary)?);
        launches.retain(|launch| launch.workgroups > 0);
        Ok(launches)
    }
}
