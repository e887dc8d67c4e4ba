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
        let elsewhere = Target::ALL.iter().filter(|target| !Target::available().contains(target));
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

pub fn run(report: &mut Report) -> Result<()> {
    let machine = Machine::detect();
    if report.json {
        return Ok(report.object(&machine)?);
    }
    let rows = [
        ("foldsmith", machine.version.into()),
        ("cpu", format!("{} ({}, {})", machine.cpu, machine.arch, machine.os)),
        ("threads", machine.threads.to_string()),
        ("memory", machine.memory_bytes.map(print::bytes).unwrap_or_default()),
        ("targets", machine.targets.join(", ")),
        ("explain only", machine.explain_only_targets.join(", ")),
    ];
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    Ok(report.table(rows.map(|(label, value)| vec![label.into(), value]), &[])?)
}
