//! The analysis of offsets, or of an index, on the device that has them.

use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_balancer::grid::tuning::VECTOR_BYTES;
use foldsmith_balancer::segments::Regions;
use foldsmith_gpu::kernels::{Analyse, BLOCK_BYTES, KernelSpec, Summary};
use foldsmith_gpu::{Binding, Launch};

use super::grouping::Places;
use super::rows::RowSource;
use super::{DeviceSegments, check_alignment, reset, typed};
use crate::buffer::{Buffers, Region, Wanted, fit_apart};
use crate::error::{ensure, error};
use crate::gpu::{PlannedCall, check_workgroups, index_type, shader, stand_ins, unaligned_scratch_bytes};
use crate::{DType, Error, Target};

const SUMMARY_WORDS: usize = 2 * Summary::PART_WORDS;
pub(super) const SUMMARY_BYTES: usize = SUMMARY_WORDS * size_of::<u32>();

/// The parts of what a device's analysis makes.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub blocks: Binding,
    pub starts: Binding,
    /// The entries' positions, row by row. It is empty unless they were grouped by an index.
    pub order: Binding,
}

impl Table {
    /// The offset of its end.
    pub fn end(self) -> usize {
        self.order.offset + self.order.bytes
    }
}

/// The launch that lists the blocks. The summary must have all its bits set.
pub(super) fn analyse(
    (offsets, dtype): (Binding, DType),
    sizes @ [_base, rows, entries]: [usize; 3],
    table: Table,
    summary: Binding,
) -> Result<Launch, Error> {
    let (regions, workgroups) = (Regions::new(rows, entries), Analyse::workgroups(rows, entries));
    check_workgroups(workgroups)?;
    let (index, half) = (index_type(table.end().max(entries)), summary.bytes / 2);
    let [counts, minima] = [0, half].map(|skip| Binding { offset: summary.offset + skip, bytes: half, ..summary });
    Ok(Launch {
        shader: shader(KernelSpec::Analyse(Analyse { offsets: dtype.scalar(), index })),
        workgroups,
        buffers: vec![offsets, table.blocks, table.starts, counts, minima],
        parameters: sizes.iter().chain(&regions.blocks).chain(&regions.slots).map(|&size| size as u64).collect(),
    })
}

impl DeviceSegments {
    /// A table for these segments, from `offset` on in a memory.
    pub(super) fn table_at(&self, memory: usize, offset: usize) -> Table {
        let (rows, entries) = (self.extents().rows, self.extents().values);
        let after = |part: Binding, bytes: usize| Binding { memory, offset: part.offset + part.bytes, bytes };
        let [.., blocks] = Regions::new(rows, entries).blocks;
        let blocks = Binding { memory, offset, bytes: blocks * BLOCK_BYTES };
        let starts = after(blocks, (rows + 1).next_multiple_of(2) * size_of::<u16>());
        Table { blocks, starts, order: after(starts, if self.is_grouping() { entries * size_of::<u32>() } else { 0 }) }
    }

    /// For a call that groups by an index itself: where it does that, in the scratch from the aligned `offset` on.
    pub(super) fn places_in_scratch(&self, index: Binding, memory: usize, offset: usize) -> Places {
        let table = self.table_at(memory, offset);
        let summary = Binding { memory, offset: table.end().next_multiple_of(SCRATCH_ALIGNMENT), bytes: SUMMARY_BYTES };
        let sorting = Binding { memory, offset: summary.offset + SCRATCH_ALIGNMENT, bytes: self.sorting_bytes() };
        Places { index, table, summary, status: None, sorting }
    }

    pub(crate) fn sorting_bytes(&self) -> usize {
        // A description past the limits is refused later.
        if let (RowSource::Index(index), Ok(_)) = (&self.rows, self.buffers()) { index.sorting_bytes() } else { 0 }
    }

