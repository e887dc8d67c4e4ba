//! Plans a program of several stages, which a thread runs on one tile of rows after another.

mod gather;
mod run;

use std::collections::VecDeque;
use std::slice;

use foldsmith_balancer::tuning::KEPT_BYTES;
use foldsmith_balancer::{Axis, BLOCK, Form, Machine, Plan, Problem, RowTiles, SymbolicSize, Walk, Windows};
use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::Capabilities;
use gather::TileGather;
use run::Piece;

use super::KernelList;
use super::blocks::{axes_of_blocks, step_along_rows, strides_of_blocks, through_scratch, works_on_blocks};
use super::keep::{Candidate, Kept};
use super::kernels::Context;
use super::stage::{PlannedStage, inline_map};
use crate::explanation::Listing;
use crate::program::{Operand, Program, Stage, StageKind, Storage};
use crate::scratch::ALIGNMENT;

// After the program's own lengths and that of a tile, stages are planned for three more variables.
const ROW_LEN: usize = 1;
const WHOLE_BLOCKS: usize = 2;
const LAST_BLOCK_LEN: usize = 3;

/// The part of each row that a stage runs on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// None: it finds the windows or the gathers' positions for a whole tile, and comes first.
    Positions,
    /// The row's window, if the tiles follow windows, and otherwise all of it. The next two are parts of this.
    Row,
    WholeBlocks,
    LastBlock,
    OutsideWindow,
}

struct TileStage {
    extent: Extent,
    /// What it does, in an explanation.
    name: &'static str,
    planned: PlannedStage,
}

pub(super) struct TiledStages {
    tiles: RowTiles,
    stages: Vec<TileStage>,
    /// The length of a whole row.
    row_len: SymbolicSize,
    /// The operands with the start and the end of each row's window, if the tiles follow windows.
    window: Option<[usize; 2]>,
    gathers: Vec<TileGather>,
    /// Where each operand starts in a thread's scratch, and then where the stages' own scratch does.
    offsets: Vec<usize>,
    /// The scratch of each thread that takes whole tiles.
    seat_bytes: usize,
}

/// What the stages of one program are planned with.
struct Planner<'a> {
    program: &'a mut Program,
    tiles: &'a RowTiles,
    /// The axes of a tile, and the length of its rows. Both shrink to the window, if the tiles follow windows.
    axes: Vec<Axis>,
    row_len: SymbolicSize,
    /// Of all variables.
    bounds: Vec<usize>,
    machine: Machine,
}

impl TiledStages {
    /// Adds the operands that the plan keeps in scratch to `program`, and gives all operands the strides that it uses.
    pub fn new(program: &mut Program, threads: usize, capabilities: Capabilities, list: &mut KernelList) -> Self {
        let tiles = row_tiles(program, Machine { threads, vector_bytes: capabilities.vector_bytes });
        let row_len = row_len_of(&tiles.axes);
        let (gathers, find_positions) = TileGather::prepare(program);
        let mut planner = Planner::new(program, &tiles, capabilities);

        let mut stages = Vec::new();
        let mut add = |planner: &Planner, extent, stage: &Stage, kept: Option<&Kept>| {
            let Some(problem) = planner.problem(stage, extent, kept) else { return };
            let prefetches_next_tile = matches!(stage.kind, StageKind::PerPoint) && tiles.are_rows_contiguous;
            let context =
                Context { program: planner.program, stage, kept, further: &[], capabilities, prefetches_next_tile };
            let planned = PlannedStage::new(context, problem, planner.machine.threads, list);
            stages.push(TileStage { extent, name: extent.name(&stage.kind), planned });
        };
        let window = planner.program.window.clone();
        add(&planner, Extent::Positions, window.as_ref().map_or(&find_positions, |window| &window.ends), None);
        let mut remaining = VecDeque::from(planner.program.stages.clone());
        while let Some(stage) = remaining.pop_front() {
            let layout = planner.point_value(Type::U8);
            let mut parts = through_scratch(planner.program, stage, |ty| Operand { ty, ..layout.clone() });
            let last = parts.len() - 1;
            for (number, stage) in parts.iter_mut().enumerate() {
                let kept = (number == last).then(|| planner.keep(stage, remaining.make_contiguous())).flatten();
                inline_map(planner.program, stage);
                let on_blocks = works_on_blocks(planner.program, stage);
                let extents: &[Extent] =
                    if on_blocks { &[Extent::WholeBlocks, Extent::LastBlock] } else { &[Extent::Row] };
                extents.iter().for_each(|&extent| add(&planner, extent, stage, kept.as_ref()));
            }
        }
        let window = window.filter(|_| tiles.follows_windows);
        window.iter().for_each(|window| add(&planner, Extent::OutsideWindow, &window.outside, None));

        let most_blocks = planner.most_blocks();
        let count = |storage| match storage {
            Storage::RowValue => tiles.most_rows,
            Storage::BlockValue => tiles.most_rows * most_blocks,
            Storage::PointValue => tiles.most_points,
            Storage::Buffer(_) | Storage::Coordinate => 0,
        };
        let offsets = program.scratch_offsets(count, ALIGNMENT);
        let own = stages.iter().map(|stage| stage.planned.plan.serial_scratch_bytes()).fold(0, usize::max);
        let seat_bytes = (offsets[program.operands.len()] + own).next_multiple_of(ALIGNMENT);
        let window = window.map(|window| [window.ends.outputs[0], window.ends.outputs[1]]);
        Self { tiles, stages, row_len, window, gathers, offsets, seat_bytes }
    }

