//! The tiles, buffers and threads of a contraction on a CPU.
//!
//! A task has a *tile* of results. It packs the side of `m` a *panel* of rows at a time, and cuts `n` into *strips*. One
//! kernel call folds one block for a few rows of a panel and for a strip.

use super::tuning::*;
use super::{ContractionLoops, ContractionProblem, Lens, WindowLoop, even_piece, reasons};
use crate::memory::Ledger;
use crate::schedule::threads_worth_using;
use crate::tuning::WAKING_CYCLES;
use crate::{BLOCK, Columns, Form, LANES, Machine, PADDING, Workload};

/// The elements from one packed row of a block to the next. The padding keeps rows in different sets of the cache.
pub const PANEL_PITCH: usize = BLOCK + SQUARE;
/// The longest side of a square that is transposed in registers. Buffers have room for whole squares.
pub const SQUARE: usize = 16;

/// The loop that vectors lie along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// Their lanes are lanes of the order, and are folded after each block. This suits a side of `n` that lies along `k`.
    AlongK,
    /// Their lanes are results, and the lanes of the order take turns.
    AlongN,
}

/// One way to run a contraction. A plan has one for few rows, one for many, or both.
#[derive(Clone, Debug, PartialEq)]
pub struct Method {
    /// How vectors lie.
    pub vectors: Vectors,
    /// The lanes of a vector.
    pub lanes: usize,
    /// Whether the side of `n` is packed. The side of `m` always is.
    pub packs_n: bool,
    /// The most rows in one kernel call.
    pub register_rows: usize,
    /// The rows of a panel.
    pub panel: usize,
    /// The blocks that a panel is packed for at a time.
    pub panel_blocks: usize,
    /// The length of a strip.
    pub strip: usize,
    /// Where its buffers are.
    pub memory: MethodMemory,
    /// The longest `m` that it serves.
    longest_m: usize,
    /// The most results of a tile, along `m` and `n`.
    largest_tile: [usize; 2],
    /// The vector registers, and how many each result and each side's values take.
    registers: (usize, usize, [usize; 2]),
}

/// A method's buffers in each thread's scratch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MethodMemory {
    /// The packed values of the two sides.
    pub packed: [Columns; 2],
    /// A side's values before they are transposed into place.
    pub untransposed: Columns,
    /// What the kernel keeps to itself.
    pub pending: Columns,
    /// The folds of a panel and a strip, if they are not yet states.
    pub folds: Columns,
    /// The states of a tile, for each level of the tree of blocks.
    pub states: Columns,
    /// The elements from one packed lane of a strip to the next.
    pub lane_step: usize,
    /// The states from one level to the next. It is 0 if `k` is always one block, so that no state waits for another.
    pub level_step: usize,
}

/// The plan of a contraction for a CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct TilePlan {
    /// Its loops.
    pub loops: ContractionLoops,
    /// A call takes the first that serves its `m`.
    pub methods: Vec<Method>,
    /// The most threads that a call uses.
    pub threads: usize,
    /// The states of each task, if threads split `k`. It is shared, and the threads' own scratch follows it.
    pub partials: Columns,
    /// The states that `partials` has room for.
    partials_len: usize,
    /// Where the first thread's scratch starts, and the size of each thread's.
    pub thread_scratch: [usize; 2],
    /// For each point, and for each point of `n` and `k`.
    cycles: [f64; 2],
}

/// A plan fitted to one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileTasks {
    /// A position in [`TilePlan::methods`].
    pub method: usize,
    /// The lengths of the loops.
    pub lens: Lens,
    /// The results of a tile along `m` and `n`: whole panels and strips.
    pub tile: [usize; 2],
    /// The subtrees that `k` is split into. A task is one of them, for one tile.
    pub units: usize,
    /// The elements of each subtree.
    pub unit: usize,
    /// The threads that take tasks.
    pub threads: usize,
    /// Whether there is enough work to wake sleeping threads for.
    pub worth_waking: bool,
}

impl Method {
    /// How many vectors along `n`, or with vectors along `k` how many points of `n`, fit in registers beside `rows` rows.
    pub fn register_columns(&self, rows: usize) -> usize {
        let (registers, fold, [m_words, n_words]) = self.registers;
        let fitting = (registers.saturating_sub(m_words) / (rows * fold + n_words)).max(1);
        match self.vectors {
            Vectors::AlongK => 1 << fitting.min(4).min(self.lanes).ilog2(),
            Vectors::AlongN if self.packs_n => self.strip / self.lanes,
            Vectors::AlongN => 1 << fitting.min(8).ilog2(),
        }
    }

