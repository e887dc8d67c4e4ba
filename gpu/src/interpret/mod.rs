//! Runs kernels on the host, at any subgroup size, and refuses what a device would get wrong only sometimes: an access
//! that is out of bounds or misaligned, a race, and a barrier or a shuffle that some threads miss.

mod memory;
mod workgroup;

use memory::Device;
use workgroup::Workgroup;

use crate::ir::Subgroups;
use crate::{Failure, Launch, Staged};

/// Runs `launches` with subgroups of `size` threads, or with none for 1, and hands back the memories that are wanted.
///
/// # Errors
/// If a kernel breaks a rule, or memory runs out.
pub fn run(launches: &[Launch], memories: &[Staged<'_>], size: usize) -> Result<Vec<Vec<u8>>, Failure> {
    assert!(size.is_power_of_two() && size <= 64, "no subgroup has {size} threads");
    let mut device = Device::new(memories)?;
    for (number, launch) in launches.iter().enumerate() {
        let kernel = launch.shader.build(match Subgroups::Of(size) {
            Subgroups::Of(1) => Subgroups::Absent,
            // The very kernels that CUDA gets.
            crate::ptx::SUBGROUPS => crate::ptx::SUBGROUPS,
            _ => Subgroups::OfAnySize,
        });
        assert_eq!((kernel.buffers.len(), kernel.parameters.len()), (launch.buffers.len(), launch.parameters.len()));
        device.start_launch();
        let ran = Workgroup::new(&kernel, launch, size, &mut device).run_all();
        ran.map_err(|fault| Failure::Device(format!("launch {number}, {fault}")))?;
    }
    Ok(device
        .memories
        .into_iter()
        .zip(memories)
        .filter(|(_, staged)| staged.is_returned())
        .map(|(bytes, _)| bytes)
        .collect())
}

/// What stands for anything unspecified. It is large as an integer and as a float, so that a result shows it.
const JUNK: u64 = 0x7e5a_7b5a_7e5a_7b5a;

type Fault = String;