    /// From an aligned address.
    pub fn scratch_bytes(&self) -> usize {
        let shared = self.stages.iter().map(|stage| stage.planned.plan.scratch_bytes()).fold(0, usize::max);
        (self.offsets[self.offsets.len() - 1] + shared).max(self.tiles.threads[0] * self.seat_bytes)
    }

    /// The most threads that any call uses.
    pub fn threads(&self) -> usize {
        self.stages.iter().map(|stage| stage.planned.plan.threads).fold(self.tiles.threads[0], usize::max)
    }

    /// The stages that run on the first tile of a call with `shape`, each with the values of its variables.
    fn on_first_tile(&self, shape: &[usize]) -> impl Iterator<Item = (&TileStage, run::Variables)> {
        let rows = Piece::of_rows(self.tiles.schedule(shape).len_of(0), self.row_len.at(shape) as usize);
        self.stages.iter().filter_map(move |stage| Some((stage, rows.part(stage.extent)?.variables(shape))))
    }

    /// For a log.
    pub fn summary(&self, shape: &[usize]) -> String {
        let stages = self.on_first_tile(shape).map(|(stage, variables)| stage.planned.plan.summary(&variables));
        let threads = self.tiles.schedule(shape).threads;
        format!("tiles of rows on {threads} thread(s): {}", crate::inspect::joined(stages, ", then "))
    }

    /// The plans and their reasons, without the kernels.
    pub fn listing(&self, shape: &[usize], machine: Machine) -> Listing {
        let schedule = self.tiles.schedule(shape);
        let (count, threads) = (schedule.tiles, schedule.threads);
        let machine = if threads > 1 { Machine { threads: 1, ..machine } } else { machine };
        let stages = self
            .on_first_tile(shape)
            .map(|(stage, variables)| (stage.name, stage.planned.listing(&variables, machine)));
        let mut listing = Listing::of_stages(stages.collect::<Vec<_>>().into_iter());
        listing.plan =
            format!("{count} tile(s) of up to {} rows, on {threads} thread(s)\n{}", self.tiles.most_rows, listing.plan);
        let (reason, form) = match threads == 1 && self.threads() > 1 {
            true => (
                "Rows are too few to share out, so all threads finish a stage before the next.",
                Form::WriteInSecondPass,
            ),
            false => {
                ("A thread takes a tile of rows through every stage, while it is in cache.", Form::WriteInSamePass)
            }
        };
        listing.reasons.insert(0, reason.to_owned());
        listing.forms.extend([form].into_iter().chain((threads > 1).then_some(Form::SharedResults)));
        listing
    }
}

impl Extent {
    fn name(self, kind: &StageKind) -> &'static str {
        match (self, kind) {
            (Self::Positions, _) => "find positions in the rows",
            (Self::Row, _) => kind.name(),
            (Self::WholeBlocks, StageKind::PerPoint) => "write whole blocks",
            (Self::WholeBlocks, _) => "compute values for whole blocks",
            (Self::LastBlock, StageKind::PerPoint) => "write the last block",
            (Self::LastBlock, _) => "compute values for the last block",
            (Self::OutsideWindow, _) => "write outside the windows",
        }
    }
}

