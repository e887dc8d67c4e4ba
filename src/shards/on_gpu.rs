//! Reduces a shard to its entries on a GPU.
//!
//! The kernels of all entries make one list of launches, so the host waits once. Only the entries are copied back.

use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::BLOCK;
use foldsmith_gpu::{Binding, Launch, Staged};

use super::code::{self, Reduction, Source};
use super::entries::Entries;
use super::entry::{Content, Entry};
use super::loose::Loose;
use super::view::{GatherStep, View};
use crate::buffer::Region;
use crate::gpu::{alignment_of, backend};
use crate::{DType, Error, Input, Reduce, Target};

/// The numbers of the launches' memories. From `FIRST_OUTPUT` on, each entry has one.
const INPUT: usize = 0;
const SCRATCH: usize = 1;
const PACKED: usize = 2;
const FIRST_OUTPUT: usize = 3;

/// A subtree that has to be packed is split until its copy takes at most this much device memory, or is one block.
const MOST_PACKED_BYTES: usize = 64 << 20;

/// Runs launches and returns the contents of their outputs. Their memory 0 is the shard, and the others are given.
pub(crate) type Runner<'a> = &'a dyn Fn(&[Launch], &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Error>;

/// Some tuples in one of the launches' memories, whose first `bytes` are cut into a column for each word.
#[derive(Clone, Copy)]
struct Place {
    memory: usize,
    bytes: usize,
    /// The words before the first tuple, in each column.
    skip: usize,
}

/// The launches for one shard, as they are collected.
struct Batch<'a> {
    view: View<'a>,
    target: Target,
    /// The shard on the device. Its address decides how wide the kernels' loads may be.
    input: Region,
    launches: Vec<Launch>,
    scratch_bytes: usize,
    packed_bytes: usize,
    /// The positions that each output stands for, and its size.
    outputs: Vec<(Range<usize>, usize)>,
}

/// The entries of a shard in host memory, which is copied to the device once. `host` merges them where they meet.
pub(super) fn entries_from_host(
    view: &View,
    input: Input<'_>,
    target: Target,
    host: Reduction<'_>,
) -> Result<Entries, Error> {
    let run = |launches: &[Launch], others: &[Staged<'_>]| {
        // SAFETY: `Batch::add` keeps each binding within its memory.
        unsafe { backend(target).run(launches, &[&[Staged::Input(input.bytes())], others].concat()) }
    };
    // The copy is aligned, wherever the original lies.
    entries(view, Region { address: 0, ..input.0 }, target, &run, host)
}

/// The entries of a shard that lies at `input` on the device.
pub(super) fn entries(
    view: &View,
    input: Region,
    target: Target,
    run: Runner<'_>,
    host: Reduction<'_>,
) -> Result<Entries, Error> {
    let (problem, mut entries) = (view.problem, Entries::default());
    let (launches, outputs) = (Vec::new(), Vec::new());
    let mut batch = Batch { view: view.clone(), target, input, launches, scratch_bytes: 0, packed_bytes: 0, outputs };
    if input.bytes == 0 {
        return Ok(entries);
    }
    fuse_outermost_run(&mut batch.view);
    for positions in problem.entries(&view.rows) {
        if problem.is_loose(&positions) {
            let elements = batch.new_output(&positions, problem.element_bytes(positions.len()));
            batch.gather(&positions, elements)?;
        } else {
            batch.reduce(positions)?;
        }
    }

    let mut memories = vec![Staged::Scratch(batch.scratch_bytes), Staged::Scratch(batch.packed_bytes)];
    memories.extend(batch.outputs.iter().map(|&(_, bytes)| Staged::Output(bytes)));
    for ((positions, _), mut bytes) in batch.outputs.into_iter().zip(run(&batch.launches, &memories)?) {
        let content = if problem.is_loose(&positions) {
            Content::Loose(Loose::of_elements(Arc::new(bytes)))
        } else {
            view.offset_indices(&mut bytes);
            Content::States(Arc::new(bytes))
        };
        entries = entries.with(host, Entry { positions, content })?;
    }
    Ok(entries)
}

