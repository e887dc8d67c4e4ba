//! The threads, tiles and launches of a contraction on a GPU.

use super::tuning::*;
use super::{ContractionProblem, Lens, Side, WindowLoop, even_piece, moves, reasons};
use crate::grid::SCRATCH_ALIGNMENT;
use crate::grid::tuning::VECTOR_BYTES;
use crate::{BLOCK, Columns, Form, LANES, Strides, SymbolicSize, Tuple};

/// What a plan may rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileDevice {
    /// The approximate number of multiprocessors.
    pub processors: usize,
    /// The 32-bit words of workgroup memory.
    pub shared_words: usize,
}

/// Which thread of a workgroup does what. All numbers are powers of two.
///
/// The threads that share the same results form a *team*. Each member takes some lanes of a block, one after another,
/// and after each block the team joins those through workgroup memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileLayout {
    /// The results of a thread, along `m` and `n`.
    pub results: [usize; 2],
    /// The teams of a workgroup, along `m` and `n`.
    pub teams: [usize; 2],
    /// The members of a team that share one block.
    pub members: usize,
    /// The blocks that a team takes side by side, each with members of its own.
    pub blocks: usize,
    /// The adjacent lanes that a thread takes at once.
    pub vector: usize,
    /// The steps of each lane that are loaded together. They make a *stage*.
    pub steps: usize,
    /// The most stages in a lane.
    pub stages: usize,
    /// Whether the workgroup loads each stage into workgroup memory. If not, each thread loads what it needs.
    pub is_staged: bool,
    /// Whether the members of a team have adjacent thread numbers. If not, the teams do.
    pub are_members_adjacent: bool,
    /// The results of each thread that its team joins in one round.
    pub exchanged: usize,
    /// The levels of the tree of lanes, and of the tree of blocks, that wait in registers. Higher ones wait in scratch.
    pub held_levels: [usize; 2],
    /// Whether the tree of blocks has such higher levels.
    pub stores_blocks: bool,
}

/// The plan of a contraction for a GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct TileGrid {
    /// How the threads lie.
    pub layout: TileLayout,
    /// The longest `m` that it serves.
    pub longest_m: usize,
    /// Whether workgroups may split `k`, and store states for a second launch to merge.
    pub may_split: bool,
    /// Where those states are.
    pub partials: Columns,
    /// Where the folds and states wait that registers do not hold, and their bytes.
    pub stack: Columns,
    /// The 32-bit words of that stack for each thread.
    pub stack_words: usize,
    /// The scratch that any call needs.
    pub scratch_bytes: usize,
    most_workgroups: usize,
    /// There are fewer tiles than this if `k` is split.
    wanted_jobs: usize,
}

/// The numbers of one call. A *job* is one tile for one subtree of `k`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileLaunch {
    /// The tiles along `m` that come before the next along `n`.
    pub rows_together: usize,
    /// The subtrees of `k`.
    pub units: usize,
    /// The elements of each.
    pub unit: usize,
    /// The number of jobs. Those past the end of `m` are idle.
    pub jobs: usize,
    /// Each takes every so-manyth job.
    pub workgroups: usize,
}

/// The 32-bit words that a tuple takes.
fn words(tuple: Tuple) -> usize {
    tuple.words * tuple.word_bytes.div_ceil(4)
}

fn power_of_two_within(value: usize, most: usize) -> usize {
    1 << value.clamp(1, most).ilog2()
}

impl TileLayout {
    /// The threads in a workgroup.
    pub fn threads(&self) -> usize {
        self.teams[0] * self.teams[1] * self.members * self.blocks
    }

    /// The results of a workgroup, along `m` and `n`.
    pub fn tile(&self) -> [usize; 2] {
        [0, 1].map(|side| self.results[side] * self.teams[side])
    }

    /// The lanes, or groups of adjacent lanes, that a thread takes one after another.
    pub fn turns(&self) -> usize {
        LANES / (self.members * self.vector)
    }

    /// The turns that follow each other without a loop. Their folds are then joined without being moved.
    pub fn unrolled_turns(&self) -> usize {
        let in_a_turn = self.steps * self.stages * self.results[0] * self.results[1];
        power_of_two_within(UNROLLED[1] / in_a_turn, UNROLLED[0]).min(1 << self.held_levels[0])
    }

