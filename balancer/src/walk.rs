//! Chooses the walk for one run, with a rough model of the cycles that each walk takes for each element.

use std::ops::Range;

use crate::memory::CACHE_LINE;
use crate::tuning::{
    ADJACENT_SOURCES, ALIASING_LINE_CYCLES, ALIASING_ROW_BYTES, BRIEF_CALL_ELEMENTS, DEINTERLEAVED_LANES,
    DEINTERLEAVING_SHUFFLES, DIRECT_OPERATIONS, DIRECT_RUN, FEW_POINTS, GATHER_CYCLES, L1_WAY_BYTES,
    NARROW_EXACT_ROW_BYTES, NARROW_ROW_BYTES, NARROW_RUN, NARROW_SPACED_ROW_BYTES, NARROW_TRANSPOSING_CYCLES,
    OPERATIONS_PER_CYCLE, PREFETCHED_ROW_BYTES, ROW_CYCLES, SCATTERED_LINE_CYCLES, SHUFFLED_ELEMENTS, STREAMS,
    SWEEPING_VECTOR_BYTES, TRANSPOSING_CYCLES,
};
use crate::{BLOCK, Dim, LANES, SymbolicSize, Traits};

/// The shape of a tier's loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Copies the elements of a run that has no single stride into a buffer, in their logical order.
    Pack,
    /// Vectors lie along the run. Several rows' vectors are folded together at the end.
    Along,
    /// Vectors lie across results, and a short run is unrolled completely.
    Direct,
    /// Vectors lie across results. Each lane of the order is a sweep over a tile of columns.
    Wide,
    /// Vectors lie across results and lanes: a block of `C` columns is a matrix of 16 rows and `32 C` columns.
    Narrow,
}

/// Whether a direct walk over `run`, whose results lie `x_step` apart in the input, can load several of each result's elements
/// at once.
pub fn has_adjacent_sources(run: &Dim<SymbolicSize>, x_step: SymbolicSize, words: usize) -> bool {
    let are_apart = x_step.known().is_none_or(|step| step.unsigned_abs() > 1);
    run.input == SymbolicSize::ONE && run.len.known().is_some_and(|len| len > 1) && are_apart && words == 1
}

/// Whether rows of `len` elements without gaps are best loaded as whole vectors of `lanes`, and shuffled apart. The other way
/// is to load [`ADJACENT_SOURCES`] of them at a time.
pub fn deinterleaves(len: usize, lanes: usize) -> bool {
    len < ADJACENT_SOURCES
        || (lanes >= DEINTERLEAVED_LANES && len < lanes && deinterleaving_shuffles(len) <= DEINTERLEAVING_SHUFFLES)
}

/// For each vector.
fn deinterleaving_shuffles(len: usize) -> usize {
    len.trailing_zeros() as usize + (len >> len.trailing_zeros()) - 1
}

/// A way to walk a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Candidate {
    pub walk: Walk,
    /// See [`Tier::x`](crate::Tier::x).
    pub x: Option<usize>,
    /// Modelled cycles for each element.
    pub cycles: f64,
}

/// The facts from which a walk is chosen: a run, and the dimensions that could lie across it.
pub(crate) struct Choice<'a> {
    pub symbolic_dims: &'a [Dim<SymbolicSize>],
    /// The same dimensions at their bounds, shortened to the part that the tier is asked for at once.
    pub dims: &'a [Dim],
    /// The dimensions outside the run that a tile may span.
    pub free: &'a [usize],
    /// The free dimension along which the tier's results are adjacent in memory.
    pub contiguous_output: Option<usize>,
    pub run: Range<usize>,
    pub traits: Traits,
    /// Whether each element is loaded from several arrays, which a narrow walk cannot do.
    pub reads_several_arrays: bool,
    pub vector_bytes: usize,
}

