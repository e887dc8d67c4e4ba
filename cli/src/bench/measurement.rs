//! What `bench` finds out about one kernel, and the table of all of that.

use anyhow::Result;
use serde::Serialize;

use super::baseline::Comparison;
use crate::print::Report;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Memory,
    Arithmetic,
}

/// `docs/cli.md` explains the fields.
#[derive(Serialize)]
pub struct Measurement {
    pub workload: Option<&'static str>,
    pub problem: String,
    pub target: &'static str,
    pub threads: Option<usize>,
    pub most_threads: Option<usize>,
    pub input_bytes: usize,
    pub output_bytes: usize,
    pub compile_seconds: f64,
    pub seconds: f64,
    pub noise: f64,
    pub gb_per_second: f64,
    pub read_limit_gb_per_second: f64,
    pub share_of_limit: f64,
    pub vector_operations: Option<f64>,
    pub memory_seconds: f64,
    pub arithmetic_seconds: Option<f64>,
    pub bound: Bound,
    pub share_of_bound: f64,
    pub correct: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared: Option<Comparison>,
}

/// A column's title, whether it holds numbers, and its cell.
type Column = (&'static str, bool, fn(&Measurement) -> Option<String>);

const COLUMNS: [Column; 10] = [
    ("workload", false, |m| m.workload.map(String::from)),
    ("problem", false, |m| Some(m.problem.clone())),
    ("threads", true, threads),
    ("compile us", true, |m| Some(format!("{:.0}", m.compile_seconds * 1e6))),
    ("run us", true, |m| Some(format!("{:.2}", m.seconds * 1e6))),
    ("noise", true, |m| Some(percent(m.noise))),
    ("GB/s", true, |m| Some(format!("{:.1}", m.gb_per_second))),
    ("limit GB/s", true, |m| Some(format!("{:.1}", m.read_limit_gb_per_second))),
    ("bound", false, |m| Some(if m.bound == Bound::Memory { "memory" } else { "arithmetic" }.into())),
    ("of bound", true, |m| Some(percent(m.share_of_bound))),
];
const COMPARING_COLUMNS: [Column; 3] = [
    ("saved us", true, |m| Some(format!("{:.2}", m.compared?.seconds * 1e6))),
    ("speed-up", true, |m| m.compared.map(|saved| format!("{:.2}x ± {}", saved.speed_up, percent(saved.noise)))),
    ("change", false, |m| Some(m.compared?.change.into())),
];
const CHECK_COLUMN: Column = ("check", false, |m| Some(if m.correct { "ok" } else { "WRONG" }.into()));

fn threads(m: &Measurement) -> Option<String> {
    let (used, most) = m.threads.zip(m.most_threads)?;
    Some(if used == most { used.to_string() } else { format!("{used} of {most}") })
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let logarithms: Vec<f64> = values.map(f64::ln).collect();
    (!logarithms.is_empty()).then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

pub fn tabulate(report: &mut Report, processor: &str, measurements: &[&Measurement]) -> Result<()> {
    let speed_up = geometric_mean(measurements.iter().filter_map(|m| Some(m.compared?.speed_up)));
    let comparing = COMPARING_COLUMNS.into_iter().filter(|_| speed_up.is_some());
    let columns: Vec<Column> = COLUMNS.into_iter().chain(comparing).chain([CHECK_COLUMN]).collect();
    let header = columns.iter().map(|&(title, ..)| title.to_owned()).collect();
    let row = |m: &&Measurement| columns.iter().map(|(.., cell)| cell(m).unwrap_or("-".into())).collect();
    let numeric: Vec<usize> = (0..columns.len()).filter(|&column| columns[column].1).collect();
    report.table([header].into_iter().chain(measurements.iter().map(row)), &numeric)?;

    let share = percent(geometric_mean(measurements.iter().map(|m| m.share_of_bound)).unwrap_or_default());
    let compared = speed_up.map_or(String::new(), |speed_up| format!(", and {speed_up:.2}x the saved run's speed,"));
    let target = measurements[0].target;
    Ok(report.line(format_args!("\n{target} on {processor}: {share} of the bound{compared} in geometric mean"))?)
}