    /// The adjacent results of a thread, along `m` and `n`. Its others lie beyond those of all other teams.
    pub fn adjacent(&self) -> [usize; 2] {
        self.results.map(|results| if self.is_staged { results.min(VECTOR_BYTES / 4) } else { results })
    }

    /// The results that a thread merges the blocks of, and finishes.
    pub fn finished(&self) -> usize {
        let (results, team) = (self.results[0] * self.results[1], self.members * self.blocks);
        if team == 1 { results } else { results / self.exchanged * self.exchanged.div_ceil(team) }
    }

    /// The words of workgroup memory from one member's folds to the next's, and from one value of all threads to the
    /// next. The padding spreads both the stores and the loads over the banks.
    pub fn exchange_pitches(&self) -> [usize; 2] {
        let (teams, team) = (self.teams[0] * self.teams[1], self.members * self.blocks);
        let beside = if self.are_members_adjacent { (LANES / team).max(1) } else { teams.min(LANES) };
        let member = if (teams / beside) % 2 == 0 && beside < LANES { teams + beside } else { teams };
        let skew = LANES / self.adjacent()[1].min(self.exchanged) % LANES;
        [member, (team * member).next_multiple_of(LANES) + skew]
    }

    /// For few rows: each element of the side of `n` is loaded by one thread, straight into its registers.
    fn unstaged(problem: &ContractionProblem, lens: Lens, device: TileDevice) -> Self {
        let (side, fold) = (problem.sides[1], words(problem.fold));
        let rows = lens.m.next_power_of_two().min(UNSTAGED_ROWS);
        let room = (UNSTAGED_FOLD_WORDS / (rows * fold)).max(1);
        let widest = VECTOR_BYTES / side.element_bytes;
        let (vector, columns, teams) = if side.lies_along_k {
            let columns = power_of_two_within(rows.clamp(2, 4), room);
            let vector = power_of_two_within(room / columns, widest.min(8));
            (vector, columns, vector)
        } else {
            (1, power_of_two_within(room, widest.min(8)), 8)
        };
        let members = LANES / vector;
        let mut layout = Self {
            results: [rows, columns],
            teams: [1, teams],
            members,
            blocks: 1,
            vector,
            steps: UNSTAGED_STEPS.min(steps_worth_loading(lens)),
            stages: 1,
            is_staged: false,
            are_members_adjacent: side.lies_along_k,
            exchanged: 1,
            held_levels: [0; 2],
            stores_blocks: false,
        };
        // A workgroup grows along `k` if more teams would leave multiprocessors idle.
        while layout.threads() < THREADS[1] {
            let tiles = lens.batch * lens.n.div_ceil(2 * layout.tile()[1]);
            let is_long = 2 * layout.blocks * BLOCK <= lens.k;
            if is_long && tiles < UNSTAGED_TILES * device.processors {
                layout.blocks *= 2
            } else {
                layout.teams[1] *= 2
            }
        }
        layout
    }

    /// For many rows, with teams of `members` that accumulate about `fold_words` each.
    fn staged(problem: &ContractionProblem, lens: Lens, device: TileDevice, members: usize, fold_words: usize) -> Self {
        let room = power_of_two_within(fold_words / words(problem.fold), fold_words);
        let room = power_of_two_within(room / problem.step_cost.div_ceil(4).max(1), room).max(4);
        let results = [1 << room.ilog2().div_ceil(2), 1 << (room.ilog2() / 2)];
        let mut teams = [1, 1];
        while teams[0] * teams[1] * members < THREADS[0] {
            let [rows, columns] = [0, 1].map(|side| results[side] * teams[side]);
            let grows_m = if rows >= lens.m || columns >= lens.n { rows < lens.m } else { rows < columns };
            teams[usize::from(!grows_m)] *= 2;
        }
        let mut layout = Self {
            results,
            teams,
            members,
            blocks: 1,
            vector: 1,
            steps: 1,
            stages: 1,
            is_staged: true,
            are_members_adjacent: false,
            exchanged: 1,
            held_levels: [0; 2],
            stores_blocks: false,
        };
        let room = (STAGED_WORDS * layout.threads()).min(device.shared_words / 2);
        layout.steps = power_of_two_within(room / layout.stage_words(problem), steps_worth_loading(lens));
        layout
    }

