//! [`DeviceSegments`]: how a call on device memory describes its rows.

use foldsmith_gpu::kernels::Summary;
use foldsmith_jit::scalar::Type;
use smallvec::SmallVec;

use super::grouping::Index;
use crate::buffer::Wanted;
use crate::error::ensure;
use crate::segments::grouping::check_grouping;
use crate::segments::{Extents, LIMIT, check_base, entry_type};
use crate::{DType, Error, Segments};

/// Says how the first inputs of a [`SegmentKernel::gpu_call`](crate::SegmentKernel::gpu_call) describe the rows. The
/// values come after those.
#[derive(Clone, Debug)]
#[must_use]
pub struct DeviceSegments {
    pub(super) rows: RowSource,
    /// The type of the indices, and the number of sources that they select from.
    pub(super) indices: Option<(DType, usize)>,
    pub(super) base: usize,
}

#[derive(Clone, Debug)]
pub(super) enum RowSource {
    Analysed(Segments),
    Offsets {
        dtype: DType,
        rows: usize,
        entries: usize,
    },
    /// Each call groups the entries, and analyses the groups.
    Index(Index),
    /// Analysed on the device.
    Table {
        rows: usize,
        entries: usize,
        summary: Summary,
        is_grouping: bool,
    },
}

impl DeviceSegments {
    /// For rows that were analysed on the host. The call's first inputs must be exact copies of [`Segments::tables`].
    /// That cannot be checked, so it is one of the safety conditions of a launch.
    pub fn analysed(segments: &Segments) -> Self {
        Self { rows: RowSource::Analysed(segments.clone()), indices: None, base: 0 }
    }

    /// For rows that have not been analysed. The call's first input is `rows + 1` offsets of type `dtype` into
    /// `entries` entries, and they may differ in every call. Each row gets at most 32 threads, so a very long row is
    /// slow unless the offsets are first [analysed on the device](Self::analyse).
    ///
    /// No access leaves its buffer, whatever the offsets and the indices hold, but the results are unspecified if any
    /// row is bad. To detect that, pass one more output, a single u32. It receives the number of the first bad row, or
    /// `u32::MAX` if there is none. A row is bad if it ends before it starts or past the entries, has an index out of
    /// range, or is empty for `argmin` or `argmax`.
    pub fn unanalysed(dtype: DType, rows: usize, entries: usize) -> Self {
        Self { rows: RowSource::Offsets { dtype, rows, entries }, indices: None, base: 0 }
    }

    /// As [`Segments::grouping`], for an index on the device. The call's first input is an index of type `dtype` for each
    /// of `entries`. The call groups them in its scratch, and waits for nothing. To keep the groups for several calls,
    /// [`analyse`](Self::analyse) them.
    ///
    /// An entry whose index is out of range is left out. To detect that, pass one more output, a single u32. It receives
    /// the position of the first such entry, or `u32::MAX` if there is none. The host cannot know whether a row is empty,
    /// so `argmin` and `argmax` need a [fill](crate::SegmentReduce::fill).
    pub fn grouping(dtype: DType, rows: usize, entries: usize) -> Self {
        Self { rows: RowSource::Index(Index { dtype, rows, entries }), indices: None, base: 0 }
    }

    /// Declares that the call's next input holds an index of type `dtype` for each entry, as in
    /// [`Segments::gathering`]. An index that is out of range is not followed, and leaves its row's result unspecified.
    pub fn gathering(self, dtype: DType, sources: usize) -> Self {
        Self { indices: Some((dtype, sources)), ..self }
    }

    /// Sets the number that the offsets and indices on the device count from: 0, which is the default, or 1.
    pub fn base(self, base: usize) -> Self {
        Self { base, ..self }
    }

    /// Whether nothing has looked at the offsets or the index yet.
    pub(super) fn is_unchecked(&self) -> bool {
        matches!(self.rows, RowSource::Offsets { .. } | RowSource::Index(_))
    }

    /// Whether the device has grouped the entries, or will. Their order is then a part of its table.
    pub(super) fn is_grouping(&self) -> bool {
        matches!(self.rows, RowSource::Index(_) | RowSource::Table { is_grouping: true, .. })
    }

    /// The indices in tables count from 0.
    pub(super) fn base_in_kernels(&self) -> usize {
        let has_tables = self.is_grouping() || matches!(self.rows, RowSource::Analysed(_));
        if has_tables && self.indices.is_none() { 0 } else { self.base }
    }

    pub(super) fn extents(&self) -> Extents {
        let own = match &self.rows {
            RowSource::Analysed(segments) => segments.extents(),
            &(RowSource::Offsets { rows, entries, .. }
            | RowSource::Table { rows, entries, .. }
            | RowSource::Index(Index { rows, entries, .. })) => {
                Extents { rows, values: entries, sources: self.is_grouping().then_some(entries) }
            }
        };
        Extents { sources: self.indices.map(|(_, sources)| sources).or(own.sources), ..own }
    }

    pub(super) fn lookups(&self) -> [Option<Type>; 2] {
        match (&self.rows, self.indices) {
            (RowSource::Analysed(segments), None) => segments.lookup_types(),
            _ if self.is_grouping() => [Some(Type::U32); 2],
            (_, indices) => [None, indices.map(|(dtype, _)| dtype.scalar())],
        }
    }

    /// Validates the description, and returns the buffers that must come first among a call's inputs.
    pub(super) fn buffers(&self) -> Result<SmallVec<[Wanted; 8]>, Error> {
        check_base(self.base)?;
        let Extents { rows, values, sources } = self.extents();
        let largest = rows.max(values).max(sources.unwrap_or(0));
        ensure!(largest <= LIMIT, Shape, "there are {largest} rows, entries or sources, and the limit is {LIMIT}");
        ensure!(!self.is_grouping() || self.indices.is_none(), Argument, "a grouping takes no further indices");
        let mut buffers = SmallVec::new();
        match &self.rows {
            RowSource::Analysed(segments) => {
                ensure!(
                    segments.sources().is_none() || self.indices.is_none(),
                    Argument,
                    "the segments have indices already"
                );
                buffers.extend(segments.tables().into_iter().map(|table| ("table", DType::U8, table.len())));
            }
            RowSource::Table { .. } => buffers.push(("table", DType::U8, self.table_at(0, 0).end())),
            &RowSource::Index(Index { dtype, .. }) => {
                check_grouping(values, rows)?;
                buffers.push(entry_type(dtype, "the index").map(|_| ("index", dtype, values))?)
            }
            &RowSource::Offsets { dtype, .. } => {
                buffers.push(entry_type(dtype, "offsets").map(|_| ("array of offsets", dtype, rows + 1))?)
            }
        }
        if let Some((dtype, _)) = self.indices {
            buffers.push(entry_type(dtype, "indices").map(|_| ("array of indices", dtype, values))?);
        }
        Ok(buffers)
    }
}