    /// The rows in each kernel call for a panel of `rows`. The last call may have fewer.
    #[inline]
    pub fn rows_in_a_call(&self, rows: usize) -> usize {
        even_piece(rows, self.register_rows, 1)
    }

    /// Every number of rows that a call has, if `m` has this length and is cut only into whole panels.
    pub fn row_counts(&self, m: usize) -> Vec<usize> {
        let panels = [m.min(self.panel), m % self.panel].into_iter().filter(|&rows| rows > 0);
        let calls = panels.flat_map(|rows| [self.rows_in_a_call(rows), rows % self.rows_in_a_call(rows)]);
        calls.filter(|&rows| rows > 0).collect()
    }

    /// The states of a panel and a strip, which lie together.
    #[inline]
    pub fn region_len(&self) -> usize {
        self.panel * self.strip
    }

    fn for_few_rows(problem: &ContractionProblem, machine: Machine, registers: usize) -> Option<Self> {
        let (Lens { m, n, k, .. }, [m_side, n_side]) = (problem.loops.lens(&problem.bounds), problem.sides);
        let is_along_k = n_side.lies_along_k && problem.window != Some(WindowLoop::K);
        let is_in_place = n_side.is_contiguous && n_side.is_one_operand;
        if !is_along_k && (n_side.lies_along_k || !is_in_place) {
            return None;
        }
        let mut method = Self::with_many_rows(problem, machine, registers);
        method.longest_m = if is_along_k && k < FOLDED_RUN { REGISTER_ROWS } else { FEW_ROWS };
        method.panel = m.min(method.longest_m);
        method.packs_n = !is_in_place;
        // Two columns at least, so that each packed value serves twice.
        let (registers, fold, [m_words, n_words]) = method.registers;
        method.register_rows = (registers.saturating_sub(m_words + 2 * n_words) / (2 * fold)).clamp(1, REGISTER_ROWS);
        let longest_strip = if is_along_k {
            (method.vectors, method.lanes) = (Vectors::AlongK, method.lanes.min(LANES));
            let fitting = PACKED_M_BYTES / (method.panel * PANEL_PITCH * m_side.values.bytes().max(1));
            method.panel_blocks = fitting.clamp(1, k.div_ceil(BLOCK));
            STRIP_BYTES / (k.min(BLOCK) * n_side.values.bytes().max(1))
        } else {
            STRIP_FOLD_BYTES / (method.panel.min(method.register_rows) * problem.fold.bytes())
        };
        method.strip =
            (1 << longest_strip.clamp(method.lanes, FEW_ROWS_TILE).ilog2()).min(n.next_multiple_of(method.lanes));
        method.largest_tile = [method.panel, method.strip * (FEW_ROWS_TILE / method.strip)];
        Some(method)
    }

    fn with_many_rows(problem: &ContractionProblem, machine: Machine, registers: usize) -> Self {
        let (Lens { m, n, k, .. }, words) =
            (problem.loops.lens(&problem.bounds), problem.sides.map(|side| side.values.words));
        // A step of several operations needs registers of its own.
        let (registers, fold) = (registers.saturating_sub(problem.step_cost / 2), problem.fold.words);
        let lanes = machine.vector_bytes / problem.lane_bytes;
        let rows_beside = |vectors: usize| registers.saturating_sub(words[0] + vectors * words[1]) / (vectors * fold);
        let fits = |&vectors: &usize| rows_beside(vectors) >= vectors + vectors / 2 && vectors <= n.div_ceil(lanes);
        let vectors = [4, 2].into_iter().find(fits).unwrap_or(1);
        let (strip, register_rows) = (vectors * lanes, rows_beside(vectors).clamp(1, REGISTER_ROWS));

        let panel = m.min(PANEL_ROWS);
        let strips =
            PACKED_N_BYTES / (strip * k.min(BLOCK).next_multiple_of(LANES) * problem.sides[1].values.bytes().max(1));
        let tile_n = strips.clamp(1, n.div_ceil(strip)) * strip;
        let panels =
            if k > BLOCK { TILE_STATE_BYTES / (levels(k) * panel * tile_n * problem.state.bytes()) } else { m };
        Self {
            vectors: Vectors::AlongN,
            lanes,
            packs_n: true,
            register_rows,
            panel,
            panel_blocks: 1,
            strip,
            memory: MethodMemory::default(),
            longest_m: usize::MAX,
            largest_tile: [panels.clamp(1, m.div_ceil(panel)) * panel, tile_n],
            registers: (registers, fold, words),
        }
    }