    /// The words of workgroup memory that a stage takes.
    fn stage_words(&self, problem: &ContractionProblem) -> usize {
        let of_a_point: usize = self.tile().iter().zip(problem.sides).map(|(len, side)| len * words(side.values)).sum();
        of_a_point.max(1) * self.members * self.steps
    }

    /// The modelled time of a staged layout, in steps of one multiprocessor.
    fn time(&self, problem: &ContractionProblem, lens: Lens, device: TileDevice) -> f64 {
        let [rows, columns] = self.tile();
        let tiles = lens.batch * lens.m.div_ceil(rows) * lens.n.div_ceil(columns);
        let units = if may_split(problem) { (device.processors / tiles).clamp(1, lens.k.div_ceil(BLOCK)) } else { 1 };
        let load = |side: usize| {
            STAGING_STEPS + usize::from(problem.sides[side].lies_along_k) * SCATTERED_STEPS / self.members
        };
        let results = self.results[0] * self.results[1];
        let held = (HELD_FOLD_WORDS / (results * words(problem.fold))).min(LANES);
        let of_stack = if self.turns() >> held > 1 { STACK_STEPS / (1u64 << held) as f64 } else { 0.0 };
        let for_each_step =
            1.0 + of_stack + FETCHING_STEPS * (self.results[0] + self.results[1]) as f64 / results as f64;
        let for_each_element = (rows * columns) as f64 * for_each_step + (rows * load(0) + columns * load(1)) as f64;
        // Each stage waits for memory at least, however few steps it has. Starting and finishing take about two steps.
        let unit = lens.k.div_ceil(units);
        let elements = unit.next_multiple_of(LANES * self.steps) + 2 * LANES;
        let exchanged = if self.members > 1 { unit.div_ceil(BLOCK) * self.members * rows * columns } else { 0 };
        (tiles * units).div_ceil(device.processors) as f64
            * (for_each_element * elements as f64 + (EXCHANGE_STEPS * exchanged) as f64)
    }

