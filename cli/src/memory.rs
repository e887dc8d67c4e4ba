//! Large buffers that are refused when they do not fit. Overcommit would grant them, then kill the process.

use anyhow::{Context, Result, ensure};
use foldsmith::DType;
use memmap2::MmapMut;
use sysinfo::System;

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
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    let available = system.available_memory().min(in_container);
    ensure!(
        bytes <= available,
        "needs {} of memory, and {} is available",
        print::bytes(bytes),
        print::bytes(available)
    );
    Ok(())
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