    /// Books the buffers, and returns their bytes.
    fn book(&mut self, problem: &ContractionProblem) -> usize {
        let (mut ledger, k) = (Ledger::default(), problem.loops.lens(&problem.bounds).k);
        let [m_values, n_values] = problem.sides.map(|side| side.values);
        let [panel, strip] = [self.panel, self.strip].map(|len| len.next_multiple_of(SQUARE));
        let lane_step = k.min(BLOCK).div_ceil(LANES) * self.strip + SQUARE;
        let (packed_n, pending) = match self.vectors {
            Vectors::AlongK => (strip * PANEL_PITCH, self.register_rows * self.lanes * LANES),
            Vectors::AlongN => (
                self.largest_tile[1] / self.strip * LANES * lane_step,
                (LANES.ilog2() as usize + 1) * self.register_rows * self.strip,
            ),
        };
        let longest_side = if self.packs_n { panel.max(strip) } else { panel };
        let level_step = if k > BLOCK { self.largest_tile[0] * self.largest_tile[1] } else { 0 };
        self.memory = MethodMemory {
            packed: [
                ledger.book(m_values, self.panel_blocks * panel * PANEL_PITCH),
                ledger.book(n_values, if self.packs_n { packed_n } else { 0 }),
            ],
            untransposed: ledger.book(m_values.covering(n_values), longest_side * PANEL_PITCH),
            pending: ledger.book(problem.fold, pending),
            folds: ledger.book(problem.fold, self.region_len()),
            states: ledger.book(problem.state, (levels(k) * level_step).max(self.region_len())),
            lane_step,
            level_step,
        };
        ledger.bytes
    }
}

/// The most states that wait at once while `k` elements are reduced, the newest included.
fn levels(k: usize) -> usize {
    k.div_ceil(BLOCK).ilog2() as usize + 1
}

impl TilePlan {
    /// Plans for a target with this many vector `registers`.
    pub fn new(problem: &ContractionProblem, machine: Machine, registers: usize) -> Self {
        let lens = problem.loops.lens(&problem.bounds);
        let few = Method::for_few_rows(problem, machine, registers);
        let few = few.filter(|few| lens.m <= few.longest_m || problem.loops.m.len.known().is_none());
        let needs_many = few.as_ref().is_none_or(|few| lens.m > few.longest_m);
        let many = needs_many.then(|| Method::with_many_rows(problem, machine, registers));
        let mut methods: Vec<Method> = few.into_iter().chain(many).collect();
        let thread_bytes = methods.iter_mut().map(|method| method.book(problem)).fold(0, usize::max);

        let for_each_point = (problem.step_cost.max(1) * problem.lane_bytes) as f64 / (2 * machine.vector_bytes) as f64;
        let may_split = lens.k > BLOCK && problem.window.is_none() && machine.threads > 1;
        let smallest = |method: &Method| method.smallest_tile().iter().product::<usize>();
        let tasks = 2 * TILES_PER_THREAD * machine.threads;
        let mut plan = Self {
            loops: problem.loops.clone(),
            threads: machine.threads,
            partials: Columns::default(),
            partials_len: if may_split { tasks * methods.iter().map(smallest).fold(0, usize::max) } else { 0 },
            thread_scratch: [0, thread_bytes],
            cycles: [for_each_point, problem.sides[1].element_bytes as f64 / 32.0],
            methods,
        };
        if !problem.is_dynamic {
            let tasks = plan.tasks(&problem.bounds);
            plan.threads = tasks.threads;
            plan.partials_len *= usize::from(tasks.units > 1);
        }
        let mut ledger = Ledger::default();
        plan.partials = ledger.book(problem.state, plan.partials_len + PADDING);
        plan.thread_scratch[0] = ledger.bytes;
        plan
    }

    /// From an aligned address.
    pub fn scratch_bytes(&self) -> usize {
        self.thread_scratch[0] + self.threads * self.thread_scratch[1]
    }

