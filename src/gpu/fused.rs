//! A fused reduction as launches.

use std::borrow::Cow;

use foldsmith_balancer::grid::tuning::{KNOWN_STEP, VECTOR_BYTES};
use foldsmith_balancer::grid::{Grid, Leaf, Sizes, Sweep};
use foldsmith_balancer::{Dim, Fusion, Problem, Tuple};
use foldsmith_gpu::kernels::{self, Fold, Fused, Recipe, Role, Stored, Track};
use foldsmith_gpu::{Binding, Launch, Staged};
use once_cell::race::OnceBox;

use super::listing::listing;
use super::sweep::sweep_arguments;
use super::{backend, check_workgroups, index_type, shader, unaligned_scratch_bytes};
use crate::buffer::Region;
use crate::fuse::{Formula, Operand, Program, Storage};
use crate::tensor::Listing;
use crate::{Error, Order, Target};

/// A call's memories are the inputs, the outputs and the scratch.
pub(crate) struct FusedCode {
    target: Target,
    /// For buffers that are all aligned to a vector, and for any others.
    variants: [OnceBox<Vec<Launch>>; 2],
    /// From an aligned address, for either.
    pub(super) aligned_scratch_bytes: usize,
}

/// A program, with its states from `offset` on in the scratch.
struct Part {
    program: Program,
    grid: Grid,
    offset: usize,
    is_aligned: bool,
}

impl FusedCode {
    pub fn compile(formula: &Formula, target: Target) -> Result<Self, Error> {
        backend::check(target)?;
        let scratch = |is_aligned| {
            parts(formula, target, is_aligned).iter().map(|part| part.offset + part.grid.scratch_bytes).max()
        };
        let aligned_scratch_bytes = scratch(true).max(scratch(false)).unwrap_or(0);
        let code = Self { target, variants: Default::default(), aligned_scratch_bytes };
        let shaders: Vec<_> = code.variant(formula, true)?.iter().map(|launch| launch.shader.clone()).collect();
        backend::prepare(target, &shaders)?;
        Ok(code)
    }

    /// For a log: the launches on aligned buffers.
    pub fn summary(&self) -> String {
        self.variants.iter().find_map(OnceBox::get).map(|launches| super::summary(launches)).unwrap_or_default()
    }

    pub fn explain(formula: &Formula, target: Target) -> Result<Vec<Listing>, Error> {
        let explain = |part: &Part| {
            let shaders: Vec<_> = part.launches(formula)?.into_iter().map(|launch| launch.shader).collect();
            Ok(listing(target, &part.grid, &shaders, &[]).of_program(&part.program))
        };
        parts(formula, target, true).iter().map(explain).collect()
    }

    /// At any alignment.
    pub fn scratch_bytes(&self) -> usize {
        unaligned_scratch_bytes(self.aligned_scratch_bytes)
    }

    /// Its launches lack the numbers.
    fn variant(&self, formula: &Formula, is_aligned: bool) -> Result<&[Launch], Error> {
        let slot = &self.variants[usize::from(!is_aligned)];
        if let Some(launches) = slot.get() {
            return Ok(launches);
        }
        let launches: Vec<_> = parts(formula, self.target, is_aligned)
            .iter()
            .map(|part| part.launches(formula))
            .collect::<Result<_, _>>()?;
        Ok(slot.get_or_init(|| Box::new(launches.concat())))
    }