    /// The bytes of the two outputs of [`analyse`](Self::analyse): the table and the summary.
    ///
    /// # Errors
    /// If these segments are neither [`unanalysed`](Self::unanalysed) nor a [`grouping`](Self::grouping), or their
    /// description is invalid.
    pub fn analysis_bytes(&self) -> Result<[usize; 2], Error> {
        self.buffers()?;
        ensure!(self.is_unchecked(), Argument, "the segments are analysed already");
        Ok([self.table_at(0, 0).end(), SUMMARY_BYTES])
    }

    /// The working memory of [`analyse`](Self::analyse), at any alignment. Only a grouping needs any.
    pub fn analysis_scratch_bytes(&self) -> usize {
        unaligned_scratch_bytes(self.sorting_bytes())
    }

    /// Returns the analysed form of these segments. Call it after [`analyse`](Self::analyse) has run, with a host copy
    /// of its summary. A call's first input is then the table, in place of the offsets or the index.
    ///
    /// # Errors
    /// If a row is bad, or an entry's index is out of range; the message names it.
    pub fn with_analysis(self, summary: &[u8]) -> Result<Self, Error> {
        let ([_, bytes], rows, entries) = (self.analysis_bytes()?, self.extents().rows, self.extents().values);
        let words = summary.get(..bytes).ok_or_else(|| error!(Buffer, "the summary has {bytes} bytes"))?;
        let summary = Summary::new(bytemuck::pod_read_unaligned(words));
        if let Some(row) = summary.bad_row {
            return Err(error!(Shape, "row {row} ends before it starts, or is not within the {entries} entries"));
        }
        if let Some(entry) = summary.bad_entry {
            return Err(error!(Shape, "entry {entry} has an index that is not in {:?}", self.base..self.base + rows));
        }
        let regions = Regions::new(rows, entries).blocks;
        let fits = regions.windows(2).zip(summary.blocks).all(|(region, blocks)| blocks <= region[1] - region[0]);
        ensure!(fits, Buffer, "the summary is not that of these segments");
        Ok(Self { rows: RowSource::Table { rows, entries, summary, is_grouping: self.is_grouping() }, ..self })
    }

    pub(crate) fn plan_analysis(&self, target: Target) -> Result<PlannedCall, Error> {
        let buffers = stand_ins(self.analysis_buffers()?.map(|(_, dtype, len)| (dtype, len)));
        let (_, launches) = self.analysis_launches([1, 2], &buffers, target)?;
        Ok(PlannedCall { launches, inputs: 1, outputs: 2, scratch_bytes: self.sorting_bytes() })
    }

    fn analysis_buffers(&self) -> Result<[Wanted; 3], Error> {
        let ([table_bytes, _], source) = (self.analysis_bytes()?, self.buffers()?[0]);
        Ok([source, ("table", DType::U8, table_bytes), ("summary", DType::U32, SUMMARY_WORDS)])
    }

    /// Cuts the buffers of [`analyse`](Self::analyse) to what it touches, and returns its launches.
    pub(crate) fn analysis_launches(
        &self,
        given: [usize; 2],
        places: &[(u64, Region)],
        target: Target,
    ) -> Result<(Buffers, Vec<Launch>), Error> {
        let wanted @ [(_, dtype, _), ..] = self.analysis_buffers()?;
        let mut buffers = typed(places, &wanted);
        fit_apart(&mut buffers, given, &wanted, 2)?;
        for (at, alignment) in [dtype.size(), VECTOR_BYTES, DType::U32.size()].into_iter().enumerate() {
            check_alignment(buffers[at].1, wanted[at].0, alignment)?;
        }

        let [source, summary] = [0, 2].map(|memory| Binding { memory, offset: 0, bytes: buffers[memory].1.bytes });
        let (table, sizes) = (self.table_at(1, 0), [self.base, self.extents().rows, self.extents().values]);
        let launches = if let RowSource::Index(index) = self.rows {
            let sorting = Binding { memory: wanted.len(), offset: 0, bytes: index.sorting_bytes() };
            index.launches(self.base, Places { index: source, table, summary, status: None, sorting }, target)?
        } else {
            vec![reset(summary), analyse((source, dtype), sizes, table, summary)?]
        };
        Ok((buffers, launches))
    }
}
