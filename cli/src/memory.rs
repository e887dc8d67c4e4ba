//! Large buffers that are refused when they do not fit. Overcommit would grant them, then kill the process.

use anyhow::{Context, Result, ensure};
use foldsmith::DType;
use memmap2::MmapMut;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::print;

/// Below this, asking the system would cost more than the work.
const ALWAYS_FITS: u64 = 16 << 20;

pub fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    let bytes = shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len));
    bytes.with_context(|| format!("shape {} overflows the address space", print::shape(shape)))
}

pub fn ensure_room(bytes: usize) -> Result<()> {
    let bytes = bytes as u64;
    if bytes <= ALWAYS_FITS {
        return Ok(());
    }
    // A system that does not tell is left to refuse the allocation itself.
    let Ok(mut system) = System::new() else { return Ok(()) };
    system.refresh_memory();
    let available = system.available_memory().min(room_in_cgroup(&mut system).unwrap_or(u64::MAX));
    ensure!(
        bytes <= available,
        "needs {} of memory, and {} is available",
        print::bytes(bytes),
        print::bytes(available)
    );
    Ok(())
}

/// The tightest limit of this process's cgroup and its ancestors, less what the cgroup holds. The page cache does not
/// count as held, since the kernel gives it up before it kills a process.
fn room_in_cgroup(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
    let limits = system.process(pid)?.cgroup_limits()?;
    Some(limits.total_memory.saturating_sub(limits.rss))
}

pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = with_capacity(items.len())?;
    collected.extend(items);
    Ok(collected)
}

pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    ensure_room(len.saturating_mul(size_of::<T>()))?;
    let mut items = Vec::new();
    items.try_reserve_exact(len)?;
    Ok(items)
}

pub fn zeroed(bytes: usize) -> Result<MmapMut> {
    ensure_room(bytes)?;
    let buffer =
        MmapMut::map_anon(bytes).with_context(|| format!("cannot get {} of memory", print::bytes(bytes as u64)))?;
    // NumPy asks the same for its arrays. A refusal only costs speed.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    Ok(buffer)
}