fn row_len_of(axes: &[Axis]) -> SymbolicSize {
    axes.iter().filter(|axis| axis.reduced).fold(SymbolicSize::ONE, |len, axis| len.times(axis.len))
}

fn row_tiles(program: &Program, machine: Machine) -> RowTiles {
    let (axes, bounds) = program.space.for_planning();
    let mut problem = program.problem(&program.stages, &axes, &bounds, program.space.has_dynamic_axes());
    let for_windows = program.window.iter().flat_map(|window| window.ends.touched().chain(window.outside.touched()));
    let for_gathers = program.gathers.iter().flat_map(|gather| gather.distance.operands());
    problem
        .operands
        .per_result
        .extend(for_windows.chain(for_gathers).map(|number| program.operands[number].strides.clone()));
    let touched = program.stages.iter().flat_map(Stage::touched_at_each_point).map(|number| &program.operands[number]);
    let arrays: Vec<_> = touched.filter(|own| own.is_buffer()).map(|own| (&own.strides, own.ty.size())).collect();
    let windows =
        program.window.as_ref().map(|window| if window.moves_blocks { Windows::Binding } else { Windows::Optional });
    RowTiles::new(&problem, &arrays, windows.unwrap_or(Windows::Absent), machine)
}

impl<'a> Planner<'a> {
    fn new(program: &'a mut Program, tiles: &'a RowTiles, capabilities: Capabilities) -> Self {
        let (rank, longest) = (tiles.axes.len(), program.space.row_len(&program.space.bounds));
        let mut axes = tiles.axes.clone();
        for axis in axes.iter_mut().filter(|axis| axis.reduced && tiles.follows_windows) {
            axis.len = SymbolicSize::variable(rank + ROW_LEN);
        }
        let bounds = [&tiles.bounds[..], &[longest, (longest / BLOCK).max(1), longest.min(BLOCK - 1)]].concat();
        let machine = Machine { threads: tiles.threads[1], vector_bytes: capabilities.vector_bytes };
        let mut planner = Self { program, tiles, row_len: row_len_of(&axes), axes, bounds, machine };
        planner.lay_out_operands();
        planner
    }

    fn most_blocks(&self) -> usize {
        self.bounds[self.axes.len() + ROW_LEN].div_ceil(BLOCK)
    }

    /// Gives the values in scratch their strides, and every operand those along the two axes of blocks.
    fn lay_out_operands(&mut self) {
        let [blocks, rows, one] =
            [self.most_blocks(), self.tiles.most_rows, 1].map(|count| SymbolicSize::constant(count as isize));
        let (row_step, block_step) = if self.tiles.are_rows_contiguous { (blocks, one) } else { (one, rows) };
        let row_strides = &self.tiles.row_strides;
        self.program.lay_out_row_values(row_strides);
        for operand in &mut self.program.operands {
            if operand.storage == Storage::BlockValue {
                let of_rows = row_strides.iter().map(|stride| stride.times(row_step));
                operand.strides = of_rows.chain([block_step, SymbolicSize::ZERO]).collect();
            } else {
                // No stage on blocks touches an operand that has no such step.
                let step = step_along_rows(&self.tiles.axes, &operand.strides).unwrap_or(SymbolicSize::ZERO);
                operand.strides.extend(strides_of_blocks(step));
            }
        }
    }

    /// An operand in scratch with a value for each point, row after row.
    fn point_value(&self, ty: Type) -> Operand {
        let along = self.program.space.dense_strides(|axis| self.axes[axis].reduced);
        let stride = |((axis, along), across): ((&Axis, _), &SymbolicSize)| {
            if axis.reduced { along } else { across.times(self.row_len) }
        };
        let strides = self.axes.iter().zip(along).zip(&self.tiles.row_strides).map(stride);
        Operand::new(Storage::PointValue, ty, strides.chain(strides_of_blocks(SymbolicSize::ONE)).collect())
    }

