//! Compiles, times and checks the kernels of one series of problems.

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldsmith::{Arithmetic, Target};

use super::arithmetic_limit::Rates;
use super::baseline::{Baseline, Saved};
use super::buffers::Buffers;
use super::gpu::Gpu;
use super::measurement::{Bound, Measurement};
use super::times::Times;
use super::{check, cpu};
use crate::options::Placement;
use crate::problem::{Compiled, Kind, Problem, Series};
use crate::{memory, print};

/// Memory does not limit the work of a product, or of an input whose strides repeat its elements.
const MOST_ELEMENTS: usize = 1 << 37;
const MOST_MULTIPLICATIONS: usize = 1 << 45;

/// What all sweeps of a run share.
pub struct Bench<'a> {
    gpu: Option<&'a dyn Gpu>,
    baseline: Option<&'a Baseline>,
    rates: OnceCell<Option<Rates>>,
}

/// Each problem, with its kernel for each number of threads.
pub struct Sweep<'a>(Vec<(&'a Problem, Vec<Entry<'a>>)>);

struct Entry<'a> {
    kernel: Compiled,
    compile_time: Duration,
    arithmetic: Option<Arithmetic>,
    /// `None` on a GPU.
    most_threads: Option<usize>,
    saved: Option<&'a Saved>,
}

impl Sweep<'_> {
    pub fn has_saved_times(&self) -> bool {
        self.0.iter().flat_map(|(_, entries)| entries).any(|entry| entry.saved.is_some())
    }
}

impl<'a> Bench<'a> {
    pub fn new(gpu: Option<&'a dyn Gpu>, baseline: Option<&'a Baseline>) -> Self {
        Self { gpu, baseline, rates: OnceCell::new() }
    }

    pub fn prepare(&self, series: &'a Series, placements: &[Placement]) -> Result<Sweep<'a>> {
        let mut all_bytes = 0usize;
        let mut prepare = |problem: &'a Problem| -> Result<_> {
            ensure!(!problem.shape.contains(&0) && problem.k != Some(0), "an empty problem leaves nothing to time");
            let entries: Vec<Entry> =
                placements.iter().map(|&placement| self.compile(problem, placement)).collect::<Result<_>>()?;
            let (bytes, scratch) =
                (Buffers::bytes_for(problem, &entries[0].kernel)?, entries[0].kernel.scratch_bytes());
            self.gpu.map_or(Ok(()), |gpu| gpu.ensure_room(bytes.saturating_add(scratch)))?;
            all_bytes = all_bytes.saturating_add(bytes);
            memory::ensure_room(all_bytes)?;
            let points = problem.shape.iter().copied().fold(1, usize::saturating_mul);
            let most = if let Kind::Product { .. } = problem.kind { MOST_MULTIPLICATIONS } else { MOST_ELEMENTS };
            ensure!(points <= most, "its lengths multiply to more than 2^{}, which would take too long", most.ilog2());
            Ok((problem, entries))
        };
        let prepared = series.problems.iter().map(|problem| prepare(problem).with_context(|| problem.to_string()));
        prepared.collect::<Result<_>>().map(Sweep)
    }

    fn compile(&self, problem: &Problem, placement: Placement) -> Result<Entry<'a>> {
        let (description, start) = (problem.describe(placement)?, Instant::now());
        let (kernel, compile_time) = (description.compile()?, start.elapsed());
        let has_machine_code = !kernel.target().is_gpu() && kernel.target() != Target::Interpreter;
        // A kernel computes some things only once for an element that is broadcast.
        let is_broadcast = problem.inputs()?[0].strides.contains(&0);
        let arithmetic = if has_machine_code && !is_broadcast { description.explain()?.arithmetic() } else { None };
        let most_threads = placement.threads.map_or_else(foldsmith::default_threads, NonZeroUsize::get);
        let most_threads = self.gpu.is_none().then_some(most_threads);
        let saved = self.baseline.and_then(|baseline| baseline.find(&problem.to_string(), most_threads));
        Ok(Entry { kernel, compile_time, arithmetic, most_threads, saved })
    }

    pub fn measure(&self, Sweep(problems): &Sweep) -> Result<Vec<Measurement>> {
        let allocate = |(problem, entries): &(&Problem, Vec<Entry>)| Buffers::new(problem, &entries[0].kernel);
        let mut buffers: Vec<Buffers> = problems.iter().map(allocate).collect::<Result<_>>()?;
        let entries = || {
            problems.iter().enumerate().flat_map(|(position, (_, own))| own.iter().map(move |entry| (entry, position)))
        };
        let kernels: Vec<_> = entries().map(|(entry, position)| (&entry.kernel, position)).collect();
        let times = match self.gpu {
            Some(gpu) => kernels.iter().map(|&(kernel, position)| gpu.time(kernel, &mut buffers[position])).collect(),
            None => cpu::time(&kernels, &mut buffers),
        }?;

        let mut measurements = Vec::new();
        for ((entry, position), times) in entries().zip(times) {
            let (problem, buffers) = (problems[position].0, &mut buffers[position]);
            if self.gpu.is_none() {
                // The kernel for another number of threads may have written these.
                buffers.outputs.iter_mut().for_each(|output| output.data.fill(0x55));
                buffers.run(&entry.kernel)?;
            }
            let verdict = check::compare(problem, buffers);
            verdict
                .as_ref()
                .err()
                .into_iter()
                .for_each(|error| print::note(format_args!("{problem} is wrong: {error:#}")));
            measurements.push(self.measurement(problem, entry, buffers.touched_bytes(), &times, verdict.is_ok()));
        }
        Ok(measurements)
    }

    fn measurement(
        &self,
        problem: &Problem,
        entry: &Entry,
        [input_bytes, output_bytes]: [usize; 2],
        &Times { seconds, noise, read }: &Times,
        correct: bool,
    ) -> Measurement {
        let (memory_seconds, read_rate) = (read.seconds_for(input_bytes + output_bytes), read.bytes_per_second());
        let arithmetic_seconds = entry.arithmetic.and_then(|arithmetic| {
            let rates = (*self.rates.get_or_init(|| Rates::measure(arithmetic.vector_bytes)))?;
            Some(rates.seconds(arithmetic) / entry.kernel.threads().min(foldsmith::default_threads()) as f64)
        });
        let (bound, least_seconds) = match arithmetic_seconds {
            Some(computing) if computing > memory_seconds => (Bound::Arithmetic, computing),
            _ => (Bound::Memory, memory_seconds),
        };
        Measurement {
            workload: problem.workload,
            problem: problem.to_string(),
            target: entry.kernel.target().name(),
            threads: entry.most_threads.map(|_| entry.kernel.threads()),
            most_threads: entry.most_threads,
            input_bytes,
            output_bytes,
            compile_seconds: entry.compile_time.as_secs_f64(),
            seconds,
            noise,
            gb_per_second: input_bytes as f64 / seconds / 1e9,
            read_limit_gb_per_second: read_rate / 1e9,
            share_of_limit: input_bytes as f64 / read_rate / seconds,
            vector_operations: entry.arithmetic.map(|arithmetic| arithmetic.operations),
            memory_seconds,
            arithmetic_seconds,
            bound,
            share_of_bound: least_seconds / seconds,
            correct,
            compared: entry.saved.map(|saved| saved.compare(seconds, noise)),
        }
    }
}
