//! A tensor reduction as launches.

use std::borrow::Cow;
use std::sync::Arc;

use foldsmith_balancer::grid::tuning::VECTOR_BYTES;
use foldsmith_balancer::grid::{Grid, Leaf, Sweep};
use foldsmith_balancer::{Axis, Problem};
use foldsmith_gpu::kernels::{Fold, Recipe};
use foldsmith_gpu::{Binding, Launch, Shader, Staged};
use foldsmith_jit::reducer::Reducer;
use foldsmith_targets::DefaultFloatMode;
use once_cell::race::OnceBox;

use super::listing::listing;
use super::sweep::sweep_arguments;
use super::{backend, check_workgroups, index_type, shader, unaligned_scratch_bytes};
use crate::buffer::Region;
use crate::tensor::{Geometry, Listing};
use crate::{Error, Order, Target};

/// Powers of two from one element to a vector of bytes.
const ALIGNMENTS: usize = VECTOR_BYTES.ilog2() as usize + 1;

/// A call's memories are the input, each output, and the scratch.
pub(crate) struct TensorCode {
    pub(super) geometry: Geometry,
    pub(super) target: Target,
    reducer: Reducer,
    order: Order,
    /// From an aligned address, for every variant.
    pub(super) aligned_scratch_bytes: usize,
    /// For each alignment of the input, and of the outputs.
    variants: [[OnceBox<Variant>; ALIGNMENTS]; ALIGNMENTS],
}

struct Variant {
    grid: Grid,
    shaders: Vec<Arc<Shader>>,
    at_bounds: Vec<Launch>,
}

impl TensorCode {
    /// Compiles the kernels for aligned buffers. Others are compiled when they are first met.
    pub fn compile(geometry: &Geometry, order: Order, target: Target) -> Result<Self, Error> {
        backend::check(target)?;
        let code = Self::plan(geometry, order, target);
        backend::prepare(target, &code.variant([0; 2])?.shaders)?;
        Ok(code)
    }

    /// For a log: the launches at the bounds, for the least aligned buffers met so far.
    pub fn summary(&self) -> String {
        self.variants
            .iter()
            .flatten()
            .find_map(OnceBox::get)
            .map(|variant| super::summary(&variant.at_bounds))
            .unwrap_or_default()
    }

    pub(super) fn plan(geometry: &Geometry, order: Order, target: Target) -> Self {
        let reducer = geometry.op.reducer(geometry.dtype, geometry.output_dtype);
        let mut code = Self {
            geometry: geometry.clone(),
            target,
            reducer: reducer.with_one_pass().unwrap_or(reducer),
            order,
            aligned_scratch_bytes: 0,
            variants: Default::default(),
        };
        let scratch = |power: usize| code.grid([1 << power, 1]).scratch_bytes;
        code.aligned_scratch_bytes = (0..ALIGNMENTS).map(scratch).fold(0, usize::max);
        code
    }

    pub fn explain(geometry: &Geometry, order: Order, target: Target) -> Result<Listing, Error> {
        let code = Self::plan(geometry, order, target);
        let Variant { grid, shaders, .. } = code.variant([0; 2])?;
        Ok(listing(target, grid, shaders, &geometry.bounds))
    }

    /// At any alignment.
    pub fn scratch_bytes(&self) -> usize {
        unaligned_scratch_bytes(self.aligned_scratch_bytes)
    }

    pub(super) fn output_count(&self) -> usize {
        self.reducer.finish.results().len()
    }

    fn grid(&self, alignment: [usize; 2]) -> Grid {
        // An empty axis is planned as one that may be empty. The strides of an empty buffer may be anything.
        let sizes = self.geometry.sizes(&self.geometry.bounds);
        let within = |stride: Option<isize>, span: usize| stride.map(|stride| if span == 0 { 0 } else { stride });
        let plannable = |axis: &Axis| Axis {
            len: axis.len.max(1),
            dynamic: axis.dynamic || axis.len == 0,
            stride: within(axis.stride, sizes.input_span),
            output_stride: within(axis.output_stride, sizes.output_span),
            ..*axis
        };
        let axes: Vec<Axis> = self.geometry.axes.iter().map(plannable).collect();
        let problem = Problem {
            axes: &axes,
            memory_order: self.order == Order::Memory,
            traits: self.reducer.traits(),
            fusion: None,
        };
        Grid::new(&problem, backend::device(self.target, alignment))
    }

