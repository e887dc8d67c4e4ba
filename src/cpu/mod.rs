//! Runs a [`Program`] on a CPU.
//!
//! Each stage is planned on its own, and gets a few small kernels ([`kernels`]). A [`walk`] strings those together. A
//! program of several stages takes its rows a [tile](RowTiles) at a time, so that later stages find them in cache.

mod kernels;
mod module;
mod recording;
mod scales;
mod stage;
mod walk;

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayVec;
use foldsmith_balancer::tuning::RECORDED_POINTS;
use foldsmith_balancer::{Form, MAX_DIMS, Machine, RowTiles, TileSchedule};
use foldsmith_jit::vector::Capabilities;
use foldsmith_targets::Module;
pub(crate) use module::{KernelId, KernelList};
use recording::{RecentShape, RecordedCalls, Recorder};
pub(crate) use scales::Scales;
use stage::PlannedStage;
use walk::{Callee, StageCall};

use crate::buffer::Buffer;
use crate::error::Error;
use crate::explanation::Listing;
use crate::pool::{Pool, run_parts};
use crate::program::{Operand, Program, StageKind, Storage, limits};
use crate::scratch::ALIGNMENT;
use crate::target::{Target, check_this_thread};

/// Where a call's memory is.
#[derive(Clone, Copy)]
pub(crate) struct Addresses<'a> {
    /// The inputs, and then the outputs.
    pub buffers: &'a [Buffer],
    /// The address of the uniforms, which take a 64-bit word each.
    pub uniforms: i64,
    /// The address of the scratch, a multiple of [`ALIGNMENT`].
    pub scratch: i64,
}

/// A program's plans, and the kernels that they need. It serves an explanation as well as a compilation.
pub(crate) struct CpuPlan {
    operands: Vec<Operand>,
    /// Empty if no call has a point.
    stages: Vec<PlannedStage>,
    /// How the rows are cut into tiles, if the program has several stages.
    tiles: Option<RowTiles>,
    /// Stores the results of a call whose rows are empty.
    for_empty_rows: Option<PlannedStage>,
    /// One bit for each reduced axis.
    reduced: u32,
    /// Where each operand that is a row value starts in a thread's scratch, and then where the last one ends.
    row_value_offsets: Vec<usize>,
    /// The scratch of each thread that takes whole tiles.
    tile_scratch_bytes: usize,
    scratch_bytes: usize,
}

/// A plan with its machine code.
pub(crate) struct CpuCode {
    pub plan: CpuPlan,
    module: Arc<Module>,
    shortcut: Shortcut,
}

/// How small calls avoid walking.
enum Shortcut {
    None,
    FixedShape(RecordedCalls),
    DynamicShape(RecentShape),
}