/// Joins neighbouring axes of the outermost run that step as one. If all do, any range of positions is a single slice.
fn fuse_outermost_run(View { problem, shape, strides, .. }: &mut View) {
    let mut inner = problem.run().end - 1;
    for axis in problem.run().rev().skip(1) {
        if shape[inner] > 1 && (shape[axis] == 1 || strides[axis] == strides[inner] * shape[inner] as isize) {
            shape[inner] *= shape[axis];
            shape[axis] = 1;
        } else {
            inner = axis;
        }
    }
}

impl Batch<'_> {
    /// Adds the launches that leave the states of `positions`: a subtree or, for an exact reducer, the whole shard.
    fn reduce(&mut self, positions: Range<usize>) -> Result<(), Error> {
        let problem = self.view.problem;
        if let [slice] = &self.view.slices(&positions)[..] {
            let states = self.new_output(&positions, problem.state_bytes());
            return self.add(self.view.reduce(&slice.shape), Source::Elements, self.input_from(slice.skip), states);
        }
        // No shape and strides describe just these positions, so they are first packed into a dense array.
        let bytes = problem.element_bytes(positions.len());
        if bytes > MOST_PACKED_BYTES && positions.len() > BLOCK {
            let middle = positions.start + positions.len() / 2;
            self.reduce(positions.start..middle)?;
            return self.reduce(middle..positions.end);
        }
        self.packed_bytes = self.packed_bytes.max(bytes);
        let packed = Place { memory: PACKED, bytes, skip: 0 };
        self.gather(&positions, packed)?;
        let (reduce, source) = problem.reduce_gathered(positions.len());
        let states = self.new_output(&positions, problem.state_bytes());
        self.add(reduce, source, packed, states)
    }

    /// Adds the launches that store the elements at `positions`.
    fn gather(&mut self, positions: &Range<usize>, into: Place) -> Result<(), Error> {
        for GatherStep { reduce, input_skip, output_skip } in self.view.gather(positions) {
            self.add(reduce, Source::Elements, self.input_from(input_skip), Place { skip: output_skip, ..into })?;
        }
        Ok(())
    }

    fn input_from(&self, skip: usize) -> Place {
        Place { memory: INPUT, bytes: self.input.bytes, skip }
    }

    fn new_output(&mut self, positions: &Range<usize>, bytes: usize) -> Place {
        self.outputs.push((positions.clone(), bytes));
        Place { memory: FIRST_OUTPUT + self.outputs.len() - 1, bytes, skip: 0 }
    }

    /// Adds the launches of one kernel, and points their bindings into the batch's memories.
    fn add(&mut self, reduce: Reduce, source: Source, from: Place, to: Place) -> Result<(), Error> {
        let kernel = code::kernel(reduce.threads(1), source, Some(self.target))?;
        let (code, shape) = kernel.gpu_code();
        let read = kernel.input_columns(from.bytes, from.skip).map(|bytes| (from.memory, bytes));
        let written = kernel.output_columns(to.bytes, to.skip).map(|bytes| (to.memory, bytes));
        let inputs = read.len();
        let operands: Vec<(usize, Range<usize>)> = read.chain(written).collect();

        let buffer = |(memory, bytes): &(usize, Range<usize>)| {
            let base = if *memory == INPUT { self.input.address } else { 0 };
            (0, Region { dtype: DType::U8, address: base + bytes.start, bytes: bytes.len() })
        };
        let alignment = alignment_of(&operands.iter().map(buffer).collect::<Vec<_>>(), inputs);
        for mut launch in code.launches(shape, alignment, &[])?.into_owned() {
            for Binding { memory, offset, .. } in &mut launch.buffers {
                // The kernel's own memories are its operands, and then its scratch.
                (*memory, *offset) = match operands.get(*memory) {
                    Some((shared, bytes)) => (*shared, bytes.start + *offset),
                    None => (SCRATCH, *offset),
                };
            }
            self.launches.push(launch);
        }
        self.scratch_bytes = self.scratch_bytes.max(code.aligned_scratch_bytes);
        Ok(())
    }
}
