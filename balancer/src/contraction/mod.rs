//! Plans a *contraction*: a reduction whose operands are broadcast along different kept axes, as those of a matrix
//! product are. A tile of results in registers then shares each value that is loaded.
//!
//! The loops have the names that BLAS gives them. Results lie along `m` and `n`, and `k` is reduced. No operand of the
//! map moves along both `m` and `n`, so each belongs to one *side*.

mod cpu;
mod gpu;
pub mod tuning;

pub use cpu::{Method, MethodMemory, PANEL_PITCH, SQUARE, TilePlan, TileTasks, Vectors};
pub use gpu::{TileDevice, TileGrid, TileLaunch, TileLayout};
use tuning::{CONTRACTED_RUN, REUSE_WORTH_HAVING};

use crate::dims::{Loops, simplify};
use crate::{Dim, Form, Problem, Strides, SymbolicSize, Tuple};

/// The loops of a contraction. One that the problem lacks has a single iteration.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct ContractionLoops {
    /// The other kept loops, outermost first.
    pub batch: Vec<Dim<SymbolicSize>>,
    pub m: Dim<SymbolicSize>,
    pub n: Dim<SymbolicSize>,
    pub k: Dim<SymbolicSize>,
}

/// The lengths of the loops in one call. `batch` counts the points of all batch loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Lens {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// The loop along which each point of `m` has a window, outside which there is nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WindowLoop {
    /// Results outside the window need not be stored.
    N,
    /// Elements outside the window are left out, and the blocks start where the window does.
    K,
}

/// What planning needs to know of one side: the values that the step takes from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// The size of those values.
    pub values: Tuple,
    /// The size of an element of the side's largest operand.
    pub element_bytes: usize,
    /// Whether that operand's elements lie nearer along `k` than along the side's own loop.
    pub lies_along_k: bool,
    /// Whether they are adjacent in that direction.
    pub is_contiguous: bool,
    /// Whether the values come from that operand alone.
    pub is_one_operand: bool,
}

/// A contraction, as the planners of both kinds of target see it.
#[derive(Clone, Debug, PartialEq)]
pub struct ContractionProblem {
    /// Its loops.
    pub loops: ContractionLoops,
    /// The sides of `m` and of `n`.
    pub sides: [Side; 2],
    /// What a lane accumulates.
    pub fold: Tuple,
    /// An unfinished result.
    pub state: Tuple,
    /// The widest value in the innermost loop, in bytes.
    pub lane_bytes: usize,
    /// The operations in a step.
    pub step_cost: usize,
    /// Where there are windows, if anywhere.
    pub window: Option<WindowLoop>,
    /// As [`Problem::bounds`].
    pub bounds: Vec<usize>,
    /// As [`Problem::is_dynamic`].
    pub is_dynamic: bool,
}

impl ContractionLoops {
    /// `None` unless the problem reduces along one loop, and tiles would spare it loads.
    pub fn of(problem: &Problem) -> Option<Self> {
        let loops = Self::best(problem, |_, _| Some(false))?;
        let moves = |dim: &Dim<SymbolicSize>| problem.operands.mapped.iter().any(|strides| moves(dim, strides));
        (moves(&loops.m) && moves(&loops.n) && loops.lens(&problem.bounds).k >= CONTRACTED_RUN).then_some(loops)
    }

    /// For a problem with windows along `axis`, whose starts and ends lie in arrays with the strides `ends`. Also
    /// returns the loop that follows the windows, which is `None` if they lie along a kept axis that does not suit.
    ///
    /// # Panics
    /// If more than one axis is reduced.
    pub fn with_windows(problem: &Problem, axis: usize, ends: &Strides) -> (Self, Option<WindowLoop>) {
        let mut unit = vec![SymbolicSize::ZERO; problem.axes.len()];
        unit[axis] = SymbolicSize::ONE;
        let follows =
            |n: &Dim<SymbolicSize>| n.len == problem.axes[axis].len && n.step_through(&unit) == SymbolicSize::ONE;
        let loops = Self::best(problem, |_, n| (!moves(n, ends)).then(|| follows(n))).expect("one axis is reduced");
        let along =
            if problem.axes[axis].reduced { Some(WindowLoop::K) } else { follows(&loops.n).then_some(WindowLoop::N) };
        (loops, along)
    }

