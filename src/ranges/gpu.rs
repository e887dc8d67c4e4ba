//! Batched ranges as launches, each for some peers whose sources one binding reaches.

use std::ptr;
use std::sync::Arc;

use foldsmith_gpu::kernels::{KernelSpec, MoveRanges, RangeBatch};
use foldsmith_gpu::{Binding, Failure, Launch, Shader, Staged};
use foldsmith_jit::scalar::Type;
use once_cell::race::OnceBox;

use crate::buffer::{Buffer, Region};
use crate::error::ensure;
use crate::gpu::{PlannedCall, backend, check_workgroups, index_type, refusal, shader, stand_ins};
use crate::{CopyRanges, DType, Error, Ranges, Target};

/// The numbers of peers that kernels are made for. The last takes half of CUDA's room for arguments.
const PEERS: [usize; 3] = [1, 16, 128];

/// A call's first memory is the table.
#[derive(Clone)]
pub(crate) struct RangeCode {
    problem: CopyRanges,
    target: Target,
    kernel: MoveRanges,
    /// The most sources of one launch.
    most_peers: usize,
    /// For each of `PEERS`, with narrow and with wide indices.
    variants: Arc<[[OnceBox<Arc<Shader>>; 2]; PEERS.len()]>,
}

/// A buffer of a call, and its address on the device.
#[derive(Clone, Copy)]
struct Located {
    binding: Binding,
    address: usize,
}

impl RangeCode {
    fn plan(problem: &CopyRanges, target: Target) -> Result<Self, Error> {
        let kernel = MoveRanges {
            fold: problem.each.fold()?,
            accumulates: problem.each.accumulate,
            keeps_bits: problem.keeps_bits(),
            coalesces: problem.coalesce,
            peers: PEERS[0],
            index: Type::U32,
        };
        let has_one_address_space = backend(target).capabilities().has_one_address_space;
        let most_peers = if has_one_address_space { PEERS[PEERS.len() - 1] } else { 1 };
        Ok(Self { problem: problem.clone(), target, kernel, most_peers, variants: Arc::default() })
    }

    /// The distances between the sources are not known yet, so no launch can reach several.
    pub fn plan_call(problem: &CopyRanges, ranges: &Ranges, target: Target) -> Result<PlannedCall, Error> {
        let (code, each) = (Self { most_peers: 1, ..Self::plan(problem, target)? }, &problem.each);
        let sources = ranges.0.source_lens.iter().map(|&len| (each.dtype, len));
        let [table, destination] = [(DType::U8, ranges.0.table.size()), (each.output_dtype, ranges.0.destination_len)];
        let buffers = stand_ins([table].into_iter().chain(sources).chain([destination]));
        let launches = code.launches_on_device(ranges, &buffers)?;
        Ok(PlannedCall { launches, inputs: buffers.len() - 1, outputs: 1, scratch_bytes: 0 })
    }

    /// Compiles the kernel for one source of a usual length. Others are compiled when they are first met.
    pub fn compile(problem: &CopyRanges, target: Target) -> Result<Self, Error> {
        let code = Self::plan(problem, target)?;
        backend(target).check()?;
        backend(target).prepare(&[code.variant(1, Type::U32).1])?;
        Ok(code)
    }

    fn variant(&self, peers: usize, index: Type) -> (MoveRanges, Arc<Shader>) {
        let class = PEERS.partition_point(|&most| most < peers);
        let kernel = MoveRanges { peers: PEERS[class], index, ..self.kernel.clone() };
        let variant = &self.variants[class][usize::from(index == Type::U64)];
        (kernel.clone(), variant.get_or_init(|| Box::new(shader(KernelSpec::Ranges(kernel)))).clone())
    }

    /// Cuts the table, the sources and the destination to what a call may touch. Each comes with its address space.
    pub(crate) fn check_buffers(
        &self,
        ranges: &Ranges,
        untyped: &[Buffer],
        given: [usize; 2],
    ) -> Result<Vec<Buffer>, Error> {
        let (problem, peers) = (&self.problem, ranges.0.source_lens.len());
        ensure!(
            given == [1 + peers, 1],
            Buffer,
            "the ranges take their table and {peers} source(s) as inputs, and 1 output, and were given {} and {}",
            given[0],
            given[1]
        );
        let typed = |position: usize, dtype| (untyped[position].0, Region { dtype, ..untyped[position].1 });
        let (written, destination) = typed(1 + peers, problem.each.output_dtype);
        let destination = problem.destination(ranges, destination)?;
        let (space, table) = untyped[0];
        let (table, alignment) = (table.first(ranges.0.table.size(), DType::U8, "table")?, MoveRanges::ENTRY_BYTES);
        ensure!(
            table.address.is_multiple_of(alignment),
            Buffer,
            "the table does not start at a multiple of {alignment} bytes"
        );
        ensure!(space != written || !table.overlaps(destination), Buffer, "the destination overlaps the table");
        let sources = (0..peers).map(|peer| {
            let (space, source) = typed(1 + peer, problem.each.dtype);
            Ok((space, problem.source(ranges, peer, source, (space == written).then_some(destination))?))
        });
        [Ok((space, table))].into_iter().chain(sources).chain([Ok((written, destination))]).collect()
    }

