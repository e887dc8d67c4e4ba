//! [`Segments`]: checked row offsets, the blocks that they are cut into, and any indices.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, iter};

use foldsmith_balancer::segments::{Analysis, Fault};
use foldsmith_jit::scalar::Type;
use once_cell::race::OnceBox;

use super::LIMIT;
use super::indices::{Indices, no_memory, shown, with_integers};
use crate::error::{ensure, error};
use crate::{DType, Error, Input};

/// Rows of unequal length, checked and cut into blocks of about equal work. With indices, they are the pattern of a
/// sparse matrix in CSR form.
///
/// It stores two bytes for each row, and its own copy of any indices. The same `Segments` can be used with any kernel
/// and target, and from any thread.
///
/// ```
/// use foldsmith::{DType, Op, SegmentReduce, Segments};
///
/// let segments = Segments::new(&[0, 2, 2, 5])?;
/// let mut sums = [0f32; 3];
/// SegmentReduce::new(Op::Sum, DType::F32).compile()?.run(&segments, &[1f32, 2., 3., 4., 5.], &mut sums)?;
/// assert_eq!(sums, [3., 0., 12.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone)]
pub struct Segments {
    rows: Arc<SharedAnalysis>,
    base: usize,
    gather: Option<Arc<Gather>>,
}

struct SharedAnalysis {
    analysis: Analysis,
    first_empty: OnceBox<Option<usize>>,
    #[cfg(feature = "gpu")]
    table: OnceBox<Vec<u32>>,
}

struct Gather {
    sources: usize,
    indices: Indices,
    /// For a transpose, whose entries are not in the order of the values: the position of each entry's value, and the
    /// number of values.
    positions: Option<(Indices, usize)>,
    /// For a grouping, whose indices are also its entries' positions.
    is_grouping: bool,
}

/// The counts that determine the sizes of a call's buffers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extents {
    pub rows: usize,
    /// The number of values. It is the end of the last row, except in a transpose, which uses the original's values.
    pub values: usize,
    pub sources: Option<usize>,
}

pub(crate) fn check_base(base: usize) -> Result<(), Error> {
    ensure!(base <= 1, Argument, "the base must be 0 or 1, not {base}");
    Ok(())
}