    /// The choice of `m` and `n` with the most reuse. `rank` rules a choice out with `None`, and among choices of equal
    /// reuse prefers those for which it gives true.
    fn best(problem: &Problem, rank: impl Fn(&Dim<SymbolicSize>, &Dim<SymbolicSize>) -> Option<bool>) -> Option<Self> {
        let (Loops { mut kept, runs }, mapped) = (simplify(problem), &problem.operands.mapped);
        let [run] = &runs[..] else { return None };
        let &[k] = &run[..] else { return None };
        let real_loops = kept.len();
        kept.extend([Dim::in_place(SymbolicSize::ONE); 2]);

        let reuse = |dim: &Dim<SymbolicSize>| match mapped.iter().all(|strides| moves(dim, strides)) {
            true => 1,
            false => (dim.len.at(&problem.bounds) as usize).min(REUSE_WORTH_HAVING),
        };
        let score = |&(m, n): &(usize, usize)| {
            let (m, n) = (&kept[m], &kept[n]);
            let is_separable = !mapped.iter().any(|strides| moves(m, strides) && moves(n, strides));
            let preferred = rank(m, n).filter(|_| is_separable)?;
            let [m_at, n_at] = [m, n].map(|dim| dim.at(&problem.bounds));
            // Vectors and threads lie along `n`, so it should be long, and its results near each other.
            let is_n_better = match m_at.len.min(n_at.len) as usize > tuning::FEW_ROWS {
                true => n_at.output.abs() <= m_at.output.abs(),
                false => n_at.len >= m_at.len,
            };
            Some((reuse(m) * reuse(n), preferred, is_n_better, m_at.len * n_at.len))
        };
        let pairs = (0..kept.len()).flat_map(|m| (0..kept.len()).map(move |n| (m, n))).filter(|(m, n)| m != n);
        let (m, n) = pairs.max_by_key(score)?;
        let batch = (0..real_loops).filter(|&other| other != m && other != n).map(|other| kept[other]).collect();
        Some(Self { batch, m: kept[m], n: kept[n], k })
    }

    /// The lengths in a call with `shape`.
    #[inline]
    pub fn lens(&self, shape: &[usize]) -> Lens {
        let len = |dim: &Dim<SymbolicSize>| dim.len.at(shape) as usize;
        Lens { batch: self.batch.iter().map(len).product(), m: len(&self.m), n: len(&self.n), k: len(&self.k) }
    }

    /// The batch loops, and then `m`, `n` and `k`.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Dim<SymbolicSize>> {
        self.batch.iter().chain([&self.m, &self.n, &self.k])
    }

    /// How far the first point lies from the lowest address of an operand with these strides, in elements.
    #[inline]
    pub fn origin(&self, strides: &[SymbolicSize], shape: &[usize]) -> isize {
        self.all().map(|dim| (1 - dim.len.at(shape)).min(0) * dim.step_through(strides).at(shape).min(0)).sum()
    }
}

impl Lens {
    fn describe(self) -> String {
        let Self { batch, m, n, k } = self;
        format!("contraction of {batch} x {m} x {n} results over {k} elements")
    }
}

fn moves(dim: &Dim<SymbolicSize>, strides: &Strides) -> bool {
    dim.step_through(strides) != SymbolicSize::ZERO
}

/// The length of the fewest equal pieces of at most `most` that cover `len`, as a multiple of `unit`.
fn even_piece(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most).max(1)).next_multiple_of(unit).max(unit)
}

/// The sentences and the forms of a plan that loads its operands in this way, and splits `k` into so many units.
fn reasons(loading: (&str, Form), units: usize) -> (Vec<String>, Vec<Form>) {
    let tiled = "The operands are broadcast along different axes, so a tile of results shares each load.";
    let split = ("Results are few, so the reduced axis is split into subtrees.", Form::SplitTiles);
    let (texts, forms): (Vec<&str>, Vec<Form>) = [loading].into_iter().chain((units > 1).then_some(split)).unzip();
    ([tiled].into_iter().chain(texts).map(str::to_owned).collect(), forms)
}
