//! Runs kernels on the host, at any subgroup size, and refuses what a device would get wrong only sometimes: an access
//! that is out of bounds or misaligned, a race, and a barrier or a shuffle that some threads miss.

mod memory;
mod workgroup;

use memory::Device;
use workgroup::Workgroup;

use crate::ir::Subgroups;
use crate::{Failure, Launch, Staged};

/// The subgroups of the device that is imitated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imitated {
    /// Subgroups of this many threads, or none for 1. At 32 they get CUDA's kernels, and otherwise those of WGSL.
    Subgroups(usize),
    /// AMD's wavefronts of 32 or 64 threads, which get HIP's kernels.
    Wavefronts(usize),
}

impl Imitated {
    /// The threads in a subgroup.
    pub fn size(self) -> usize {
        let (Self::Subgroups(size) | Self::Wavefronts(size)) = self;
        size
    }

    /// What its kernels are built with.
    fn known(self) -> Subgroups {
        match self {
            Self::Subgroups(1) => Subgroups::Absent,
            Self::Subgroups(32) => crate::ptx::SUBGROUPS,
            Self::Subgroups(_) => Subgroups::OfAnySize,
            Self::Wavefronts(size) => Subgroups::Wavefronts(size),
        }
    }
}

/// Runs `launches`, and hands back the memories that are wanted.
///
/// # Errors
/// If a kernel breaks a rule, or memory runs out.
pub fn run(launches: &[Launch], memories: &[Staged<'_>], imitated: Imitated) -> Result<Vec<Vec<u8>>, Failure> {
    let size = imitated.size();
    assert!(size.is_power_of_two() && size <= 64, "no subgroup has {size} threads");
    let mut device = Device::new(memories)?;
    for (number, launch) in launches.iter().enumerate() {
        let kernel = launch.shader.build(imitated.known());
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
