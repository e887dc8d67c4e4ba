//! `foldsmith bench`.

mod arithmetic_limit;
mod baseline;
mod buffers;
mod chart;
mod check;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod data;
mod gpu;
mod measurement;
mod read_limit;
mod sweep;
mod times;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldsmith::Target;
use serde::Serialize;

use self::baseline::Baseline;
use self::gpu::Gpu;
use self::measurement::Measurement;
use self::sweep::{Bench, Sweep};
use crate::file::replace::replace;
use crate::info::Machine;
use crate::options::{Placement, TargetFlag};
use crate::print::{self, Report};
use crate::problem::{self, Problem, Series, numbers};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(
        value_name = "PROBLEM",
        help = format!("{} A length such as 1K..64M sweeps the size, by doubling [default: every workload]", problem::SYNTAX)
    )]
    series: Vec<Series>,
    #[command(flatten)]
    target: TargetFlag,
    /// The most threads to use, or several counts to sweep, such as 1,2,6 or 1..16 [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_counts, allow_negative_numbers = true)]
    threads: Option<ThreadCounts>,
    /// Compare with a run that was saved from --json
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Draw a sweep's speed
    #[arg(long, value_name = "OUT.svg")]
    chart: Option<PathBuf>,
}

/// In rising order.
#[derive(Clone)]
struct ThreadCounts(Vec<NonZeroUsize>);

fn thread_counts(text: &str) -> Result<ThreadCounts, &'static str> {
    let counts = numbers::counts(text).ok().filter(|counts| !counts.is_empty());
    let counts = counts.and_then(|counts| counts.into_iter().map(NonZeroUsize::new).collect::<Option<Vec<_>>>());
    let mut counts = counts.ok_or("expected a whole number, at least 1, or a list or range of those")?;
    counts.sort_unstable();
    counts.dedup();
    Ok(ThreadCounts(counts))
}

pub fn run(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let (target, machine) = (arguments.target.chosen()?, Machine::detect());
    let series = arguments.series_for(target)?;
    // Opened first, as the driver finishes compiling a kernel only when there is a device to compile for.
    let gpu = gpu::open(target)?;
    let gpu = gpu.as_deref();
    let placements = arguments.placements(gpu.is_some());
    let is_by_size = series.iter().any(|series| series.problems.len() > 1);
    arguments.check_chart(is_by_size || placements.len() > 1)?;
    let read = |path: &PathBuf| Baseline::read(path).with_context(|| path.display().to_string());
    let baseline = arguments.compare.as_ref().map(read).transpose()?;
    if cfg!(debug_assertions) {
        print::note("warning: in a debug build, compile times and the bounds mean little; use --release");
    }

    // A mistake in the last problem should not cost the time of the others.
    let bench = Bench::new(gpu, baseline.as_ref());
    let sweeps: Vec<Sweep> = series.iter().map(|series| bench.prepare(series, &placements)).collect::<Result<_>>()?;
    let is_comparable = baseline.is_none() || sweeps.iter().any(Sweep::has_saved_times);
    ensure!(is_comparable, "the saved run has none of these problems on these threads");
    let mut measured = Vec::new();
    for (Series { name, .. }, sweep) in series.iter().zip(sweeps) {
        print::note(format_args!("[{}/{}] {name}", measured.len() + 1, series.len()));
        measured.push((name.as_str(), bench.measure(&sweep).with_context(|| name.clone())?));
    }

    let results: Vec<&Measurement> = measured.iter().flat_map(|(_, measurements)| measurements).collect();
    let processor = gpu.map_or(machine.cpu.as_str(), Gpu::name);
    if report.json {
        #[derive(Serialize)]
        struct Whole<'a> {
            machine: &'a Machine,
            gpu: Option<&'a str>,
            results: &'a [&'a Measurement],
        }
        report.object(&Whole { machine: &machine, gpu: gpu.map(Gpu::name), results: &results })?;
    } else {
        measurement::tabulate(report, processor, &results)?;
    }
    if let Some(path) = &arguments.chart {
        let svg = chart::draw(processor, &measured, is_by_size, if gpu.is_none() { &machine.caches } else { &[] })?;
        replace(path, |out| Ok(out.write_all(svg.as_bytes())?)).with_context(|| path.display().to_string())?;
    }
    let wrong = results.iter().filter(|measurement| !measurement.correct).count();
    ensure!(wrong == 0, "{wrong} of {} results are wrong", results.len());
    Ok(())
}

impl Arguments {
    fn series_for(&self, target: Target) -> Result<Vec<Series>> {
        let workloads = if self.series.is_empty() { Problem::workloads()? } else { Vec::new() };
        let sized = |Series { name, problems }| Series {
            name,
            problems: problems.into_iter().map(|problem| problem.sized_for(target)).collect(),
        };
        Ok(workloads.into_iter().map(Series::from).chain(self.series.iter().cloned()).map(sized).collect())
    }

    /// A GPU uses no threads of the CPU.
    fn placements(&self, is_on_gpu: bool) -> Vec<Placement> {
        let with_threads = |threads| Placement { target: self.target, threads };
        match self.threads.as_ref().filter(|_| !is_on_gpu) {
            Some(ThreadCounts(counts)) => counts.iter().copied().map(Some).map(with_threads).collect(),
            None => vec![with_threads(None)],
        }
    }

    fn check_chart(&self, is_sweep: bool) -> Result<()> {
        let Some(chart) = &self.chart else { return Ok(()) };
        ensure!(is_sweep, "--chart needs a sweep: a length such as 1K..64M or, on a CPU, several --threads");
        // A slip from --compare to --chart must not replace a saved run.
        let is_svg = chart.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
        ensure!(is_svg && !chart.is_dir(), "the chart needs the name of a .svg file, not {}", chart.display());
        let has_folder = path::absolute(chart)?.parent().is_some_and(Path::is_dir);
        ensure!(has_folder, "the folder of {} does not exist", chart.display());
        Ok(())
    }
}
