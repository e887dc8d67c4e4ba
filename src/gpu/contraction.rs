//! The launches of a contraction: their kernels, and how a call gets the kernels' arguments.

use std::mem;
use std::sync::Arc;

use foldsmith_balancer::contraction::{Lens, TileDevice, TileGrid, TileLaunch, WindowLoop};
use foldsmith_balancer::grid::tuning::VECTOR_BYTES;
use foldsmith_balancer::grid::{SCRATCH_ALIGNMENT, Track};
use foldsmith_balancer::{Dim, Form, SymbolicSize};
use foldsmith_gpu::kernels::{self, Contract, ContractPart, KernelSpec, Role, Store, TileNumbers, bind_columns};
use foldsmith_gpu::{Binding, Launch, Shader};
use foldsmith_jit::scalar::{Bound, Source};

use super::{Alignment, check_workgroups, index_type, shader};
use crate::error::Error;
use crate::explanation::Listing;
use crate::program::{Array, Contraction, Operand, Program, Storage};

/// A contraction, and its plans for one kind of device.
pub(super) struct Tiles {
    contraction: Contraction,
    grids: Vec<TileGrid>,
    packed: Vec<PackedSide>,
}

/// A side whose values a first launch stores in scratch. The contraction reads them from there.
struct PackedSide {
    side: usize,
    /// Computes the values from the program's own operands.
    values: Bound,
    operand: usize,
    /// Where they are in the scratch.
    offset: usize,
    bytes: usize,
}

/// One kernel of one of those plans.
pub(super) struct TileKernel {
    pub shader: Arc<Shader>,
    grid: usize,
    part: ContractPart,
    has_stack: bool,
    /// The operands that it has arguments for, each with the steps that are compiled in.
    operands: Vec<(usize, Track<Option<isize>>)>,
}

impl Tiles {
    /// Adds an operand to `program` for each side that is packed.
    pub fn new(program: &mut Program, mut contraction: Contraction, device: TileDevice) -> Self {
        let strides = contraction
            .sides
            .each_ref()
            .map(|side| side.operands().map(|number| &program.operands[number].strides).collect());
        let layouts = contraction.problem.pack_sides(strides, device);
        let (grids, mut packed) = (TileGrid::all(&contraction.problem, device), Vec::new());
        let mut offset =
            grids.iter().map(|grid| grid.scratch_bytes).fold(0, usize::max).next_multiple_of(SCRATCH_ALIGNMENT);
        for (side, (strides, len)) in (0..).zip(layouts).filter_map(|(side, layout)| Some((side, layout?))) {
            let (operand, ty) = (program.operands.len(), contraction.sides[side].function.result_types()[0]);
            program.operands.push(Operand::new(Storage::PointValue, ty, strides));
            let loaded = Bound::new(|tracer| vec![tracer.get(Source::Operand(operand), ty)]);
            let (values, bytes) = (mem::replace(&mut contraction.sides[side], loaded), len * ty.size());
            packed.push(PackedSide { side, values, operand, offset, bytes });
            offset += bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        }
        Self { contraction, grids, packed }
    }

    /// From an aligned address.
    pub fn scratch_bytes(&self) -> usize {
        let of_sides = self.packed.iter().map(|side| side.offset + side.bytes);
        self.grids.iter().map(|grid| grid.scratch_bytes).chain(of_sides).fold(0, usize::max)
    }

    /// The plan at the bounds, without its kernels.
    pub fn listing(&self) -> Listing {
        let (problem, grid) = (&self.contraction.problem, &self.grids[self.grids.len() - 1]);
        let lens = problem.loops.lens(&problem.bounds);
        let (mut reasons, mut forms) = grid.reasons(lens);
        if !self.packed.is_empty() {
            reasons.push("A side that lies along the reduced axis is first transposed into scratch.".to_owned());
            forms.push(Form::TransposedSides);
        }
        Listing { plan: grid.describe(lens), reasons, forms, ..Listing::default() }
    }

