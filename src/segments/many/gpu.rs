//! A list of tensors as launches. A call's memories are the tensors, the outputs and the scratch.

use std::sync::Arc;

use foldsmith_balancer::grid::tuning::{LIST_WORKGROUP, VECTOR_BYTES};
use foldsmith_balancer::grid::{Device, Grid, Layout, SCRATCH_ALIGNMENT};
use foldsmith_gpu::kernels::{KernelSpec, ListEntry, ListFold, ListStage, bind_columns};
use foldsmith_gpu::{Binding, Failure, Launch, Shader, Staged};
use foldsmith_jit::scalar::Type;

use super::kernel::List;
use super::state_program;
use crate::buffer::Buffer;
use crate::error::ensure;
use crate::explanation::Listing;
use crate::gpu::{backend, index_type, listing_of, refusal, shader};
use crate::program::Space;
use crate::segments::CheckedSegmentReduce;
use crate::{Error, Target};

/// Threads lie over each chunk as the planner lays them over a tensor of this length.
const PLANNED_LEN: usize = 1 << 30;

pub(crate) struct GpuList {
    target: Target,
    /// The elements that one workgroup reduces.
    chunk_len: usize,
    element_bytes: usize,
    state: Vec<Type>,
    index: Type,
    reduce_chunks: Arc<Shader>,
    merge: Arc<Shader>,
}

/// A tensor of a call, and its address on the device.
#[derive(Clone, Copy)]
struct Located {
    binding: Binding,
    address: usize,
}

impl GpuList {
    pub(super) fn compile(definition: &CheckedSegmentReduce, target: Target) -> Result<Self, Error> {
        let code = Self::plan(definition, target)?;
        backend(target).prepare(&code.shaders()).map(|()| code)
    }

    /// The same without a device, and without compiling.
    pub(super) fn plan(definition: &CheckedSegmentReduce, target: Target) -> Result<Self, Error> {
        let (ragged, element_bytes) = (&definition.variants[0], definition.dtype.size());
        let capabilities = backend(target).capabilities();
        // A launch that spans several buffers needs 64-bit offsets. A target that binds each buffer on its own may lack
        // such integers, and cannot choose the width of its loads from an address.
        let (index, alignment) = match capabilities.has_one_address_space {
            true => (Type::U64, VECTOR_BYTES / element_bytes),
            false => (Type::U32, 1),
        };
        let program = state_program(definition, Space::new(&[PLANNED_LEN], None, &[])?)?;
        let (axes, bounds) = program.space.for_planning();
        let device = Device {
            most_in_cluster: 1,
            rows_lie_alike: true,
            favours_wide_loads: capabilities.favours_wide_loads,
            most_threads: LIST_WORKGROUP,
            processors: capabilities.processors,
            alignment,
        };
        let planned = Grid::new(&program.problem(&program.stages, &axes, &bounds, false), device).launches[0].layout;
        let layout = Layout { blocks: LIST_WORKGROUP / planned.team, ..planned };

        let shaders = [ListStage::Chunks, ListStage::Merge]
            .map(|stage| shader(KernelSpec::List(Box::new(ListFold { ragged: ragged.clone(), layout, index, stage }))));
        let ([reduce_chunks, merge], state) = (shaders, ragged.reducer.state_types());
        Ok(Self { target, chunk_len: layout.chunk(), element_bytes, state, index, reduce_chunks, merge })
    }

    fn shaders(&self) -> [Arc<Shader>; 2] {
        [self.reduce_chunks.clone(), self.merge.clone()]
    }

    pub(super) fn listing(&self) -> Listing {
        let plan = format!("a workgroup for each chunk of {} elements, and then one for each tensor", self.chunk_len);
        Listing { plan, ..listing_of(self.target, &self.shaders()) }
    }