    /// For buffers whose addresses together have the bits of `addresses`.
    pub(super) fn launches(
        &self,
        formula: &Formula,
        addresses: u64,
        numbers: &[u64],
    ) -> Result<Cow<'_, [Launch]>, Error> {
        let mut launches = Cow::Borrowed(self.variant(formula, addresses.is_multiple_of(VECTOR_BYTES as u64))?);
        if !numbers.is_empty() {
            launches.to_mut().iter_mut().for_each(|launch| launch.parameters.extend(numbers));
        }
        Ok(launches)
    }

    /// # Safety
    /// The buffers must be host memory that `formula` has checked.
    pub unsafe fn run_on_host(&self, formula: &Formula, buffers: &[Region], numbers: &[u64]) -> Result<(), Error> {
        // Copies are aligned. The interpreter pretends that they are not, which checks those kernels too.
        let pretended = buffers
            .iter()
            .filter(|_| self.target == Target::GpuInterpreter)
            .fold(0, |bits, buffer| bits | buffer.address);
        let launches = self.launches(formula, pretended as u64, numbers)?;
        let (inputs, outputs) = buffers.split_at(formula.inputs.len());
        // SAFETY: the caller's promise.
        let mut memories: Vec<Staged> = inputs.iter().map(|input| Staged::Input(unsafe { input.as_slice() })).collect();
        memories.extend(outputs.iter().map(|output| Staged::Output(output.bytes)));
        memories.push(Staged::Scratch(self.aligned_scratch_bytes));
        // SAFETY: the memories are those that the launches were fitted to.
        let results = unsafe { backend::run(self.target, &launches, &memories) }?;
        for ((output, array), bytes) in outputs.iter().zip(&formula.outputs).zip(results) {
            let axes: Vec<_> = array.shape.iter().copied().zip(array.strides.iter().copied().map(Some)).collect();
            // SAFETY: the caller's promise.
            unsafe { output.scatter(&axes, &bytes) };
        }
        Ok(())
    }
}

/// One part, or two if a row that is to be written does not fit one workgroup.
fn parts(formula: &Formula, target: Target, is_aligned: bool) -> Vec<Part> {
    let Some(program) = &formula.program else { return Vec::new() };
    let part = |program: Program, offset| {
        let (leader, mut traits) = (program.operands[program.leader].ty.size(), program.reducer.traits());
        let (function, outputs) =
            program.map.as_ref().map_or((&program.finish, &program.results[..]), |map| (map, &[]));
        let bytes: usize = function
            .operands()
            .chain(outputs.iter().copied())
            .map(|operand| {
                program.operands[operand].streamed_bytes(program.leader == operand, &program.operands[program.leader])
            })
            .sum();
        // Two passes hold the elements and what is made of them, and a write needs room besides.
        let crowding = if program.write.is_some() && traits.passes > 1 { 2 } else { 1 };
        traits.element = Tuple { words: crowding * (bytes / leader).max(1), word_bytes: leader };
        traits.element_cost += function.function.cost();
        let problem = Problem {
            axes: &program.axes,
            memory_order: formula.order == Order::Memory,
            traits,
            fusion: Some(Fusion { writes: program.write.is_some(), ..Fusion::default() }),
        };
        let grid = Grid::new(&problem, backend::device(target, [if is_aligned { VECTOR_BYTES } else { 1 }, 1]));
        Part { program, grid, offset, is_aligned }
    };
    let reducer = program.reducer.with_one_pass().unwrap_or_else(|| program.reducer.clone());
    let whole = part(Program { reducer, ..program.clone() }, 0);
    match &program.write {
        Some(write) if whole.grid.sweeps.len() > 1 => {
            let (programs, bytes) = whole.program.in_two(write, formula.inputs.len() + formula.outputs.len());
            programs.map(|program| part(program, bytes)).into()
        }
        _ => vec![whole],
    }
}

impl Operand {
    /// Its size, if it has an element for each of the leader's.
    fn streamed_bytes(&self, is_leader: bool, leader: &Self) -> usize {
        let moves_too = self.steps.iter().zip(&leader.steps).all(|(&own, &led)| own != 0 || led == 0);
        if is_leader || (moves_too && self.storage != Storage::Coordinate) { self.ty.size() } else { 0 }
    }
}