    /// `None` if no call runs `stage` on that extent.
    fn problem(&self, stage: &Stage, extent: Extent, kept: Option<&Kept>) -> Option<Problem> {
        let constant = |len: usize| SymbolicSize::constant(len as isize);
        let size = |variable: usize, of_len: fn(usize) -> usize| match self.row_len.known() {
            Some(len) => Some(constant(of_len(len as usize))).filter(|&size| size != SymbolicSize::ZERO),
            None => Some(SymbolicSize::variable(self.axes.len() + variable)),
        };
        let axes = match extent {
            _ if stage.outputs.is_empty() => return None,
            Extent::WholeBlocks => axes_of_blocks(&self.axes, size(WHOLE_BLOCKS, |len| len / BLOCK)?, constant(BLOCK)),
            Extent::LastBlock => axes_of_blocks(&self.axes, constant(1), size(LAST_BLOCK_LEN, |len| len % BLOCK)?),
            _ => self.axes.clone(),
        };
        let mut problem = self.program.problem(slice::from_ref(stage), &axes, &self.bounds, self.tiles.is_dynamic);
        let stored = kept
            .into_iter()
            .flat_map(|kept| kept.context.map(|(_, operand)| operand).into_iter().chain([kept.operand]));
        problem.operands.mapped.extend(stored.map(|number| self.program.operands[number].strides.clone()));
        Some(problem)
    }

    /// Has `stage` keep a value for the `later` ones, if one is worth it and the stage's loops can store it.
    fn keep(&mut self, stage: &mut Stage, later: &mut [Stage]) -> Option<Kept> {
        let candidate = Candidate::find(self.program, stage, later).filter(|_| self.tiles.are_rows_contiguous)?;
        let (first_new, ty) = (self.program.operands.len(), candidate.ty());
        self.program.operands.push(self.point_value(ty));
        let attempt = |operand: usize| {
            let (mut stage, mut later) = (stage.clone(), later.to_vec());
            let kept = candidate.keep_in(operand, self.program, &mut stage, &mut later);
            (stage, later, kept)
        };
        let in_scratch = attempt(first_new);
        let fits_scratch = self.tiles.most_points * ty.size() <= KEPT_BYTES;
        let chosen = self.output_to_keep_in(ty, &in_scratch.1).map(attempt).or(fits_scratch.then_some(in_scratch));
        let chosen = chosen.filter(|(stage, _, kept)| self.can_keep(stage, kept));
        self.program
            .operands
            .truncate(chosen.as_ref().map_or(first_new, |(_, _, kept)| first_new.max(kept.operand + 1)));
        let (keeping, rewritten, kept) = chosen?;
        *stage = keeping;
        later.clone_from_slice(&rewritten);
        Some(kept)
    }

    /// An output of the write that can hold the kept values until then, which spares the cache a third array. It must
    /// not be the buffer of an input that the `later` stages still read.
    fn output_to_keep_in(&self, ty: Type, later: &[Stage]) -> Option<usize> {
        let (operands, write) =
            (&self.program.operands, later.last().filter(|last| matches!(last.kind, StageKind::PerPoint))?);
        let read = || {
            later.iter().flat_map(|stage| {
                stage.reduction().into_iter().flat_map(|(map, _)| map.operands()).chain(stage.function.operands())
            })
        };
        write.outputs.iter().copied().find(|&number| {
            let output = &operands[number];
            let may_be_same =
                |other: &Operand| other.is_buffer() && (other.ty, &other.strides) == (output.ty, &output.strides);
            output.ty == ty
                && output.strides.last() == Some(&SymbolicSize::ONE)
                && !read().any(|input| may_be_same(&operands[input]))
        })
    }

    /// Only the walk along rows stores kept values, and only if it meets each row's elements in their order.
    fn can_keep(&self, stage: &Stage, kept: &Kept) -> bool {
        let Some(problem) = self.problem(stage, Extent::Row, Some(kept)) else { return false };
        let [phase] = &Plan::new(&problem, self.machine).phases[..] else { return false };
        let (tier, strides) = (phase.outermost(), &self.program.operands[kept.operand].strides);
        let is_whole_row = matches!(&phase.dims[tier.run.clone()], [run] if run.len == self.row_len && run.step_through(strides) == SymbolicSize::ONE);
        tier.walk == Walk::Along && is_whole_row && !tier.over_states && tier.band.is_none()
    }
}