    /// The tasks of a call whose `shape` is within the bounds and has no zero.
    pub fn tasks(&self, shape: &[usize]) -> TileTasks {
        let lens @ Lens { batch, m, n, k } = self.loops.lens(shape);
        let position = self.methods.iter().position(|method| m <= method.longest_m).expect("the last serves any");
        let method = &self.methods[position];
        let cycles = batch as f64 * n as f64 * k as f64 * (m as f64 * self.cycles[0] + self.cycles[1]);
        let threads = threads_worth_using(cycles, self.threads);

        let (sides, units, smallest) = ([m, n], [method.panel, method.strip], method.smallest_tile());
        let mut tile = [0, 1].map(|side| even_piece(sides[side], method.largest_tile[side], units[side]));
        let count = |tile: [usize; 2]| batch * m.div_ceil(tile[0]) * n.div_ceil(tile[1]);
        while threads > 1 && count(tile) < TILES_PER_THREAD * threads {
            let Some(side) =
                [0, 1].into_iter().filter(|&side| tile[side] > smallest[side]).max_by_key(|&side| tile[side])
            else {
                break;
            };
            tile[side] = tile[side].div_ceil(2).next_multiple_of(units[side]);
        }

        let (jobs, blocks) = (count(tile), k.div_ceil(BLOCK));
        let most_units = (self.partials_len / (jobs * tile[0] * tile[1])).min(TILES_PER_THREAD * threads).max(1);
        let unit = BLOCK * blocks.div_ceil(most_units).next_power_of_two();
        let workload =
            Workload { threads, jobs, job_size: 1, reduction: blocks, scratch_limit: usize::MAX, may_share: true };
        let is_split = jobs < TILES_PER_THREAD * threads && workload.balance().threads_per_group > 1;
        let unit = if is_split { unit } else { k };
        let units = k.div_ceil(unit);
        let threads = threads.min(jobs * units);
        TileTasks { method: position, lens, tile, units, unit, threads, worth_waking: cycles >= WAKING_CYCLES }
    }

    /// One line, for a log.
    pub fn summary(&self, shape: &[usize]) -> String {
        let TileTasks { method, threads, .. } = self.tasks(shape);
        format!("tiles with vectors along {} on {threads} thread(s)", self.methods[method].vectors.name())
    }

    /// The plan of a call with `shape`, in words.
    pub fn describe(&self, shape: &[usize]) -> String {
        let tasks @ TileTasks { lens, tile: [m, n], units, unit, threads, .. } = self.tasks(shape);
        let method @ Method { vectors, panel, strip, .. } = &self.methods[tasks.method];
        let rows = method.rows_in_a_call(*panel.min(&lens.m));
        format!(
            "{}\n  {} tile(s) of {m} x {n}, each in {units} unit(s) of {unit} elements, on {threads} thread(s)\n  \
             panels of {panel} rows, strips of {strip} columns\n  \
             {rows} x {} vectors in registers, along {}\nscratch: {} bytes",
            lens.describe(),
            tasks.tiles(),
            method.register_columns(rows),
            vectors.name(),
            self.scratch_bytes(),
        )
    }

    /// Why the plan is as it is, and the forms that it takes.
    pub fn reasons(&self, shape: &[usize]) -> (Vec<String>, Vec<Form>) {
        let tasks = self.tasks(shape);
        let method = &self.methods[tasks.method];
        let loading = match (method.vectors, method.packs_n) {
            (Vectors::AlongK, _) => {
                ("Rows are few, and the other side lies along the reduced axis, as vectors do.", Form::TilesAlongK)
            }
            (Vectors::AlongN, false) => ("Rows are few, so the other side is read where it lies.", Form::TilesAlongN),
            (Vectors::AlongN, true) => {
                ("Both sides are packed, in the order in which the lanes need them.", Form::PackedTiles)
            }
        };
        reasons(loading, tasks.units)
    }
}

impl Method {
    /// Tiles are not cut further than this for the sake of threads.
    fn smallest_tile(&self) -> [usize; 2] {
        let units = [self.panel, self.strip];
        [0, 1].map(|side| LEAST_SHARED_SIDE.next_multiple_of(units[side]).min(self.largest_tile[side]))
    }
}

impl Vectors {
    fn name(self) -> &'static str {
        if self == Self::AlongK { "k" } else { "n" }
    }
}

impl TileTasks {
    /// The tiles of the whole batch.
    #[inline]
    pub fn tiles(&self) -> usize {
        self.lens.batch * self.lens.m.div_ceil(self.tile[0]) * self.lens.n.div_ceil(self.tile[1])
    }

    /// A tile's place in the batch, and its points along `m` and `n`.
    #[inline]
    pub fn tile(&self, number: usize) -> (usize, [std::ops::Range<usize>; 2]) {
        let (Lens { m, n, .. }, [rows, columns]) = (self.lens, self.tile);
        let (rest, column) = (number / n.div_ceil(columns), number % n.div_ceil(columns) * columns);
        let (batch, row) = (rest / m.div_ceil(rows), rest % m.div_ceil(rows) * rows);
        (batch, [row..m.min(row + rows), column..n.min(column + columns)])
    }
}
