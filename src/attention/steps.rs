//! Compiles attention's steps, and collects them and their temporary arrays into a sequence.

use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::checked::CheckedAttention;
use super::view::{COLUMN, View};
use crate::executable::{Executable, Lowered, Memory, Sequence, Step, TEMPORARY_ALIGNMENT};
use crate::program::TileWindow;
use crate::target::Purpose;
use crate::{DType, Error, Expr, Fuse, Target};

/// Threads take whole jobs if each gets at least this many. Otherwise they share each step.
const JOBS_PER_THREAD: usize = 4;

/// The range of keys that each query may see, as `I32`s.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    /// `None` if all are 0.
    pub starts: Option<View>,
    pub ends: View,
}

/// The axis of a matrix product along which the keys lie.
#[derive(Clone, Copy)]
pub(super) enum Keys {
    /// The product's columns.
    Kept,
    Reduced,
}

pub(super) struct Steps {
    /// The steps before all jobs, and then each job's.
    lists: Vec<Vec<Step>>,
    compiled: FxHashMap<(Fuse, Option<TileWindow>), Arc<Executable>>,
    /// The threads that take jobs, and those of each step.
    threads: [usize; 2],
    target: Target,
    /// The target to ask for. Without one, a step may fall back to another target.
    named_target: Option<Target>,
    purpose: Purpose,
    shared_bytes: usize,
    /// What the current job has of its own memory, and the most that any has had.
    own_bytes: [usize; 2],
}

impl Windows {
    pub fn map(self, change: impl Fn(View) -> View) -> Self {
        Self { starts: self.starts.map(&change), ends: change(self.ends) }
    }

    /// The ends, and then any starts.
    pub fn views(self) -> impl Iterator<Item = View> {
        [self.ends].into_iter().chain(self.starts)
    }
}

impl Steps {
    pub fn new(&CheckedAttention { threads, target, named_target, .. }: &CheckedAttention, purpose: Purpose) -> Self {
        let (lists, compiled) = (vec![Vec::new()], FxHashMap::default());
        Self {
            lists,
            compiled,
            threads: [1, threads],
            target,
            named_target,
            purpose,
            shared_bytes: 0,
            own_bytes: [0; 2],
        }
    }

    /// Decides how threads share this many jobs. All later steps belong to those.
    pub fn expect_jobs(&mut self, jobs: usize) {
        if !self.target.is_gpu() && jobs >= JOBS_PER_THREAD * self.threads[1] {
            self.threads.reverse();
        }
    }

    pub fn start_job(&mut self) {
        self.lists.push(Vec::new());
        self.own_bytes[0] = 0;
    }

    /// An array that lasts until the end of the current job, or before the first job for the whole call. Its rows are
    /// padded, so that they are aligned whatever their length.
    pub fn temporary(&mut self, dtype: DType, shape: [usize; 5]) -> View {
        let mut strides = [1; 5];
        let mut len = if shape[COLUMN] > 1 { shape[COLUMN].next_multiple_of(16) } else { 1 };
        for axis in (0..COLUMN).rev() {
            strides[axis] = len as isize;
            len = len.saturating_mul(shape[axis]);
        }
        let (memory, used) = match self.lists.len() {
            1 => (Memory::Shared, &mut self.shared_bytes),
            _ => (Memory::Own, &mut self.own_bytes[0]),
        };
        let first = mem::replace(used, *used + (len * dtype.size()).next_multiple_of(TEMPORARY_ALIGNMENT));
        self.own_bytes[1] = self.own_bytes[1].max(self.own_bytes[0]);
        View { memory, dtype, first, shape, strides }
    }

    /// Adds a step that stores a value for each point of `inputs`. Its reductions are over the columns.
    pub fn write(&mut self, inputs: &[View], value: Expr, output: View) -> Result<(), Error> {
        let fuse = self.reading(inputs).axes(&[-1]).write(value.cast(output.dtype)).output_strides(&output.strides);
        self.add(fuse, None, inputs, &[output])
    }

    /// Adds a step that reduces one axis.
    pub fn reduce(&mut self, inputs: &[View], axis: usize, results: &[(Expr, View)]) -> Result<(), Error> {
        let store = |fuse: Fuse, (value, output): &(Expr, View)| {
            fuse.result(value.cast(output.dtype)).output_strides(&output.strides)
        };
        let fuse = results.iter().fold(self.reading(inputs).axes(&[axis as isize]).keepdims(true), store);
        self.add(fuse, None, inputs, &results.iter().map(|&(_, output)| output).collect::<Vec<_>>())
    }

    /// Adds a matrix product of the first two `inputs`, which follows any `windows`. Their views become further inputs.
    pub fn multiply(
        &mut self,
        inputs: &[View],
        windows: Option<(Windows, Keys)>,
        value: Expr,
        output: View,
    ) -> Result<(), Error> {
        let has_points = inputs.iter().all(|input| !input.shape.contains(&0));
        let window = windows.filter(|_| has_points).map(|(windows, keys)| TileWindow {
            axis: COLUMN + usize::from(matches!(keys, Keys::Reduced)),
            start: windows.starts.map(|_| inputs.len() + 1),
            end: inputs.len(),
        });
        let inputs: Vec<View> =
            inputs.iter().copied().chain(windows.into_iter().flat_map(|(windows, _)| windows.views())).collect();
        let fuse = self.reading(&inputs).matmul().result(value.cast(output.dtype)).output_strides(&output.strides);
        self.add(fuse, window, &inputs, &[output])
    }

    fn reading(&self, inputs: &[View]) -> Fuse {
        let plain = Fuse::new().scalar(DType::F64).threads(self.threads[1]);
        let fuse = self.named_target.into_iter().fold(plain, Fuse::target);
        inputs.iter().fold(fuse, |fuse, input| fuse.input(input.dtype, &input.shape).strides(&input.strides))
    }

    fn add(
        &mut self,
        fuse: Fuse,
        tile_window: Option<TileWindow>,
        inputs: &[View],
        outputs: &[View],
    ) -> Result<(), Error> {
        if outputs[0].shape.contains(&0) {
            return Ok(());
        }
        let key = (fuse, tile_window);
        if !self.compiled.contains_key(&key) {
            let executable = Lowered::build(self.purpose, || {
                let mut lowered = key.0.lower()?;
                lowered.program.tile_window = tile_window;
                Ok(lowered)
            })?;
            self.target = executable.target;
            self.compiled.insert(key.clone(), Arc::new(executable));
        }
        let places = inputs.iter().chain(outputs).map(|view| (view.memory, view.lowest())).collect();
        let list = self.lists.last_mut().expect("there is a first list");
        list.push(Step { executable: self.compiled[&key].clone(), places });
        Ok(())
    }

    pub fn finish(mut self) -> (Sequence, Target) {
        let mut jobs = self.lists.split_off(1);
        jobs.retain(|job| !job.is_empty());
        let threads = self.threads[0].min(jobs.len()).max(1);
        (Sequence::new(self.lists.remove(0), jobs, threads, [self.shared_bytes, self.own_bytes[1]]), self.target)
    }
}
