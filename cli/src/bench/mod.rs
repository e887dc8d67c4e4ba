//! `foldsmith bench`.

mod check;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod data;
mod gpu;
mod read_limit;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldsmith::Kernel;
use serde::Serialize;

use self::gpu::Gpu;
use crate::info::Machine;
use crate::memory;
use crate::options::Placement;
use crate::print::{self, Report};
use crate::problem::{self, Problem};
use crate::results::Results;

/// The kernel and the plain read take turns for this long, so that both meet the same disturbances.
const TIME_PER_PROBLEM: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "PROBLEM", help = format!("{} [default: every workload]", problem::SYNTAX))]
    problems: Vec<Problem>,
    #[command(flatten)]
    placement: Placement,
}

/// What one call of the kernel takes, and one plain read of its input.
struct Times {
    kernel_seconds: f64,
    read_seconds: f64,
}

#[derive(Serialize)]
struct Measurement<'a> {
    workload: Option<&'static str>,
    #[serde(serialize_with = "print::as_text")]
    problem: &'a Problem,
    target: &'static str,
    /// `None` on a GPU.
    threads: Option<usize>,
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
    let target = arguments.placement.target()?;
    let problems: Vec<_> = problems.into_iter().map(|problem| problem.sized_for(target)).collect();
    let machine = Machine::detect();
    // Opened first, as the driver finishes compiling a kernel only when there is a device to compile for.
    let gpu = gpu::open(target)?;
    let gpu = gpu.as_deref();
    if cfg!(debug_assertions) {
        print::note("warning: in a debug build, compile times and the read limit mean little; use --release");
    }
    // A mistake in the last problem should not cost the time of the others.
    let prepare = |problem: &Problem| prepare(problem, &arguments.placement, gpu).with_context(|| problem.to_string());
    let kernels = problems.iter().map(prepare).collect::<Result<Vec<_>>>()?;

    let mut measurements = Vec::new();
    for (problem, (kernel, compile_time)) in problems.iter().zip(kernels) {
        let name = problem.workload.map_or_else(|| problem.to_string(), String::from);
        print::note(format_args!("[{}/{}] {name}", measurements.len() + 1, problems.len()));
        measurements.push(measure(problem, kernel, compile_time, gpu).context(name)?);
    }
    if report.json {
        #[derive(Serialize)]
        struct Whole<'a> {
            machine: &'a Machine,
            gpu: Option<&'a str>,
            results: &'a [Measurement<'a>],
        }
        report.object(&Whole { machine: &machine, gpu: gpu.map(Gpu::name), results: &measurements })?;
    } else {
        tabulate(report, gpu.map_or(&machine.cpu, Gpu::name), &measurements)?;
    }
    let wrong = measurements.iter().filter(|measurement| !measurement.correct).count();
    ensure!(wrong == 0, "{wrong} of {} results are wrong", measurements.len());
    Ok(())
}

fn prepare(problem: &Problem, placement: &Placement, gpu: Option<&dyn Gpu>) -> Result<(Kernel, Duration)> {
    let start = Instant::now();
    let kernel = placement.apply(problem.to_reduce()).compile()?;
    let compile_time = start.elapsed();
    let input_bytes = memory::byte_count(problem.dtype, &problem.shape)?;
    ensure!(input_bytes > 0, "an empty input leaves nothing to time");
    let bytes = input_bytes.saturating_add(Results::bytes_for(&kernel));
    memory::ensure_room(bytes)?;
    gpu.map_or(Ok(()), |gpu| gpu.ensure_room(bytes.saturating_add(kernel.scratch_bytes())))?;
    Ok((kernel, compile_time))
}

fn measure<'a>(
    problem: &'a Problem,
    kernel: Kernel,
    compile_time: Duration,
    gpu: Option<&dyn Gpu>,
) -> Result<Measurement<'a>> {
    let (target, threads) = (kernel.target().name(), gpu.is_none().then(|| kernel.threads()));
    let mut input = memory::zeroed(memory::byte_count(problem.dtype, &problem.shape)?)?;
    let line_len = input.len() / problem.dtype.size() / kernel.output_len();
    data::fill(problem, line_len, &mut input);
    let mut results = Results::new(kernel)?;

    let Times { kernel_seconds, read_seconds } = match gpu {
        Some(gpu) => gpu.time(&input, &mut results)?,
        None => cpu::time(problem.dtype, &input, &mut results)?,
    };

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
        seconds: kernel_seconds,
        gb_per_second: gigabytes / kernel_seconds,
        read_limit_gb_per_second: gigabytes / read_seconds,
        share_of_limit: read_seconds / kernel_seconds,
        correct: verdict.is_ok(),
    })
}

fn tabulate(report: &mut Report, processor: &str, measurements: &[Measurement]) -> Result<()> {
    let header = ["workload", "problem", "threads", "compile us", "run us", "GB/s", "limit GB/s", "of limit", "check"];
    let rows = measurements.iter().map(|m| {
        vec![
            m.workload.unwrap_or("-").into(),
            m.problem.to_string(),
            m.threads.map_or("-".into(), |threads| threads.to_string()),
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
    Ok(report.line(format_args!("\n{target} on {processor}: {share:.0}% of the read limit in geometric mean"))?)
}