impl Segments {
    /// Checks and analyses row offsets. Row `i` has the entries `offsets[i]..offsets[i + 1]`. The offsets may be i32,
    /// u32, i64 or u64.
    ///
    /// # Errors
    /// If there are no offsets, or if a row starts below 0, ends before it starts, or ends past 2^38. The message names
    /// the row.
    pub fn new<'a>(offsets: impl Into<Input<'a>>) -> Result<Self, Error> {
        Self::with_base(offsets, 0)
    }

    /// Like [`new`](Self::new), but the offsets and any indices count from `base`, which must be 0 or 1.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn with_base<'a>(offsets: impl Into<Input<'a>>, base: usize) -> Result<Self, Error> {
        check_base(base)?;
        let offsets = offsets.into();
        let rows =
            with_integers!(offsets, "offsets", |integers, value| analyse(integers, value, base, offsets.0.dtype));
        Ok(Self { rows: rows?, base, gather: None })
    }

    /// Adds an index for each entry, which selects one of `sources` things: a row of the table of values in a
    /// reduction, or a column of the matrix in a product. Indices may come in any order, and may repeat.
    ///
    /// # Errors
    /// If there are too few indices, or one is out of range; the message names its row.
    pub fn gathering<'a>(self, indices: impl Into<Input<'a>>, sources: usize) -> Result<Self, Error> {
        ensure!(self.gather.is_none(), Argument, "the segments have indices already");
        ensure!(sources <= LIMIT, Shape, "there are {sources} sources, and the limit is {LIMIT}");
        let (given, entries, base) = (indices.into(), self.analysis().entries.clone(), self.base);
        let indices = with_integers!(given, "indices", |integers, value| {
            self.check_entries_are_within(integers.len(), "indices")?;
            let own = if entries.is_empty() { &[] } else { &integers[entries.clone()] };
            let numbers = own.iter().map(|&index| (value(index) as u64).wrapping_sub(base as u64));
            let mut is_within = true;
            let seen = numbers.clone().inspect(|&number| is_within &= number < sources as u64);
            let indices = Indices::new(sources, if self.is_empty() { 0 } else { entries.start }, seen)?;
            if !is_within {
                let entry = entries.start + numbers.take_while(|&number| number < sources as u64).count();
                let row = self.first_row(|row| row.contains(&entry)).expect("each entry is in a row");
                let (index, valid) = (shown(value(integers[entry]), given.0.dtype), base..base + sources);
                return Err(error!(Shape, "row {row} has the index {index}, which is not in {valid:?}"));
            }
            indices
        });
        Ok(Self { gather: Some(Arc::new(Gather { sources, indices, positions: None, is_grouping: false })), ..self })
    }

    /// The same rows, whose entries are at these positions of a kernel's inputs.
    pub(super) fn in_order(self, indices: Indices) -> Self {
        let gather = Gather { sources: self.entries(), indices, positions: None, is_grouping: true };
        Self { gather: Some(Arc::new(gather)), ..self }
    }

    /// Returns the transposed pattern, so that a [`Spmv`](crate::Spmv) with the same, unmoved values multiplies by the
    /// transpose. It has a row for each source, which holds the entries that had that index, in their original order.
    ///
    /// This sorts all entries, so keep the result for later calls.
    ///
    /// # Errors
    /// If there are no indices, or no memory.
    pub fn transposed(&self) -> Result<Self, Error> {
        let old =
            self.gather.as_ref().ok_or_else(|| error!(Argument, "only segments with indices have a transpose"))?;
        let (entries, values) = (self.analysis().entries.clone(), self.extents().values);
        // A counting sort. Row `i` is counted in `offsets[i + 2]`, so after the prefix sum `offsets[i + 1]` is its
        // start. Filling the row advances that to its end.
        let mut offsets: Vec<i64> = Vec::new();
        offsets.try_reserve_exact(old.sources + 2).map_err(|_| no_memory("the transposed offsets"))?;
        offsets.resize(old.sources + 2, 0);
        entries.clone().for_each(|entry| offsets[old.indices.get(entry) + 2] += 1);
        (2..offsets.len()).for_each(|row| offsets[row] += offsets[row - 1]);

        let [old_positions, _] = self.lookups();
        let zeros = |limit| Indices::new(limit, entries.len(), iter::empty());
        let (mut indices, mut positions, mut row) = (zeros(self.len())?, zeros(values)?, 0);
        self.analysis().for_each_row(|entries| {
            for entry in entries {
                let next = &mut offsets[old.indices.get(entry) + 1];
                indices.set(*next as usize, row);
                positions.set(*next as usize, old_positions.map_or(entry, |own| own.get(entry)));
                *next += 1;
            }
            row += 1;
        });
        let gather = Gather { sources: self.len(), indices, positions: Some((positions, values)), is_grouping: false };
        Ok(Self { gather: Some(Arc::new(gather)), ..Self::new(&offsets[..=old.sources])? })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.analysis().rows
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of entries up to the end of the last row. That is the last offset minus the base.
    pub fn entries(&self) -> usize {
        self.analysis().entries.end
    }

    /// How many sources the indices choose from, if there are indices.
    pub fn sources(&self) -> Option<usize> {
        self.gather.as_ref().map(|gather| gather.sources)
    }

    /// Describes the blocks for a human reader. The text may change between releases.
    pub fn explain(&self) -> String {
        self.analysis().to_string()
    }

    /// The tables that describe these segments to a GPU. Copy each one to device memory that is aligned to 16 bytes,
    /// once, and pass them in this order as the first inputs of a `gpu_call`. Their number and contents may change
    /// between releases.
    #[cfg(feature = "gpu")]
    pub fn tables(&self) -> Vec<&[u8]> {
        let analysis = self.analysis();
        let blocks = self.rows.table.get_or_init(|| Box::new(foldsmith_gpu::kernels::block_table(analysis)));
        let starts = &analysis.starts[..(analysis.rows + 1).next_multiple_of(2)];
        let indices = self.lookups().into_iter().flatten().map(Indices::bytes);
        [bytemuck::cast_slice(blocks), bytemuck::cast_slice(starts)].into_iter().chain(indices).collect()
    }

    pub(crate) fn analysis(&self) -> &Analysis {
        &self.rows.analysis
    }

    pub(crate) fn extents(&self) -> Extents {
        let positions = self.gather.as_ref().and_then(|gather| gather.positions.as_ref());
        let values = positions.map_or(self.entries(), |&(_, values)| values);
        Extents { rows: self.len(), values, sources: self.sources() }
    }

    /// The two index arrays that a kernel may look an entry up in: the position of its weights or of its value in a
    /// matrix, and its source.
    pub(crate) fn lookups(&self) -> [Option<&Indices>; 2] {
        let Some(gather) = &self.gather else { return [None; 2] };
        let positions = gather.positions.as_ref().map(|(positions, _)| positions);
        [positions.or(gather.is_grouping.then_some(&gather.indices)), Some(&gather.indices)]
    }

    pub(crate) fn lookup_types(&self) -> [Option<Type>; 2] {
        self.lookups().map(|indices| indices.map(Indices::ty))
    }

    pub(crate) fn check_entries_are_within(&self, len: usize, what: &str) -> Result<(), Error> {
        if self.entries() <= len || self.is_empty() {
            return Ok(());
        }
        let row = self.first_row(|row| row.end > len).expect("the last does");
        Err(error!(Buffer, "row {row} runs past the {len} {what}: the rows have {}", self.entries()))
    }

    pub(crate) fn first_empty_row(&self) -> Option<usize> {
        *self.rows.first_empty.get_or_init(|| Box::new(self.first_row(|row| row.is_empty())))
    }

    fn first_row(&self, is_wanted: impl Fn(&Range<usize>) -> bool) -> Option<usize> {
        let (mut number, mut found) = (0, None);
        self.analysis().for_each_row(|row| {
            found = found.or(is_wanted(&row).then_some(number));
            number += 1;
        });
        found
    }
}