    /// Every kernel that a call on buffers of this alignment may launch.
    pub fn kernels(&self, program: &Program, arrays: &[Array], alignment: Alignment) -> Result<Vec<TileKernel>, Error> {
        let (Contraction { problem, sides, reducer }, stage) = (&self.contraction, &program.stages[0]);
        let (lens, window) = (problem.loops.lens(&problem.bounds), self.contraction.window(program));
        let results = lens.batch * lens.m * lens.n;
        let mut kernels = Vec::new();
        for (number, grid) in self.grids.iter().enumerate() {
            let TileLaunch { jobs, .. } = grid.launch(Lens { m: grid.longest_m, ..lens });
            check_workgroups(jobs)?;
            // The last unit may reach past the end of `k` by as much as `k` itself.
            let sizes =
                arrays.iter().map(|array| array.span).chain([results, 2 * lens.k, 2 * jobs, self.scratch_bytes()]);
            let index = index_type(sizes.fold(0, usize::max));
            let whole = (problem.is_dynamic || !grid.may_split).then_some(ContractPart::Whole);
            let split = [ContractPart::Units, ContractPart::Merge].into_iter().filter(|_| grid.may_split);
            for part in self.packed.iter().map(|packed| ContractPart::Pack(packed.side)).chain(whole).chain(split) {
                let (mut sides, mut finish) =
                    (sides.clone(), Store { function: stage.function.clone(), outputs: stage.outputs.clone() });
                let ends = window.iter().flat_map(|(window, _)| window.start.into_iter().chain([window.end]));
                let read = self.contraction.sides.iter().flat_map(Bound::operands).chain(ends);
                let used: Vec<usize> = match part {
                    ContractPart::Whole => read.chain(stage.touched()).collect(),
                    ContractPart::Units => read.collect(),
                    ContractPart::Merge => stage.touched().collect(),
                    ContractPart::Pack(side) => {
                        let packed = self.packed.iter().find(|packed| packed.side == side).expect("it is packed");
                        (sides[side], finish.outputs) = (packed.values.clone(), vec![packed.operand]);
                        packed.values.operands().chain([packed.operand]).collect()
                    }
                };
                let describe = |operand| {
                    used.contains(&operand)
                        .then(|| self.describe(program, operand, finish.outputs.contains(&operand), alignment))
                };
                let described = (0..program.operands.len()).map(describe).collect();
                let spec = Contract {
                    part,
                    layout: grid.layout,
                    batch_loops: problem.loops.batch.len(),
                    index,
                    operands: described,
                    uniforms: program.uniforms.clone(),
                    sides,
                    lie_along_k: problem.sides.map(|side| side.lies_along_k),
                    reducer: reducer.clone(),
                    finish,
                    window: window.map(|(window, along)| (along, window.start, window.end)),
                };
                let passed = |(number, operand): (usize, &Option<kernels::Operand>)| {
                    Some((number, operand.as_ref()?.known.clone()))
                };
                let (operands, has_stack) =
                    (spec.operands.iter().enumerate().filter_map(passed).collect(), spec.has_stack());
                let shader = shader(KernelSpec::Contract(Box::new(spec)));
                kernels.push(TileKernel { shader, grid: number, part, has_stack, operands });
            }
        }
        Ok(kernels)
    }

    /// An operand's step along each loop.
    fn steps(&self, strides: &[SymbolicSize]) -> Track<SymbolicSize> {
        let mut kept: Vec<SymbolicSize> =
            self.contraction.problem.loops.all().map(|dim| dim.step_through(strides)).collect();
        let run = kept.split_off(kept.len() - 1);
        Track { origin: SymbolicSize::ZERO, kept, run, nested: SymbolicSize::ZERO }
    }

    fn describe(&self, program: &Program, number: usize, is_written: bool, alignment: Alignment) -> kernels::Operand {
        let (operand, loops) = (&program.operands[number], &self.contraction.problem.loops);
        let (ty, steps) = (operand.ty, self.steps(&operand.strides));
        let role = match operand.storage {
            Storage::Coordinate => Role::Coordinate,
            _ if is_written => Role::Output { words: operand.words, word_step: operand.word_stride },
            _ => Role::Input { is_streamed: false, stops_at_window: false },
        };
        // A wide access lies along the one loop whose step is 1. It must be aligned, and must not pass that loop's end.
        let has_starts =
            matches!(self.contraction.window(program), Some((window, WindowLoop::K)) if window.start.is_some());
        let is_adjacent = |dim: &&Dim<SymbolicSize>| dim.step_through(&operand.strides) == SymbolicSize::ONE;
        let allowed_by = |dim: &Dim<SymbolicSize>| match is_adjacent(&dim) {
            true if has_starts && *dim == loops.k => 1,
            true => dim.len.power_of_two_factor(),
            false => dim.step_through(&operand.strides).power_of_two_factor(),
        };
        let is_plain = operand.is_array() && operand.words == 1 && loops.all().filter(is_adjacent).count() == 1;
        let alignment = if operand.is_buffer() { alignment[usize::from(is_written)] } else { VECTOR_BYTES };
        let widest = if is_plain { (alignment / ty.size()).max(1) } else { 1 };
        let mut known = steps.map(|step| step.known().filter(|step| (0..=1).contains(step)));
        known.origin = (!steps.iter().any(SymbolicSize::is_negative)).then_some(0);
        kernels::Operand {
            ty,
            role,
            width: loops.all().map(allowed_by).fold(widest, usize::min),
            known,
            distance: None,
        }
    }