impl CpuPlan {
    pub fn new(program: &Program, threads: usize, capabilities: Capabilities) -> (Self, KernelList) {
        let (mut program, mut list) = (program.clone(), KernelList::default());
        let (axes, bounds) = program.space.for_planning();
        let (is_dynamic, has_points) = (program.space.has_dynamic_axes(), !program.space.bounds.contains(&0));
        let machine = Machine { threads, vector_bytes: capabilities.vector_bytes };
        stage::inline_maps(&mut program);

        let tiles = (has_points && program.stages.len() > 1).then(|| {
            let mut touched: Vec<usize> =
                program.stages.iter().flat_map(|stage| stage.touched_at_each_point()).collect();
            touched.sort_unstable();
            touched.dedup();
            let buffers =
                touched.into_iter().map(|number| &program.operands[number]).filter(|operand| operand.is_buffer());
            let arrays: Vec<_> = buffers.map(|operand| (&operand.strides, operand.ty.size())).collect();
            RowTiles::new(&program.problem(&program.stages, &axes, &bounds, is_dynamic), &arrays, machine)
        });
        tiles.iter().for_each(|tiles| program.lay_out_row_values(&tiles.row_strides));

        let for_empty_rows = program.space.may_have_empty_rows().then(|| program.stage_for_empty_rows()).flatten();
        let mut plan = |stage, tiles: Option<&RowTiles>| {
            let (axes, bounds, is_dynamic, threads) = match tiles {
                Some(tiles) => (&tiles.axes, &tiles.bounds, tiles.is_dynamic, tiles.threads[1]),
                None => (&axes, &bounds, is_dynamic, threads),
            };
            let problem = program.problem(std::slice::from_ref(stage), axes, bounds, is_dynamic);
            let prefetches_next_tile =
                matches!(stage.kind, StageKind::PerPoint) && tiles.is_some_and(|tiles| tiles.are_rows_contiguous);
            let context = kernels::Context { program: &program, stage, capabilities, prefetches_next_tile };
            PlannedStage::new(context, problem, threads, &mut list)
        };
        let stages: Vec<_> =
            program.stages.iter().filter(|_| has_points).map(|stage| plan(stage, tiles.as_ref())).collect();
        let for_empty_rows = for_empty_rows
            .as_ref()
            .filter(|_| program.space.rows(&program.space.bounds) > 0)
            .map(|stage| plan(stage, None));

        let row_value_offsets = program.row_value_offsets(tiles.as_ref().map_or(0, |tiles| tiles.most_rows), ALIGNMENT);
        let most = |bytes: fn(&PlannedStage) -> usize| {
            row_value_offsets[program.operands.len()]
                + stages.iter().chain(&for_empty_rows).map(bytes).fold(0, usize::max)
        };
        let tile_scratch_bytes = most(|stage| stage.plan.serial_scratch_bytes()).next_multiple_of(ALIGNMENT);
        let of_tiles = tiles.as_ref().map_or(0, |tiles| tiles.threads[0] * tile_scratch_bytes);
        let scratch_bytes = most(|stage| stage.plan.scratch_bytes()).max(of_tiles);
        let Program { operands, space, .. } = program;
        let reduced = space.reduced;
        (
            Self {
                operands,
                stages,
                tiles,
                for_empty_rows,
                reduced,
                row_value_offsets,
                tile_scratch_bytes,
                scratch_bytes,
            },
            list,
        )
    }