    /// The bytes of each word's column of states.
    fn pitch(&self, lens: impl Iterator<Item = usize>) -> usize {
        let chunks = lens.fold(0, |chunks, len| len.div_ceil(self.chunk_len).saturating_add(chunks));
        let widest = self.state.iter().map(|ty| ty.size()).fold(1, usize::max);
        (chunks.clamp(1, ListEntry::MOST_CHUNKS) * widest).next_multiple_of(SCRATCH_ALIGNMENT)
    }

    /// The scratch for tensors of these lengths, if it starts at an aligned address.
    pub fn aligned_scratch_bytes(&self, lens: impl Iterator<Item = usize>) -> usize {
        self.pitch(lens) * self.state.len()
    }

    /// For buffers that are aligned to their elements.
    pub fn launches_on_device(&self, list: List) -> Result<Vec<Launch>, Error> {
        let locate = |(memory, (_, tensor)): (usize, &Buffer)| Located {
            binding: Binding { memory, offset: 0, bytes: tensor.bytes },
            address: tensor.address,
        };
        self.launches(list, &list.tensors.iter().enumerate().map(locate).collect::<Vec<_>>(), list.tensors.len())
    }

    /// The outputs and then the scratch are the memories from `first_output` on.
    fn launches(&self, list: List, tensors: &[Located], first_output: usize) -> Result<Vec<Launch>, Error> {
        let (mut entries, mut chunks) = (Vec::with_capacity(tensors.len()), 0usize);
        for (tensor, len) in list.lens().enumerate() {
            entries.push(ListEntry { len, first_chunk: chunks, offset: list.place(tensor) });
            chunks += len.div_ceil(self.chunk_len);
        }
        let (limit, target, pitch) = (ListEntry::MOST_CHUNKS, self.target, self.pitch(list.lens()));
        ensure!(chunks < limit, Shape, "the tensors take {chunks} workgroups, and must take fewer than {limit}");
        let largest = list.lens().fold(pitch * self.state.len(), usize::max);
        let fits = self.index == Type::U64 || index_type(largest) == Type::U32;
        ensure!(fits, Shape, "on {target}, each tensor of a list must have fewer than 2^31 elements");

        let scratch = Binding { memory: first_output + list.outputs.len(), offset: 0, bytes: pitch };
        let (states, pitch) = bind_columns(&self.state, scratch);
        let reaches_every_tensor = backend(target).capabilities().has_one_address_space;
        let batch = if reaches_every_tensor { ListStage::Chunks.capacity() } else { 1 };
        let batches = tensors.chunks(batch).zip(entries.chunks(batch));
        let mut launches: Vec<Launch> =
            batches.filter_map(|(tensors, entries)| self.chunks_launch(tensors, entries, &states, pitch)).collect();

        let outputs = (first_output..).zip(list.outputs);
        let outputs = outputs.map(|(memory, (_, output))| Binding { memory, offset: 0, bytes: output.bytes });
        launches.extend(entries.chunks(ListStage::Merge.capacity()).map(|entries| Launch {
            shader: self.merge.clone(),
            workgroups: entries.len(),
            buffers: states.iter().copied().chain(outputs.clone()).collect(),
            parameters: pitch.into_iter().chain(ListStage::Merge.table(entries.iter().copied())).collect(),
        }));
        Ok(launches)
    }

    /// The launch that stores the states of some tensors, unless they are all empty. It reaches them all through one
    /// binding, which starts at the lowest.
    fn chunks_launch(
        &self,
        tensors: &[Located],
        entries: &[ListEntry],
        states: &[Binding],
        pitch: Option<u64>,
    ) -> Option<Launch> {
        // An empty tensor may have any address.
        let filled = tensors.iter().filter(|tensor| tensor.binding.bytes > 0);
        let lowest = filled.clone().min_by_key(|tensor| tensor.address)?;
        let bytes = filled.map(|tensor| tensor.address - lowest.address + tensor.binding.bytes).max()?;
        let table = ListStage::Chunks.table(tensors.iter().zip(entries).map(|(tensor, &entry)| ListEntry {
            offset: tensor.address.saturating_sub(lowest.address) / self.element_bytes,
            ..entry
        }));
        Some(Launch {
            shader: self.reduce_chunks.clone(),
            workgroups: entries.iter().map(|entry| entry.len.div_ceil(self.chunk_len)).sum(),
            buffers: [&[Binding { bytes, ..lowest.binding }; 2], states].concat(),
            parameters: pitch.into_iter().chain([(lowest.address / self.element_bytes) as u64]).chain(table).collect(),
        })
    }