fn analyse<T: Copy>(
    offsets: &[T],
    value: impl Fn(T) -> i64 + Copy,
    base: usize,
    dtype: DType,
) -> Result<Arc<SharedAnalysis>, Error> {
    let at = |position: usize| shown(value(offsets[position]), dtype);
    let decreases =
        |row| error!(Shape, "row {row} starts at {} and ends at {}: offsets must not decrease", at(row), at(row + 1));
    let rows =
        offsets.len().checked_sub(1).ok_or_else(|| error!(Shape, "n rows need n + 1 offsets, and there are none"))?;
    ensure!(at(0) >= base as i128, Shape, "row 0 starts at {}, which is below {base}", at(0));
    let too_far = |row: usize| error!(Shape, "row {row} reaches {}, and the limit is {LIMIT}", at(rows.min(row + 1)));
    let is_too_far = |position: usize| at(position) > LIMIT as i128;
    if is_too_far(0) || is_too_far(rows) {
        return Err(too_far((0..rows).find(|row| is_too_far(row + 1)).filter(|_| !is_too_far(0)).unwrap_or(0)));
    }
    let entry = move |offset| value(offset).saturating_sub(base as i64);
    // The subtraction is left out where it can be, since it keeps the checks from being vector code.
    let analysis = if base == 0 { Analysis::new(offsets, value) } else { Analysis::new(offsets, entry) };
    let analysis = analysis.map_err(|fault| match fault {
        Fault::Decreases(row) if at(row + 1) > at(row) => too_far(row),
        Fault::Decreases(row) => decreases(row),
        Fault::Memory => no_memory("the analysis"),
    })?;
    Ok(Arc::new(SharedAnalysis {
        analysis,
        first_empty: OnceBox::new(),
        #[cfg(feature = "gpu")]
        table: OnceBox::new(),
    }))
}

impl fmt::Debug for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segments")
            .field("len", &self.len())
            .field("entries", &self.entries())
            .field("sources", &self.sources())
            .finish_non_exhaustive()
    }
}
