//! What a call on a GPU is told of its rows.

use foldsmith_gpu::kernels::Summary;
use foldsmith_jit::scalar::Type;
use smallvec::SmallVec;

use super::analysis::table_parts;
use crate::buffer::Wanted;
use crate::error::ensure;
use crate::segments::{Extents, LIMIT, check_base, entry_type};
use crate::{DType, Error, Segments};

/// Says how the first inputs of a [`SegmentKernel::gpu_call`](crate::SegmentKernel::gpu_call) describe the rows. The
/// values come after those.
#[derive(Clone, Debug)]
#[must_use]
pub struct DeviceSegments {
    pub(super) rows: RowSource,
    /// Their type, and the number of sources.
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
    /// Analysed on the device.
    Table {
        rows: usize,
        entries: usize,
        summary: Summary,
    },
}

impl DeviceSegments {
    /// The first inputs are exact copies of [`Segments::tables`]. That cannot be checked, so it is part of the promise
    /// that a launch asks for.
    pub fn analysed(segments: &Segments) -> Self {
        Self { rows: RowSource::Analysed(segments.clone()), indices: None, base: 0 }
    }

    /// The first input is `rows + 1` offsets of `dtype` into `entries`, which may differ in every call. Each row gets
    /// at most 32 threads, so a very long one is slow, unless they are first [analysed there](Self::analyse).
    ///
    /// Whatever the offsets and the indices hold, no access leaves its buffer. If any row is bad, the results are
    /// unspecified. To learn of it, add one more output, a u32: it gets the first row that ends before it starts or
    /// past the entries, has an index out of range, or is empty for `argmin` or `argmax`; or else `u32::MAX`.
    pub fn unanalysed(dtype: DType, rows: usize, entries: usize) -> Self {
        Self { rows: RowSource::Offsets { dtype, rows, entries }, indices: None, base: 0 }
    }

    /// The next input has an index of `dtype` for each entry, as for [`Segments::gathering`]. One that is out of range
    /// is not followed, and leaves its row's result unspecified.
    pub fn gathering(self, dtype: DType, sources: usize) -> Self {
        Self { indices: Some((dtype, sources)), ..self }
    }

    /// What the offsets and the indices that are given this way count from: 0, the default, or 1.
    pub fn base(self, base: usize) -> Self {
        Self { base, ..self }
    }

    /// The indices in tables count from 0.
    pub(super) fn base_in_kernels(&self) -> usize {
        if matches!(self.rows, RowSource::Analysed(_)) && self.indices.is_none() { 0 } else { self.base }
    }

    pub(super) fn extents(&self) -> Extents {
        let own = match &self.rows {
            RowSource::Analysed(segments) => segments.extents(),
            &(RowSource::Offsets { rows, entries, .. } | RowSource::Table { rows, entries, .. }) => {
                Extents { rows, values: entries, sources: None }
            }
        };
        Extents { sources: self.indices.map(|(_, sources)| sources).or(own.sources), ..own }
    }

    pub(super) fn lookups(&self) -> [Option<Type>; 2] {
        match (&self.rows, self.indices) {
            (RowSource::Analysed(segments), None) => segments.lookup_types(),
            (_, indices) => [None, indices.map(|(dtype, _)| dtype.scalar())],
        }
    }

    /// The first inputs, if all this makes sense.
    pub(super) fn buffers(&self) -> Result<SmallVec<[Wanted; 8]>, Error> {
        check_base(self.base)?;
        let Extents { rows, values, sources } = self.extents();
        let largest = rows.max(values).max(sources.unwrap_or(0));
        ensure!(largest <= LIMIT, Shape, "there are {largest} rows, entries or sources, and the limit is {LIMIT}");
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
            RowSource::Table { .. } => {
                buffers.push(("table", DType::U8, table_parts(rows, values).iter().map(|part| part.bytes).sum()))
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