impl Choice<'_> {
    /// Lists every walk for a run of one dimension that is read directly from memory, the best first.
    pub fn in_memory(&self) -> Vec<Candidate> {
        let adjacent = |x: &Dim<SymbolicSize>| self.symbolic_dims[self.run.start].input == x.input.times(x.len);
        let mut candidates = vec![self.along(self.load(&self.dims[self.run.start], self.len()))];
        candidates.extend(self.free.iter().map(|&x| {
            let (adjacent, columns) = (adjacent(&self.symbolic_dims[x]), self.dims[x].len as usize);
            let row = if adjacent && self.len() >= NARROW_RUN { columns * LANES } else { columns };
            self.across(x, self.load(&self.dims[x], row), adjacent, self.transposing_load(x))
        }));
        candidates.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
        candidates
    }

    /// The walk for a run whose elements an inner tier writes to the feed. The feed can have any layout, so the walk
    /// follows the order in which that tier reads memory.
    pub fn fed(&self) -> Candidate {
        let contiguous = 1.0 / self.lanes();
        // Taking a further dimension would sweep the input once for each point of a near one, in short pieces.
        match self.roomiest_within(None, PREFETCHED_ROW_BYTES) {
            // Rows of a few elements are laid out across, too.
            Some(x)
                if self.dims[x].distance() < self.nearest(self.run.clone())
                    || (self.len() <= FEW_POINTS && self.dims[x].len as usize > FEW_POINTS) =>
            {
                self.across(x, contiguous, true, None)
            }
            _ => self.along(contiguous),
        }
    }

    /// The walk that copies elements into the feed. Its vectors lie along the feed's contiguous dimension, unless that
    /// is too short to fill a vector.
    pub fn pack(&self) -> Candidate {
        let is_short = |dim: usize| (self.dims[dim].len as usize) < FEW_POINTS;
        let longer = self.roomiest(self.contiguous_output).filter(|&dim| !is_short(dim));
        let x = longer.filter(|_| self.contiguous_output.is_none_or(is_short)).or(self.contiguous_output);
        let x = x.or_else(|| self.roomiest(None));
        Candidate {
            walk: Walk::Pack,
            x,
            cycles: x.map_or(GATHER_CYCLES, |x| self.load(&self.dims[x], self.dims[x].len as usize)) + self.store(x),
        }
    }

    pub fn known_len(&self) -> Option<usize> {
        self.symbolic_dims[self.run.clone()].iter().map(|dim| dim.len.known().map(|len| len as usize)).product()
    }

    fn len(&self) -> usize {
        self.dims[self.run.clone()].iter().map(|dim| dim.len as usize).product()
    }

    fn nearest(&self, dims: impl Iterator<Item = usize>) -> usize {
        dims.map(|dim| self.dims[dim].distance()).min().unwrap_or(usize::MAX)
    }

    /// The free dimension, other than `taken`, that best fills a loop: the nearest of the long ones, or the longest.
    pub fn roomiest(&self, taken: Option<usize>) -> Option<usize> {
        self.roomiest_within(taken, 2 * CACHE_LINE)
    }

    /// The same, where a dimension of a few points counts as long if those are at most `near_bytes` apart.
    fn roomiest_within(&self, taken: Option<usize>, near_bytes: usize) -> Option<usize> {
        let others = self.free.iter().copied().filter(|&dim| Some(dim) != taken);
        let is_near = |dim: &Dim| dim.distance().saturating_mul(self.traits.element.word_bytes) <= near_bytes;
        let enough = |dim: &Dim| if is_near(dim) && dim.len as usize >= FEW_POINTS { 16 } else { dim.len.min(16) };
        others.min_by_key(|&dim| (-enough(&self.dims[dim]), self.dims[dim].distance()))
    }

    /// Chooses [`Tier::y`](crate::Tier::y). If a result has few elements, filling the output's cache lines matters
    /// most.
    pub fn second(&self, walk: Walk, x: Option<usize>) -> Option<usize> {
        let fills_lines = |&dim: &usize| {
            let points = self.dims[dim].len.saturating_mul(x.map_or(1, |x| self.dims[x].len));
            Some(dim) != x && self.dims[dim].output != 0 && points as usize >= FEW_POINTS * LANES
        };
        self.contiguous_output.filter(fills_lines).filter(|_| walk == Walk::Direct).or_else(|| self.roomiest(x))
    }

    /// Cycles for each element to store results along `x`, beyond those of whole vectors.
    fn store(&self, x: Option<usize>) -> f64 {
        let Some(x) = x.filter(|_| x != self.contiguous_output) else { return 0.0 };
        let step = self.dims[x].output.unsigned_abs().saturating_mul(self.traits.state.word_bytes);
        (if step >= CACHE_LINE { scattered_line_cycles(step, self.dims[x].len) } else { 0.0 }) / self.len() as f64
    }

    fn lanes(&self) -> f64 {
        (self.vector_bytes / self.traits.lane_bytes) as f64
    }

    /// Cycles for each element to load rows of `row` elements along `dim`.
    fn load(&self, dim: &Dim, row: usize) -> f64 {
        let nearest = self.nearest(self.free.iter().copied().chain(self.run.clone()));
        let bytes = dim.distance().saturating_mul(self.traits.element.word_bytes);
        let wastes_lines = dim.distance() > nearest && bytes > CACHE_LINE && dim.input != 0;
        let penalty = if wastes_lines { scattered_line_cycles(bytes, dim.len) } else { 0.0 };
        let (step, lanes, is_word) = (dim.distance() as f64, self.lanes(), self.traits.element.word_bytes >= 4);
        let cycles = match dim.input {
            0 | 1 => 1.0 / lanes,
            // Whole vectors of a small step are loaded and shuffled together. Narrower elements take many shuffles.
            _ if is_word && SHUFFLED_ELEMENTS as f64 * step <= lanes && row as f64 >= 2.0 * lanes => 2.0 * step / lanes,
            _ => GATHER_CYCLES,
        };
        penalty + cycles
    }

    /// Cycles for the arithmetic on one element of a full vector, beyond what hides behind its load.
    fn arithmetic(&self) -> f64 {
        (self.traits.element_cost as f64 / OPERATIONS_PER_CYCLE - 1.0).max(0.0) / self.lanes()
    }

    /// The fraction of lanes that are in use when `len` elements are loaded as whole vectors.
    fn filled(&self, len: f64) -> f64 {
        len / ((len / self.lanes()).ceil() * self.lanes())
    }

    fn along(&self, load: f64) -> Candidate {
        let (len, passes) = (self.len() as f64, self.traits.passes as f64);
        // A kernel call covers rows along one dimension only. If that has just a few short rows, a longer dimension
        // spreads the cost of the call better.
        let nearest = self.roomiest(None);
        let points = |dim: Option<usize>| dim.map_or(1, |dim| self.dims[dim].len as usize);
        let is_brief = points(nearest) < LANES / 2 && points(nearest) * self.len() < BRIEF_CALL_ELEMENTS;
        let x = self.roomiest(nearest).filter(|&dim| is_brief && points(Some(dim)) >= LANES).or(nearest);
        let cycles = (load + ROW_CYCLES / len) * passes + self.arithmetic() / self.filled(len) + self.store(x);
        Candidate { walk: Walk::Along, x, cycles }
    }

    /// Cycles for each element, if a direct walk across `x` can load [several at once](has_adjacent_sources) and wastes no
    /// cache lines in that.
    fn transposing_load(&self, x: usize) -> Option<f64> {
        let reads_in_order = self.dims[x].distance() == self.nearest(self.free.iter().copied());
        let ([run, x], len) = ([self.run.start, x].map(|dim| &self.symbolic_dims[dim]), self.len());
        if !reads_in_order || !has_adjacent_sources(run, x.input, self.traits.element.words) {
            return None;
        }
        // AVX2 shuffles narrow elements only within a vector's halves. A search pays more for each row that it walks along.
        let is_long = len >= if self.traits.positional { DIRECT_RUN } else { DIRECT_RUN / 2 };
        if self.vector_bytes == 32 && self.traits.element.word_bytes < 4 && is_long {
            return Some(NARROW_TRANSPOSING_CYCLES);
        }
        if x.input == run.len && deinterleaves(len, self.lanes() as usize) {
            return Some((1 + deinterleaving_shuffles(len)) as f64 / self.lanes());
        }
        let loaded = len.next_multiple_of(ADJACENT_SOURCES) as f64 / len as f64;
        (len.min(self.lanes() as usize) >= ADJACENT_SOURCES).then_some(TRANSPOSING_CYCLES * loaded)
    }

    fn across(&self, x: usize, load: f64, adjacent: bool, transposing_load: Option<f64>) -> Candidate {
        let (len, columns) = (self.len(), self.dims[x].len as usize);
        let traits = self.traits;
        let few = self.known_len().is_some()
            && len <= DIRECT_RUN
            && len * (traits.element_cost + traits.element.words) <= DIRECT_OPERATIONS;
        // Unrolled, everything runs at the width of the state, and an exact reducer has no tree to gain from it.
        let keeps_width = !traits.exact || traits.working.word_bytes <= traits.lane_bytes;
        // The steps that track a position wait for each other, while a wide walk takes several vectors side by side.
        let is_serial = traits.positional && len > FEW_POINTS;
        let unrolling_pays = (keeps_width && !is_serial) || load > 1.0 / self.lanes();
        // If another dimension lies inside a step of the run, a narrow walk returns to the same cache lines for each of
        // its points.
        let inside =
            self.roomiest(Some(x)).map(|y| self.dims[y]).filter(|y| y.distance() < self.nearest(self.run.clone()));
        let rows_inside = inside.filter(|_| !adjacent).map_or(1, |y| y.len as usize);
        let is_narrow = if len >= 2 * NARROW_RUN {
            let sweeps_well = traits.exact && (traits.positional || self.vector_bytes >= SWEEPING_VECTOR_BYTES);
            let most = match adjacent && !self.reads_several_arrays {
                true if sweeps_well => NARROW_EXACT_ROW_BYTES,
                true => NARROW_ROW_BYTES,
                false => NARROW_SPACED_ROW_BYTES,
            };
            columns * rows_inside * traits.element.word_bytes <= most
        } else {
            // The wide walk of an exact reducer is one sweep, and not one for each lane.
            let limit = if traits.exact { self.vector_bytes } else { NARROW_SPACED_ROW_BYTES };
            len >= NARROW_RUN && adjacent && traits.passes == 1 && columns * traits.lane_bytes < limit
        };
        let walk = if few && unrolling_pays {
            Walk::Direct
        } else if is_narrow {
            Walk::Narrow
        } else {
            Walk::Wide
        };

        let load = transposing_load.filter(|_| walk == Walk::Direct).map_or(load, |cycles| cycles.min(load));
        let (len, columns, passes) = (len as f64, columns as f64, traits.passes as f64);
        let row = if walk == Walk::Narrow && adjacent { columns * LANES as f64 } else { columns };
        let vector = 1.0 / self.lanes() / self.filled(row);
        // Each lane's fold is stored, and loaded again to be joined.
        let lanes = if traits.exact && walk == Walk::Wide { 1.0 } else { len.min(LANES as f64) };
        let folds = if walk == Walk::Direct { 0.0 } else { 1.5 * vector * (lanes + 1.0) / len.min(BLOCK as f64) };
        let loads = (load.max(vector) + 1.0 / row + folds) * if walk == Walk::Direct { 1.0 } else { passes };
        let cycles = loads + self.arithmetic() / self.filled(row) + 4.0 / (len * columns) + self.store(Some(x));
        Candidate { walk, x: Some(x), cycles }
    }
}

/// Extra cycles for each of `len` elements that are `bytes` apart, and whose cache lines an outer loop comes back to.
fn scattered_line_cycles(bytes: usize, len: isize) -> f64 {
    let share_sets = bytes.is_multiple_of(ALIASING_ROW_BYTES)
        && len as usize > STREAMS * (L1_WAY_BYTES >> (bytes | L1_WAY_BYTES).trailing_zeros());
    if share_sets { ALIASING_LINE_CYCLES } else { SCATTERED_LINE_CYCLES }
}