    /// Runs on a packed copy of the tensors, and returns the launches for a log.
    ///
    /// # Safety
    /// The buffers must be host memory that is borrowed for the whole call, the outputs exclusively.
    pub(super) unsafe fn run_on_host(&self, list: List) -> Result<Vec<Launch>, Error> {
        let is_mimicked = backend(self.target).capabilities().mimics_host_alignment;
        let (mut located, mut end) = (Vec::new(), 0usize);
        for (_, tensor) in list.tensors {
            let skew = if is_mimicked { tensor.address % VECTOR_BYTES } else { 0 };
            let offset = end.next_multiple_of(VECTOR_BYTES) + skew - skew % self.element_bytes;
            located.push(Located { binding: Binding { memory: 0, offset, bytes: tensor.bytes }, address: offset });
            end = offset + tensor.bytes;
        }
        let launches = self.launches(list, &located, 1)?;
        if launches.is_empty() {
            return Ok(launches);
        }
        let mut packed = Failure::zeros(end).map_err(refusal)?;
        for ((_, tensor), Located { address, .. }) in list.tensors.iter().zip(located) {
            // SAFETY: the caller's promise.
            packed[address..][..tensor.bytes].copy_from_slice(unsafe { tensor.as_slice() });
        }
        let mut memories = vec![Staged::Input(&packed)];
        memories.extend(list.outputs.iter().map(|(_, output)| Staged::Output(output.bytes)));
        memories.push(Staged::Scratch(self.aligned_scratch_bytes(list.lens())));
        // SAFETY: the memories are those that the launches were fitted to.
        let results = unsafe { backend(self.target).run(&launches, &memories) }?;
        for ((_, output), bytes) in list.outputs.iter().zip(results) {
            for place in (0..list.tensors.len()).map(|tensor| list.place(tensor)) {
                // SAFETY: the output was checked to have this place, and the caller vouches for it.
                unsafe { output.store(place, &bytes[place * output.dtype.size()..]) };
            }
        }
        Ok(launches)
    }
}

/// No test can afford a tensor whose merge takes every loop, so this one makes up the states of its chunks.
#[test]
fn the_chunks_of_a_huge_tensor_merge_in_the_documented_order() {
    use foldsmith_gpu::interpret::{self, Imitated};

    use crate::buffer::Region;
    use crate::{DType, Op, ReduceMany};

    let kernel = ReduceMany::new(Op::Sum, DType::F64).target(Target::GpuInterpreter).compile().unwrap();
    let (code, mut rng) = (kernel.parts().1.unwrap(), fastrand::Rng::with_seed(1));
    let states: Vec<f64> = (0..530_001).map(|_| rng.f64() - 0.5).collect();
    let region = |address, len: usize| (0, Region { dtype: DType::F64, address, bytes: len * size_of::<f64>() });
    let mut buffers = [region(16, states.len() * code.chunk_len - 1), region(0, 1)];
    let launches = code.launches_on_device(kernel.check(&mut buffers, [1, 1], None).unwrap()).unwrap();
    let memories = [Staged::Input(&[]), Staged::Output(8), Staged::Input(bytemuck::cast_slice(&states))];
    let merged = interpret::run(&launches[1..], &memories, Imitated::Subgroups(32)).unwrap();

    let mut level = states.clone();
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair.iter().sum()).collect();
    }
    assert_eq!(merged, [level[0].to_le_bytes()]);
}
