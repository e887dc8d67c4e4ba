//! `foldsmith info`.

use std::fs;

use anyhow::Result;
use foldsmith::Target;
use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::print::{self, Report};
use crate::problem::numbers;

#[derive(Serialize)]
pub struct Machine {
    version: &'static str,
    pub cpu: String,
    arch: &'static str,
    os: &'static str,
    threads: usize,
    memory_bytes: Option<u64>,
    pub caches: Vec<Cache>,
    targets: Vec<&'static str>,
    explain_only_targets: Vec<&'static str>,
}

/// A cache for data. Several cores may share it.
#[derive(Serialize)]
pub struct Cache {
    pub level: u32,
    pub bytes: u64,
}

impl Cache {
    /// As Linux lists them. Elsewhere there are none.
    fn of_first_core() -> Vec<Self> {
        let cache = |index: usize| {
            let read =
                |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok();
            let (level, bytes) = (read("level")?.trim().parse().ok()?, numbers::length(read("size")?.trim()).ok()?);
            Some((read("type")?, Self { level, bytes: bytes as u64 }))
        };
        (0..).map_while(cache).filter(|(kind, _)| kind.trim() != "Instruction").map(|(_, cache)| cache).collect()
    }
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
            caches: Cache::of_first_core(),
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
        (
            "caches",
            print::join(
                machine.caches.iter().map(|cache| format!("L{} {}", cache.level, print::bytes(cache.bytes))),
                ", ",
            ),
        ),
        ("targets", machine.targets.join(", ")),
        ("explain only", machine.explain_only_targets.join(", ")),
    ];
    let verdict =
        |GpuTarget { name, error }| (name, error.map_or("runs".into(), |cause| format!("explain only: {cause}")));
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty()).chain(gpu_targets.into_iter().map(verdict));
    Ok(report.table(rows.map(|(label, value)| vec![label.into(), value]), &[])?)
}