    /// The quickest staged layout, with its modelled time. `None` if none fits workgroup memory.
    fn quickest(problem: &ContractionProblem, lens: Lens, device: TileDevice) -> Option<(Self, f64)> {
        let layouts = (0..=LANES.ilog2())
            .flat_map(|power| THREAD_FOLD_WORDS.map(|words| Self::staged(problem, lens, device, 1 << power, words)));
        let fitting = layouts.filter(|layout| 2 * layout.stage_words(problem) <= device.shared_words);
        fitting.map(|layout| (layout, layout.time(problem, lens, device))).min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// A stage has no more steps than a lane does, but runs that differ a little should share a kernel.
fn steps_worth_loading(lens: Lens) -> usize {
    [2, 4].into_iter().find(|steps| lens.k <= steps * LANES).unwrap_or(BLOCK / LANES)
}

/// A tile outside all windows would store no states for the second launch to finish.
fn may_split(problem: &ContractionProblem) -> bool {
    problem.window != Some(WindowLoop::N)
}

impl ContractionProblem {
    /// Has a GPU pack those sides for which that pays: a launch of its own stores the side's values along its loop, in
    /// scratch. `operands` has the strides of each side's operands. Returns those of each new array, and its length.
    pub fn pack_sides(&mut self, operands: [Vec<&Strides>; 2], device: TileDevice) -> [Option<(Strides, usize)>; 2] {
        let lens = self.loops.lens(&self.bounds);
        if self.is_dynamic || self.window == Some(WindowLoop::K) || lens.m <= UNSTAGED_ROWS {
            return [None, None];
        }
        let layouts = [0, 1].map(|side| {
            let Side { lies_along_k, values, .. } = self.sides[side];
            let may_pack = lies_along_k && (values.words, values.word_bytes) == (1, 4);
            may_pack.then(|| self.packed_layout(side, &operands[side])).filter(|(_, len)| 4 * len <= PACKED_SIDE_BYTES)
        });
        let (mut packed, mut packing_time) = (self.clone(), 0.0);
        for (side, (_, len)) in
            packed.sides.iter_mut().zip(&layouts).filter_map(|(side, layout)| Some((side, layout.as_ref()?)))
        {
            *side = Side { element_bytes: 4, lies_along_k: false, is_contiguous: true, is_one_operand: true, ..*side };
            packing_time += (PACKING_STEPS * *len as f64 + LAUNCH_STEPS) / device.processors as f64;
        }
        let time = |problem| TileLayout::quickest(problem, lens, device).map_or(f64::INFINITY, |(_, time)| time);
        if time(&packed) + packing_time >= time(self) {
            return [None, None];
        }
        *self = packed;
        layouts
    }

    /// The array repeats along the batch loops along which all `operands` do.
    fn packed_layout(&self, side: usize, operands: &[&Strides]) -> (Strides, usize) {
        let (loops, mut strides, mut len) = (&self.loops, vec![SymbolicSize::ZERO; self.bounds.len()], 1usize);
        let batch = loops.batch.iter().rev().filter(|dim| operands.iter().any(|strides| moves(dim, strides)));
        for dim in [[&loops.m, &loops.n][side], &loops.k].into_iter().chain(batch) {
            dim.set_step(&mut strides, SymbolicSize::constant(len as isize));
            len = (len * dim.len.at(&self.bounds) as usize).next_multiple_of(LANES);
        }
        (strides, len)
    }
}

impl TileGrid {
    /// The plans that the calls of a problem need. A call takes the first that serves its `m`.
    pub fn all(problem: &ContractionProblem, device: TileDevice) -> Vec<Self> {
        let lens = problem.loops.lens(&problem.bounds);
        let few = (lens.m <= UNSTAGED_ROWS || problem.loops.m.len.known().is_none()).then(|| {
            let lens = Lens { m: lens.m.min(UNSTAGED_ROWS), ..lens };
            Self::new(problem, lens, device, TileLayout::unstaged(problem, lens, device))
        });
        let many = (lens.m > UNSTAGED_ROWS).then(|| {
            let quickest = TileLayout::quickest(problem, lens, device);
            Self::new(
                problem,
                lens,
                device,
                quickest.map_or_else(|| TileLayout::unstaged(problem, lens, device), |(layout, _)| layout),
            )
        });
        few.into_iter().chain(many).collect()
    }

    fn new(problem: &ContractionProblem, lens: Lens, device: TileDevice, mut layout: TileLayout) -> Self {
        layout.stages = steps_worth_loading(lens) / layout.steps;
        let (results, [fold, state]) =
            (layout.results[0] * layout.results[1], [problem.fold, problem.state].map(words));
        // A staged kernel exchanges through the half of its memory that it has just used up.
        let room = device.shared_words / if layout.is_staged { 2 } else { 1 };
        let fits = |&exchanged: &usize| {
            let pitch = TileLayout { exchanged, ..layout }.exchange_pitches()[1];
            exchanged * layout.vector * fold * pitch <= room
        };
        layout.exchanged = (0..=results.ilog2()).rev().map(|power| 1 << power).find(fits).unwrap_or(1);

        let [rows, columns] = layout.tile();
        let wanted_jobs = device.processors * if layout.is_staged { 1 } else { 2 };
        let mut grid = Self {
            layout,
            longest_m: lens.m,
            may_split: may_split(problem) && lens.k > layout.blocks * BLOCK,
            partials: Columns::default(),
            stack: Columns::default(),
            stack_words: 0,
            scratch_bytes: 0,
            most_workgroups: i32::MAX as usize,
            wanted_jobs,
        };
        let at_bounds = grid.launch(lens);
        grid.may_split &= problem.is_dynamic || at_bounds.units > 1;

        // Rounding the levels up lets a growing `k` keep its kernel.
        let longest_unit = if problem.is_dynamic { lens.k } else { at_bounds.unit.min(lens.k) };
        let block_levels = longest_unit.div_ceil(layout.blocks * BLOCK).next_power_of_two().ilog2() as usize;
        let [lane_level, block_level] = [results * layout.vector * fold, layout.finished() * state];
        let levels = [layout.turns().ilog2() as usize, block_levels];
        // A staged kernel has no registers to spare.
        let held_blocks =
            if block_levels == 0 || layout.is_staged { 0 } else { (HELD_STATE_WORDS / block_level).min(4) };
        let held = [levels[0].min(HELD_FOLD_WORDS / lane_level), held_blocks];
        (grid.layout.held_levels, grid.layout.stores_blocks) = (held, block_levels > held_blocks);
        grid.stack_words = (levels[0] - held[0]) * lane_level.next_multiple_of(4)
            + levels[1].saturating_sub(held[1]) * block_level.next_multiple_of(4);

        let workgroup_bytes = 4 * grid.stack_words * layout.threads();
        if let Some(fitting) = STACK_BYTES.checked_div(workgroup_bytes * device.processors) {
            grid.most_workgroups = fitting.max(1) * device.processors;
        }
        let (partials, jobs) = match (grid.may_split, problem.is_dynamic) {
            (false, false) => (0, at_bounds.jobs),
            (false, true) => (0, 2 * at_bounds.jobs),
            (true, false) => (at_bounds.units * lens.batch * lens.m * lens.n, at_bounds.jobs),
            (true, true) => (wanted_jobs * rows * columns, 2 * at_bounds.jobs.max(wanted_jobs)),
        };
        grid.partials.pitch = (partials * problem.state.word_bytes).next_multiple_of(SCRATCH_ALIGNMENT);
        grid.stack = Columns {
            offset: problem.state.words * grid.partials.pitch,
            pitch: jobs.min(grid.most_workgroups) * workgroup_bytes,
        };
        grid.scratch_bytes = grid.stack.offset + grid.stack.pitch;
        grid
    }

    /// The numbers of a call with these lengths.
    pub fn launch(&self, lens: Lens) -> TileLaunch {
        let [rows, columns] = self.layout.tile();
        let [along_m, along_n] = [lens.m.div_ceil(rows), lens.n.div_ceil(columns)];
        let (tiles, chunk) = (lens.batch * along_m * along_n, self.layout.blocks * BLOCK);
        let most_units = if self.may_split { (self.wanted_jobs / tiles.max(1)).clamp(1, MOST_UNITS) } else { 1 };
        let unit = chunk * lens.k.div_ceil(chunk).div_ceil(most_units).next_power_of_two();
        let (units, rows_together) = (lens.k.div_ceil(unit).max(1), even_piece(along_m, TILE_ROWS_TOGETHER, 1));
        let jobs = lens.batch * along_m.next_multiple_of(rows_together) * along_n * units;
        TileLaunch { rows_together, units, unit, jobs, workgroups: jobs.min(self.most_workgroups) }
    }

    /// The plan of a call with these lengths, in words.
    pub fn describe(&self, lens: Lens) -> String {
        let (layout @ TileLayout { results: [m, n], members, blocks, vector, steps, .. }, [rows, columns]) =
            (self.layout, self.layout.tile());
        let TileLaunch { units, unit, workgroups, .. } = self.launch(lens);
        format!(
            "{}\n  {workgroups} workgroup(s) of {} threads, on tiles of {rows} x {columns}, each in {units} unit(s) of {unit} elements\n  \
             a thread has {m} x {n} results and {vector} lane(s) at a time, and loads {steps} step(s) together\n  \
             a team has {members} member(s) on each of {blocks} block(s)\nscratch: {} bytes",
            lens.describe(),
            layout.threads(),
            self.scratch_bytes,
        )
    }

    /// Why the plan is as it is, and the forms that it takes.
    pub fn reasons(&self, lens: Lens) -> (Vec<String>, Vec<Form>) {
        let loading = match self.layout.is_staged {
            true => ("Threads share both sides in workgroup memory.", Form::StagedTiles),
            false => ("Rows are few, so each thread loads its own operands.", Form::UnstagedTiles),
        };
        reasons(loading, self.launch(lens).units)
    }
}
