//! `foldsmith info`.

use anyhow::Result;
use foldsmith::Target;
use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::print::{self, Report};

#[derive(Serialize)]
pub struct Machine {
    version: &'static str,
    pub cpu: String,
    arch: &'static str,
    os: &'static str,
    threads: usize,
    memory_bytes: Option<u64>,
    targets: Vec<&'static str>,
    explain_only_targets: Vec<&'static str>,
}

impl Machine {
    pub fn detect() -> Self {
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())).ok();
        let elsewhere = Target::ALL.iter().filter(|target| !target.is_gpu() && !Target::available().contains(target));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            cpu: system
                .as_ref()
                .and_then(|system| system.cpus().first())
                .map_or("unknown", |cpu| cpu.brand().trim())
                .into(),
            arch: std::env::consts::ARCH,
            os: std::env::consts::OS,
            threads: foldsmith::default_threads(),
            memory_bytes: system.as_ref().map(System::total_memory),
            targets: Target::available().iter().map(|target| target.name()).collect(),
            explain_only_targets: elsewhere.map(|target| target.name()).collect(),
        }
    }
}

#[derive(Serialize)]
struct GpuTarget {
    name: &'static str,
    /// Why it does not run here.
    error: Option<String>,
}

#[derive(Serialize)]
struct Info {
    #[serde(flatten)]
    machine: Machine,
    /// Apart from the machine, because asking starts each driver.
    gpu_targets: Vec<GpuTarget>,
}

pub fn run(report: &mut Report) -> Result<()> {
    let machine = Machine::detect();
    let probe = |target: &Target| GpuTarget { name: target.name(), error: target.check().err().map(|e| e.to_string()) };
    let gpu_targets: Vec<_> = Target::ALL.iter().filter(|target| target.is_gpu()).map(probe).collect();
    if report.json {
        return Ok(report.object(&Info { machine, gpu_targets })?);
    }
    let rows = [
        ("foldsmith", machine.version.into()),
        ("cpu", format!("{} ({}, {})", machine.cpu, machine.arch, machine.os)),
        ("threads", machine.threads.to_string()),
        ("memory", machine.memory_bytes.map(print::bytes).unwrap_or_default()),
        ("targets", machine.targets.join(", ")),
        ("explain only", machine.explain_only_targets.join(", ")),
    ];
    let verdict =
        |GpuTarget { name, error }| (name, error.map_or("runs".into(), |cause| format!("explain only: {cause}")));
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty()).chain(gpu_targets.into_iter().map(verdict));
    Ok(report.table(rows.map(|(label, value)| vec![label.into(), value]), &[])?)
}
