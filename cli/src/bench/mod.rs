//! `foldsmith bench`.

mod check;
mod data;
mod read_limit;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldsmith::Kernel;
use serde::Serialize;

use crate::info::Machine;
use crate::memory::{self, Results};
use crate::options::Placement;
use crate::print::{self, Report};
use crate::problem::{self, Problem};

/// The kernel and the plain read take turns for this long, so that both meet the same disturbances.
const TIME_PER_PROBLEM: Duration = Duration::from_millis(500);
/// Short calls repeat within one sample, to drown the clock and the start of threads.
const TIME_PER_SAMPLE: Duration = Duration::from_millis(2);
/// After these only the fastest way of reading goes on, so that it gets as many samples as the kernel.
const ROUNDS_OF_ALL_PATTERNS: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "PROBLEM", help = format!("{} [default: every workload]", problem::SYNTAX))]
    problems: Vec<Problem>,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Serialize)]
struct Measurement<'a> {
    workload: Option<&'static str>,
    #[serde(serialize_with = "print::as_text")]
    problem: &'a Problem,
    target: &'static str,
    threads: usize,
    input_bytes: usize,
    compile_seconds: f64,
    seconds: f64,
    gb_per_second: f64,
    read_limit_gb_per_second: f64,
    share_of_limit: f64,
    correct: bool,
}

pub fn run(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let problems = if arguments.problems.is_empty() { Problem::workloads()? } else { arguments.problems.clone() };
    let machine = Machine::detect();
    if cfg!(debug_assertions) {
        print::note("warning: in a debug build, compile times and the read limit mean little; use --release");
    }
    // A mistake in the last problem should not cost the time of the others.
    let prepare = |problem: &Problem| prepare(problem, &arguments.placement).with_context(|| problem.to_string());
    let kernels = problems.iter().map(prepare).collect::<Result<Vec<_>>>()?;

    let mut measurements = Vec::new();
    for (problem, (kernel, compile_time)) in problems.iter().zip(kernels) {
        let name = problem.workload.map_or_else(|| problem.to_string(), String::from);
        print::note(format_args!("[{}/{}] {name}", measurements.len() + 1, problems.len()));
        measurements.push(measure(problem, kernel, compile_time).context(name)?);
    }
    if report.json {
        #[derive(Serialize)]
        struct Whole<'a> {
            machine: &'a Machine,
            results: &'a [Measurement<'a>],
        }
        report.object(&Whole { machine: &machine, results: &measurements })?;
    } else {
        tabulate(report, &machine, &measurements)?;
    }
    let wrong = measurements.iter().filter(|measurement| !measurement.correct).count();
    ensure!(wrong == 0, "{wrong} of {} results are wrong", measurements.len());
    Ok(())
}

fn prepare(problem: &Problem, placement: &Placement) -> Result<(Kernel, Duration)> {
    let start = Instant::now();
    let kernel = placement.apply(problem.to_reduce()).compile()?;
    let compile_time = start.elapsed();
    let input_bytes = memory::byte_count(problem.dtype, &problem.shape)?;
    ensure!(input_bytes > 0, "an empty input leaves nothing to time");
    memory::ensure_room(input_bytes.saturating_add(Results::bytes_for(&kernel)))?;
    Ok((kernel, compile_time))
}

fn measure(problem: &Problem, kernel: Kernel, compile_time: Duration) -> Result<Measurement<'_>> {
    let (target, threads) = (kernel.target().name(), kernel.threads());
    let mut input = memory::zeroed(memory::byte_count(problem.dtype, &problem.shape)?)?;
    let line_len = input.len() / problem.dtype.size() / kernel.output_len();
    data::fill(problem, line_len, &mut input);
    let mut results = Results::new(kernel)?;

    let (mut kernel_timer, mut read_timer) = (Timer::default(), Timer::default());
    let start = Instant::now();
    let mut fastest = read_limit::PATTERNS[0];
    while start.elapsed() < TIME_PER_PROBLEM || kernel_timer.samples < ROUNDS_OF_ALL_PATTERNS {
        // The read has left the pool asleep, and the caches filled to its own liking.
        results.compute(problem.dtype, &input)?;
        kernel_timer.sample(|repeats| {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| results.compute(problem.dtype, &input))?;
            Ok(start.elapsed())
        })?;
        let patterns =
            if kernel_timer.samples <= ROUNDS_OF_ALL_PATTERNS { &read_limit::PATTERNS[..] } else { &[fastest] };
        for &pattern in patterns {
            let record = read_timer.best_seconds;
            read_timer.sample(|repeats| read_limit::time(&input, threads, pattern, repeats))?;
            if read_timer.best_seconds < record {
                fastest = pattern;
            }
        }
    }

    let verdict = check::compare(problem, &input, &results);
    if let Err(difference) = &verdict {
        print::note(format_args!("{problem} is wrong: {difference}"));
    }
    let gigabytes = input.len() as f64 / 1e9;
    Ok(Measurement {
        workload: problem.workload,
        problem,
        target,
        threads,
        input_bytes: input.len(),
        compile_seconds: compile_time.as_secs_f64(),
        seconds: kernel_timer.best_seconds,
        gb_per_second: gigabytes / kernel_timer.best_seconds,
        read_limit_gb_per_second: gigabytes / read_timer.best_seconds,
        share_of_limit: read_timer.best_seconds / kernel_timer.best_seconds,
        correct: verdict.is_ok(),
    })
}

/// The shortest time that one repeat has taken: disturbances only ever add.
struct Timer {
    best_seconds: f64,
    samples: usize,
}

impl Default for Timer {
    fn default() -> Self {
        Self { best_seconds: f64::INFINITY, samples: 0 }
    }
}

impl Timer {
    fn sample(&mut self, time: impl FnOnce(u32) -> Result<Duration>) -> Result<()> {
        let repeats = ((TIME_PER_SAMPLE.as_secs_f64() / self.best_seconds) as u32).max(1);
        let elapsed = time(repeats)?;
        // A coarse clock can miss a single short call.
        let seconds = elapsed.max(Duration::from_nanos(100)).as_secs_f64() / f64::from(repeats);
        self.best_seconds = self.best_seconds.min(seconds);
        self.samples += 1;
        Ok(())
    }
}

fn tabulate(report: &mut Report, machine: &Machine, measurements: &[Measurement]) -> Result<()> {
    let header = ["workload", "problem", "threads", "compile us", "run us", "GB/s", "limit GB/s", "of limit", "check"];
    let rows = measurements.iter().map(|m| {
        vec![
            m.workload.unwrap_or("-").into(),
            m.problem.to_string(),
            m.threads.to_string(),
            format!("{:.0}", m.compile_seconds * 1e6),
            format!("{:.2}", m.seconds * 1e6),
            format!("{:.1}", m.gb_per_second),
            format!("{:.1}", m.read_limit_gb_per_second),
            format!("{:.0}%", m.share_of_limit * 100.0),
            if m.correct { "ok" } else { "WRONG" }.into(),
        ]
    });
    report.table([header.map(String::from).into()].into_iter().chain(rows), &[2, 3, 4, 5, 6, 7])?;
    let mean_log = measurements.iter().map(|m| m.share_of_limit.ln()).sum::<f64>() / measurements.len() as f64;
    let (target, share) = (measurements[0].target, mean_log.exp() * 100.0);
    Ok(report.line(format_args!("\n{target} on {}: {share:.0}% of the read limit in geometric mean", machine.cpu))?)
}