    /// For an input at one address, and outputs whose addresses together have the bits of another.
    fn variant(&self, addresses: [u64; 2]) -> Result<&Variant, Error> {
        let geometry = &self.geometry;
        let power = |address: u64, size: usize| (address | VECTOR_BYTES as u64).trailing_zeros() - size.ilog2();
        let powers = [power(addresses[0], geometry.dtype.size()), power(addresses[1], geometry.output_dtype.size())];
        let slot = &self.variants[powers[0] as usize][powers[1] as usize];
        if let Some(variant) = slot.get() {
            return Ok(variant);
        }
        let _mode = DefaultFloatMode::enter();
        let (grid, sizes) = (self.grid(powers.map(|power| 1 << power)), geometry.sizes(&geometry.bounds));
        let largest = [sizes.input_span, sizes.output_span, sizes.count, sizes.results, grid.scratch_bytes];
        let index = index_type(largest.into_iter().fold(0, usize::max));
        let over_states = self.reducer.over_states();
        let shader_of = |sweep: &Sweep| {
            check_workgroups(sweep.sizes(&geometry.bounds).workgroups())?;
            let reducer = if sweep.layout.leaf == Leaf::Elements { &self.reducer } else { &over_states }.clone();
            let fold = Fold {
                reducer,
                layout: sweep.layout,
                known: sweep.known_sizes(),
                index,
                finishes: sweep.sink.is_none(),
                fused: None,
            };
            Ok(shader(Recipe::Fold(Box::new(fold))))
        };
        let shaders: Vec<_> = grid.sweeps.iter().map(shader_of).collect::<Result<_, Error>>()?;
        let at_bounds = self.fit(&grid, &shaders, &geometry.bounds);
        Ok(slot.get_or_init(|| Box::new(Variant { grid, shaders, at_bounds })))
    }

    /// The launches for a shape within the bounds. `addresses` are as for `variant`, and multiples of the elements' sizes.
    pub(super) fn launches(&self, shape: &[usize], addresses: [u64; 2]) -> Result<Cow<'_, [Launch]>, Error> {
        let Variant { grid, shaders, at_bounds } = self.variant(addresses)?;
        Ok(if *shape == *self.geometry.bounds {
            Cow::Borrowed(at_bounds)
        } else {
            Cow::Owned(self.fit(grid, shaders, shape))
        })
    }

    fn fit(&self, grid: &Grid, shaders: &[Arc<Shader>], shape: &[usize]) -> Vec<Launch> {
        let _mode = DefaultFloatMode::enter();
        let (geometry, outputs) = (&self.geometry, self.output_count());
        let spans = geometry.sizes(shape);
        let whole = |memory, bytes| Binding { memory, offset: 0, bytes };
        let state = self.reducer.state_types();
        let launch = |(sweep, shader): (&Sweep, &Arc<Shader>)| {
            let sizes = sweep.sizes(shape);
            let (mut buffers, mut parameters) = sweep_arguments(sweep, &sizes, &state, (1 + outputs, 0));
            if sweep.source.is_none() {
                buffers.insert(0, whole(0, spans.input_span * geometry.dtype.size()));
            }
            if sweep.sink.is_none() {
                buffers.extend(
                    (1..=outputs).map(|memory| whole(memory, spans.output_span * geometry.output_dtype.size())),
                );
                let totals = self.reducer.totals.iter();
                parameters.extend(totals.map(|total| total.value(spans.count, geometry.correction).bits));
            }
            Launch { shader: shader.clone(), workgroups: sizes.workgroups(), buffers, parameters }
        };
        grid.sweeps.iter().zip(shaders).map(launch).filter(|launch| launch.workgroups > 0).collect()
    }

    /// # Safety
    /// The buffers must be host memory, cut to what a call with `shape` touches.
    pub unsafe fn run_on_host(&self, shape: &[usize], input: Region, outputs: &[Region]) -> Result<(), Error> {
        // Copies are aligned. The interpreter pretends that they are not, which checks those kernels too.
        let pretend = |region: &Region| {
            let is_kept = self.target == Target::GpuInterpreter && region.address.is_multiple_of(region.dtype.size());
            if is_kept { region.address as u64 } else { 0 }
        };
        let launches = self.launches(shape, [pretend(&input), pretend(&outputs[0])])?;
        // SAFETY: the caller's promise.
        let mut memories = vec![Staged::Input(unsafe { input.as_slice() })];
        memories.extend(outputs.iter().map(|output| Staged::Output(output.bytes)));
        memories.push(Staged::Scratch(self.aligned_scratch_bytes));
        // SAFETY: the memories are those that the launches were fitted to.
        let results = unsafe { backend::run(self.target, &launches, &memories) }?;

        for (output, bytes) in outputs.iter().zip(results) {
            // SAFETY: the caller's promise.
            unsafe { output.scatter(&self.geometry.output_axes(shape), &bytes) };
        }
        Ok(())
    }
}