    /// For buffers that were checked, and are aligned to their elements.
    pub(crate) fn launches_on_device(&self, ranges: &Ranges, buffers: &[Buffer]) -> Result<Vec<Launch>, Error> {
        let locate = |memory: usize| {
            let Region { address, bytes, .. } = buffers[memory].1;
            Located { binding: Binding { memory, offset: 0, bytes }, address }
        };
        let last = buffers.len() - 1;
        self.launches(ranges, &(1..last).map(locate).collect::<Vec<_>>(), locate(last))
    }

    fn launches(&self, ranges: &Ranges, sources: &[Located], destination: Located) -> Result<Vec<Launch>, Error> {
        let (table, sizes) = (&ranges.0.table, [self.kernel.fold.source.size(), self.kernel.fold.destination.size()]);
        let mut launches = Vec::new();
        for (first_peer, sources) in (0..).step_by(self.most_peers).zip(sources.chunks(self.most_peers)) {
            let (entries, elements) = table.of_peers(first_peer..first_peer + sources.len());
            // An empty source may have any address.
            let filled = sources.iter().filter(|source| source.binding.bytes > 0);
            let lowest = filled.clone().min_by_key(|source| source.address);
            let Some(lowest) = lowest.filter(|_| elements > 0) else { continue };
            let bytes = filled.map(|source| source.address - lowest.address + source.binding.bytes).fold(0, usize::max);
            let place = |source: &Located| [source.address.saturating_sub(lowest.address), source.binding.bytes];
            let batch = RangeBatch {
                entries,
                elements,
                first_peer,
                sources: sources.iter().map(|source| place(source).map(|bytes| bytes / sizes[0])).collect(),
                destination_len: ranges.0.destination_len,
                addresses: [lowest.address / sizes[0], destination.address / sizes[1]],
            };
            let index = index_type((bytes / sizes[0]).max(batch.destination_len).max(table.size() / size_of::<u32>()));
            let (kernel, shader) = self.variant(sources.len(), index);
            let (workgroups, parameters) = kernel.launch(&batch);
            check_workgroups(workgroups)?;
            let table = Binding { memory: 0, offset: 0, bytes: table.size() };
            let buffers = vec![table, Binding { bytes, ..lowest.binding }, destination.binding];
            launches.push(Launch { shader, workgroups, buffers, parameters });
        }
        Ok(launches)
    }

    /// # Safety
    /// The buffers must be host memory, of the lengths that the ranges were checked for.
    pub unsafe fn run_on_host(&self, ranges: &Ranges, sources: &[Region], destination: Region) -> Result<(), Error> {
        let (runs, size) = (ranges.0.runs.all(), destination.dtype.size());
        if runs.is_empty() {
            return Ok(());
        }
        let zeros = |bytes: usize| Failure::zeros(bytes).map_err(refusal);
        let mut packed = zeros(sources.iter().fold(0, |bytes, source| source.bytes.saturating_add(bytes)))?;
        let (mut located, mut offset) = (Vec::new(), 0);
        for &source in sources {
            // SAFETY: the caller's promise.
            packed[offset..][..source.bytes].copy_from_slice(unsafe { source.as_slice() });
            located.push(Located { binding: Binding { memory: 1, offset, bytes: source.bytes }, address: offset });
            offset += source.bytes;
        }
        let staged = Located { binding: Binding { memory: 2, offset: 0, bytes: destination.bytes }, address: 0 };
        let launches = self.launches(ranges, &located, staged)?;

        // Only the ranges are copied, since the gaps between them may be someone else's.
        let written = runs.iter().map(|run| run.destination * size..(run.destination + run.size) * size);
        let mut before = zeros(destination.bytes)?;
        // SAFETY: the caller's promise. The memories are those that the launches were fitted to.
        unsafe {
            for run in written.clone().filter(|_| self.kernel.accumulates) {
                let held = Region { address: destination.address + run.start, bytes: run.len(), ..destination };
                before[run].copy_from_slice(held.as_slice());
            }
            let memories = [Staged::Input(ranges.table()?), Staged::Input(&packed), Staged::Updated(&before)];
            let after = backend(self.target).run(&launches, &memories)?.remove(0);
            for run in written {
                ptr::with_exposed_provenance_mut::<u8>(destination.address + run.start)
                    .copy_from(after[run.clone()].as_ptr(), run.len());
            }
        }
        Ok(())
    }
}