    /// The scratch that any call needs, at any alignment.
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        if self.stages.is_empty() && self.scratch_bytes == 0 { 0 } else { self.scratch_bytes + ALIGNMENT }
    }

    /// The most threads that any call uses.
    pub fn threads(&self) -> usize {
        let of_tiles = self.tiles.as_ref().map_or(1, |tiles| tiles.threads[0]);
        self.stages.iter().map(|stage| stage.plan.threads).fold(of_tiles, usize::max)
    }

    /// The values of the variables for the first tile of a call with `shape`, and the threads that take whole tiles.
    fn first_tile(&self, shape: &[usize]) -> (Vec<usize>, usize) {
        let Some(schedule) = self.tiles.as_ref().map(|tiles| tiles.schedule(shape)) else { return (shape.to_vec(), 1) };
        ([shape, &[schedule.len_of(0)]].concat(), schedule.threads)
    }

    /// For a log.
    pub fn summary(&self, shape: &[usize]) -> String {
        if shape.contains(&0) {
            return "no loops".to_owned();
        }
        let (tile, threads) = self.first_tile(shape);
        let stages = self.stages.iter().map(|stage| stage.plan.summary(&tile)).collect::<Vec<_>>().join(", then ");
        if self.tiles.is_some() { format!("tiles of rows on {threads} thread(s): {stages}") } else { stages }
    }

    /// The plan and its reasons at the bounds of `program`, without the kernels.
    pub fn listing(&self, program: &Program, machine: Machine) -> Listing {
        if self.stages.is_empty() {
            return Listing::without_loops();
        }
        let shape = &program.space.bounds;
        let (tile, tile_threads) = self.first_tile(shape);
        let machine = if tile_threads > 1 { Machine { threads: 1, ..machine } } else { machine };
        let stages = self.stages.iter().map(|stage| stage.listing(&tile, machine));
        let mut listing = Listing::of_stages(program.stages.iter().map(|stage| stage.kind.name()).zip(stages));
        if let Some(tiles) = &self.tiles {
            let count = tiles.schedule(shape).tiles;
            let heading = format!("{count} tile(s) of up to {} rows, on {tile_threads} thread(s)", tiles.most_rows);
            listing.plan = format!("{heading}\n{}", listing.plan);
            let is_shared = tile_threads == 1 && self.threads() > 1;
            let (reason, form) = match is_shared {
                true => (
                    "Rows are too few to share out, so all threads finish a stage before the next.",
                    Form::WriteInSecondPass,
                ),
                false => {
                    ("A thread takes a tile of rows through every stage, while it is in cache.", Form::WriteInSamePass)
                }
            };
            listing.reasons.insert(0, reason.to_owned());
            listing.forms.extend([form].into_iter().chain((tile_threads > 1).then_some(Form::SharedResults)));
        }
        listing
    }

    #[cold]
    fn record(&self, shape: &[usize], recorder: &Recorder) {
        // SAFETY: a walk leaves all memory to its callee, and the recorder touches none.
        let walked = unsafe { self.walk(shape, Recorder::ADDRESSES, Callee::Recorder(recorder), None) };
        walked.unwrap_or_else(|_| recorder.give_up());
    }

    /// # Safety
    /// As for [`CpuCode::run`].
    #[inline(never)]
    unsafe fn walk(
        &self,
        shape: &[usize],
        at: Addresses,
        callee: Callee,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let whole = |stage: &PlannedStage| {
            let addresses = self.operand_addresses(at, shape, &[]);
            // SAFETY: passed on.
            unsafe { stage.run(&self.stage_call(shape, &addresses, at, callee, usize::MAX), pool) }
        };
        if shape.contains(&0) {
            let has_rows = shape.iter().enumerate().all(|(axis, &len)| len > 0 || self.reduced >> axis & 1 == 1);
            return self.for_empty_rows.iter().filter(|_| has_rows).try_for_each(whole);
        }
        let Some(tiles) = &self.tiles else { return self.stages.iter().try_for_each(whole) };
        let schedule = tiles.schedule(shape);
        // SAFETY: passed on. Tiles are disjoint, and each seat has scratch of its own.
        let run_tile = |seat: usize, number: usize, pool| unsafe {
            let at = Addresses { scratch: at.scratch + (seat * self.tile_scratch_bytes) as i64, ..at };
            self.run_tile(shape, (&schedule, number), at, callee, pool)
        };
        if schedule.threads == 1 {
            return (0..schedule.tiles).try_for_each(|number| run_tile(0, number, pool));
        }
        if callee.gives_up() {
            return Ok(());
        }
        run_parts(
            pool,
            [schedule.threads, schedule.tiles],
            schedule.worth_waking,
            || callee.suits_this_thread(),
            |seat, number| {
                run_tile(seat, number, None).expect("a walk on one thread fails only by a panic");
            },
        )
    }

    /// # Safety
    /// As for [`CpuCode::run`], with scratch that no other tile uses meanwhile.
    unsafe fn run_tile(
        &self,
        shape: &[usize],
        (schedule, number): (&TileSchedule, usize),
        at: Addresses,
        callee: Callee,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let place: ArrayVec<_, MAX_DIMS> = schedule.place(number).collect();
        let tile: ArrayVec<usize, MAX_DIMS> = shape.iter().copied().chain([schedule.len_of(number)]).collect();
        let addresses = self.operand_addresses(at, shape, &place);
        let call = self.stage_call(&tile, &addresses, at, callee, if schedule.threads > 1 { 1 } else { usize::MAX });
        // SAFETY: passed on.
        self.stages.iter().try_for_each(|stage| unsafe { stage.run(&call, pool) })
    }

    /// Each operand's lowest address within the tile at `place`. That of a coordinate is its least value.
    #[inline]
    fn operand_addresses(
        &self,
        at: Addresses,
        shape: &[usize],
        place: &[(usize, [usize; 3])],
    ) -> ArrayVec<i64, { limits::OPERANDS }> {
        let address = |(operand, &row_value_offset): (&Operand, &usize)| {
            let skipped = place.iter().map(|&(axis, [before, _, after])| {
                let stride = operand.strides[axis].at(shape);
                (if stride < 0 { after } else { before } * stride.unsigned_abs()) as i64
            });
            match operand.storage {
                Storage::Buffer(buffer) => {
                    at.buffers[buffer].1.address as i64 + skipped.sum::<i64>() * operand.ty.size() as i64
                }
                Storage::Coordinate => skipped.sum(),
                Storage::RowValue => at.scratch + row_value_offset as i64,
            }
        };
        self.operands.iter().zip(&self.row_value_offsets).map(address).collect()
    }

    #[inline]
    fn stage_call<'a>(
        &'a self,
        shape: &'a [usize],
        addresses: &'a [i64],
        at: Addresses,
        callee: Callee<'a>,
        threads: usize,
    ) -> StageCall<'a> {
        let scratch = at.scratch + self.row_value_offsets[self.operands.len()] as i64;
        StageCall { callee, operands: &self.operands, addresses, shape, uniforms: at.uniforms, scratch, threads }
    }
}