    /// The launches of a call with `shape`.
    pub fn fit(
        &self,
        kernels: &[TileKernel],
        program: &Program,
        arrays: &[Array],
        shape: &[usize],
        uniforms: &[u64],
    ) -> Vec<Launch> {
        let (loops, scratch) = (&self.contraction.problem.loops, arrays.len());
        let lens = loops.lens(shape);
        let number = self.grids.iter().position(|grid| lens.m <= grid.longest_m).expect("the last serves the bounds");
        let (grid, results) = (&self.grids[number], lens.batch * lens.m * lens.n);
        let TileLaunch { rows_together, units, unit, jobs, workgroups } = grid.launch(lens);
        let numbers =
            TileNumbers { results, rows_together, units, unit, jobs, workgroups, stack_words: grid.stack_words };

        let launch = |kernel: &TileKernel| {
            let (mut buffers, mut parameters) = (Vec::new(), Vec::new());
            if kernel.part.has_partials() {
                let first = Binding { memory: scratch, offset: grid.partials.offset, bytes: grid.partials.pitch };
                let (columns, pitch) = bind_columns(&self.contraction.reducer.state_types(), first);
                buffers.extend(columns);
                parameters.extend(pitch);
            }
            buffers.extend(kernel.has_stack.then_some(Binding {
                memory: scratch,
                offset: grid.stack.offset,
                bytes: grid.stack.pitch,
            }));
            // A packed side is computed only once for the matrices that share it.
            let packed = self.packed.iter().find(|packed| kernel.part == ContractPart::Pack(packed.side));
            let is_repeated = |dim: &Dim<SymbolicSize>| {
                packed.is_some_and(|packed| {
                    dim.step_through(&program.operands[packed.operand].strides) == SymbolicSize::ZERO
                })
            };
            let all_lens: Vec<usize> =
                loops.all().map(|dim| if is_repeated(dim) { 1 } else { dim.len.at(shape) as usize }).collect();
            parameters
                .extend(all_lens.iter().map(|&len| len as u64).chain(numbers.into_array().map(|number| number as u64)));
            for (number, known) in &kernel.operands {
                let operand = &program.operands[*number];
                let track = Track {
                    origin: loops.origin(&operand.strides, shape),
                    ..self.steps(&operand.strides).map(|step| step.at(shape))
                };
                parameters.extend(
                    track.iter().zip(known.iter()).filter_map(|(step, known)| known.is_none().then_some(step as u64)),
                );
                let packed = self.packed.iter().find(|packed| packed.operand == *number);
                buffers.extend(packed.map(|&PackedSide { offset, bytes, .. }| Binding {
                    memory: scratch,
                    offset,
                    bytes,
                }));
                if let Storage::Buffer(memory) = operand.storage {
                    buffers.push(Binding {
                        memory,
                        offset: 0,
                        bytes: arrays[memory].span_at(shape) * operand.ty.size(),
                    });
                }
            }
            parameters.extend(uniforms);
            let [points, elements] = Contract::PACKED_SQUARE;
            let workgroups = match kernel.part {
                ContractPart::Pack(side) => {
                    let matrices: usize = all_lens[..loops.batch.len()].iter().product();
                    matrices * [lens.m, lens.n][side].div_ceil(points) * lens.k.div_ceil(elements)
                }
                ContractPart::Whole | ContractPart::Units => workgroups,
                ContractPart::Merge => results.div_ceil(Contract::MERGING_THREADS),
            };
            Launch { shader: kernel.shader.clone(), workgroups, buffers, parameters }
        };
        let is_needed = |kernel: &&TileKernel| {
            let suits = matches!(kernel.part, ContractPart::Pack(_)) || kernel.part.has_partials() == (units > 1);
            results > 0 && kernel.grid == number && suits
        };
        kernels.iter().filter(is_needed).map(launch).collect()
    }
}