impl Part {
    fn launches(&self, formula: &Formula) -> Result<Vec<Launch>, Error> {
        let (program, scratch) = (&self.program, formula.inputs.len() + formula.outputs.len());
        let spans = formula.inputs.iter().chain(&formula.outputs).map(|array| array.span);
        let points = program.axes.iter().map(|axis| axis.len).product();
        let index = index_type(spans.chain([points, self.offset + self.grid.scratch_bytes]).fold(0, usize::max));
        let launch = |sweep: &Sweep| {
            let (sizes, is_first, finishes) =
                (sweep.sizes(&[]), sweep.layout.leaf == Leaf::Elements, sweep.sink.is_none());
            check_workgroups(sizes.workgroups())?;
            let stored = |function: &_, outputs: &Vec<usize>| Stored {
                function: Clone::clone(function),
                outputs: outputs.clone(),
            };
            let mut fused = Fused {
                operands: vec![None; program.operands.len()],
                numbers: formula.number_types(),
                map: program.map.clone().filter(|_| is_first),
                finish: finishes.then(|| stored(&program.finish, &program.results)),
                write: program.write.as_ref().map(|write| stored(&write.function, &write.outputs)),
            };
            let (mut buffers, mut parameters) =
                sweep_arguments(sweep, &sizes, &program.reducer.state_types(), (scratch, self.offset));
            for (number, operand) in program.operands.iter().enumerate() {
                let later = || fused.finish.iter().chain(&fused.write);
                let is_read = fused
                    .map
                    .iter()
                    .chain(later().map(|stored| &stored.function))
                    .any(|function| function.operands().any(|read| read == number));
                let is_written = later().any(|stored| stored.outputs.contains(&number));
                if !is_read && !is_written {
                    continue;
                }
                let is_per_result = fused.finish.as_ref().is_some_and(|finish| {
                    finish.outputs.contains(&number) || finish.function.operands().any(|read| read == number)
                });
                let track = self.track(operand, sweep, &sizes, is_per_result);
                let described = self.describe(operand, sweep, &sizes, &track, is_written);
                parameters.extend(
                    track
                        .iter()
                        .zip(described.known.iter())
                        .filter(|(_, known)| known.is_none())
                        .map(|(size, _)| size as u64),
                );
                if let Storage::Memory { memory, offset, bytes } = operand.storage {
                    buffers.push(Binding { memory, offset, bytes });
                }
                fused.operands[number] = Some(described);
            }
            let reducer = if is_first { program.reducer.clone() } else { program.reducer.over_states() };
            let fold =
                Fold { reducer, layout: sweep.layout, known: sweep.known_sizes(), index, finishes, fused: Some(fused) };
            Ok(Launch {
                shader: shader(Recipe::Fold(Box::new(fold))),
                workgroups: sizes.workgroups(),
                buffers,
                parameters,
            })
        };
        self.grid.sweeps.iter().map(launch).collect()
    }

    fn track(&self, operand: &Operand, sweep: &Sweep, sizes: &Sizes<isize>, is_per_result: bool) -> Track<isize> {
        let axes = &self.program.axes;
        let steps = |dims: &[Dim]| dims.iter().map(|dim| operand.step(axes, dim.point)).collect::<Vec<_>>();
        let run = if is_per_result { vec![0; sizes.run.len()] } else { steps(&sizes.run) };
        Track { origin: operand.place(axes, sweep.first_point()), kept: steps(&sizes.kept), run, nested: 0 }
    }

    fn describe(
        &self,
        operand: &Operand,
        sweep: &Sweep,
        sizes: &Sizes<isize>,
        track: &Track<isize>,
        is_written: bool,
    ) -> kernels::Operand {
        let layout = &sweep.layout;
        let leads = |steps: &[isize], dims: &[Dim]| {
            steps.iter().zip(dims).all(|(&step, dim)| step == dim.input || dim.point == 0)
        };
        let is_like_leader =
            layout.leaf == Leaf::Elements && leads(&track.kept, &sizes.kept) && leads(&track.run, &sizes.run);
        let along = |steps: &[isize], others: &[isize], most: usize| {
            let (&step, outer) = steps.split_last().expect("there is a dimension");
            let bits = outer.iter().chain(others).chain([&track.origin]).fold(most, |bits, &step| bits | step as usize);
            if step == 1 && most.is_power_of_two() { 1 << bits.trailing_zeros() } else { 1 }
        };
        let widest = match operand.storage {
            Storage::Memory { .. } if !self.is_aligned || operand.words > 1 => 1,
            Storage::Memory { .. } if is_like_leader => layout.load,
            Storage::Memory { .. } => {
                along(&track.run, &track.kept, layout.vector).max(along(&track.kept, &track.run, layout.columns))
            }
            Storage::Coordinate => 1,
        };
        let width = widest.min(VECTOR_BYTES / operand.ty.size());
        let role = match operand.storage {
            Storage::Coordinate => Role::Coordinate,
            _ if is_written => Role::Output { words: operand.words, word_step: operand.word_step },
            _ => Role::Input { is_streamed: is_like_leader && layout.reads_once && width == layout.load },
        };
        let mut known = track.map(|step| Some(step).filter(|step| step.unsigned_abs() <= KNOWN_STEP));
        known.origin = known.origin.filter(|&origin| origin == 0);
        kernels::Operand { ty: operand.ty, role, width, known }
    }
}