impl CpuCode {
    /// `label` names new code in dumps and profiles.
    pub fn compile(program: &Program, threads: usize, target: Target, label: impl Display) -> Result<Self, Error> {
        let (plan, list) = CpuPlan::new(program, threads, target.runnable()?.isa().capabilities());
        let (module, shape) = (list.compile(target, label)?, &program.space.bounds);
        let shortcut = match program.space.has_dynamic_axes() {
            true => Shortcut::DynamicShape(RecentShape::new()),
            false if is_small(shape) => {
                RecordedCalls::of(|recorder| plan.record(shape, recorder)).map_or(Shortcut::None, Shortcut::FixedShape)
            }
            false => Shortcut::None,
        };
        Ok(Self { plan, module, shortcut })
    }

    /// The thread must be in the default floating-point mode.
    ///
    /// # Safety
    /// The program's signature must have accepted `shape` and the buffers, and made the uniforms. The scratch must have
    /// the plan's size, and be apart from the buffers. Others must leave all of that alone until this returns.
    #[inline(always)]
    pub unsafe fn run(&self, shape: &[usize], at: Addresses, pool: Option<&dyn Pool>) -> Result<(), Error> {
        check_this_thread(&self.module)?;
        let recent;
        let recorded = match &self.shortcut {
            Shortcut::FixedShape(calls) => Some(calls),
            Shortcut::DynamicShape(shapes) if is_small(shape) => {
                recent = shapes.find(shape, |recorder| self.plan.record(shape, recorder));
                recent.as_ref().map(|recording| &recording.calls)
            }
            _ => None,
        };
        // SAFETY: passed on.
        unsafe {
            match recorded {
                Some(calls) => calls.replay(&self.module, at),
                None => self.plan.walk(shape, at, Callee::Module(&self.module), pool)?,
            }
        }
        Ok(())
    }

    /// Runs a program of one reduction several times on one input, each time for a part of its outermost run, or for
    /// all of it. That run must be dynamic if there are parts. Work on inner runs that the parts share is done once.
    ///
    /// # Safety
    /// As for [`run`](Self::run), with each of the addresses, which may differ only in their outputs.
    pub unsafe fn run_on_parts<'a>(
        &self,
        shape: &[usize],
        parts: impl Iterator<Item = (Option<Range<usize>>, Addresses<'a>)>,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        check_this_thread(&self.module)?;
        let (plan, stage) = (&self.plan, &self.plan.stages[0]);
        let last = stage.plan.phases.len() - 1;
        for (number, (part, at)) in parts.enumerate() {
            let addresses = plan.operand_addresses(at, shape, &[]);
            let call = plan.stage_call(shape, &addresses, at, Callee::Module(&self.module), usize::MAX);
            // SAFETY: passed on.
            unsafe {
                (0..last).filter(|_| number == 0).try_for_each(|phase| stage.run_phase(phase, &call, None, pool))?;
                stage.run_phase(last, &call, part, pool)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn is_small(shape: &[usize]) -> bool {
    shape.iter().product::<usize>() <= RECORDED_POINTS
}

/// What compiling `program` for `target` would do.
pub(crate) fn explain(program: &Program, threads: usize, target: Target) -> Result<Listing, Error> {
    let isa = target.isa()?;
    let (plan, list) = CpuPlan::new(program, threads, isa.capabilities());
    let (of_plan, of_kernels) =
        (plan.listing(program, Machine { threads, vector_bytes: isa.capabilities().vector_bytes }), list.listing(isa));
    let code = of_kernels.code.filter(|_| !of_kernels.ir.is_empty());
    Ok(Listing { ir: of_kernels.ir, code, ..of_plan })
}
