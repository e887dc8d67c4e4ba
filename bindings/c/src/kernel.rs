//! The one handle for every kind of kernel.

use std::ops::Range;

use foldsmith::{DeviceSegments, FusedKernel, RangeCopier, Reducer2d, SegmentKernel, Target};

use crate::arguments::{answer, destroy, required};
use crate::description::Description;
use crate::layout::Layout;
use crate::options::{FOLDSMITH_OPTION_CURRENT_CONTEXT, FOLDSMITH_OPTION_EXPORT_ONLY, Options};
use crate::status::{Result, Status};
use crate::target::{TargetCode, code_of, target_of};
use crate::tensor::{Device, PerAxis, Tensor, View};

/// Code for tensors of certain layouts. Any number of threads may run it at once.
pub struct Kernel {
    pub(crate) code: AnyKernel,
    pub(crate) inputs: Vec<Layout>,
    /// How many of the last inputs a call may leave out, all together.
    pub(crate) optional_inputs: usize,
    pub(crate) outputs: Vec<Layout>,
    pub(crate) device: Device,
    pub(crate) in_current_context: bool,
    pub(crate) is_export_only: bool,
    pub(crate) description: Description,
}

pub(crate) enum AnyKernel {
    Reduce(foldsmith::Kernel),
    /// With the inputs' broadcast shape, at the bounds. Attention and top-k have none.
    Fused(FusedKernel, PerAxis<usize>),
    Tile(Reducer2d),
    Segments(SegmentKernel, foldsmith::Segments),
    /// With the bytes of the first input that each table has, if the rows were analysed on the host.
    DeviceSegments(SegmentKernel, DeviceSegments, Vec<Range<usize>>),
    Ranges(RangeCopier, foldsmith::Ranges),
}

impl Kernel {
    pub(crate) fn new(
        description: Description,
        code: AnyKernel,
        [inputs, outputs]: [Vec<Layout>; 2],
        device: Device,
        options: &Options,
    ) -> Result<Self> {
        let in_current_context = options.flag(FOLDSMITH_OPTION_CURRENT_CONTEXT)?;
        let is_export_only = options.flag(FOLDSMITH_OPTION_EXPORT_ONLY)?;
        Ok(Self { code, inputs, optional_inputs: 0, outputs, device, in_current_context, is_export_only, description })
    }

    /// The kernel's description, with the target that has this number or, for 0, with the kernel's own.
    pub(crate) fn description_for(&self, target: TargetCode) -> Result<Description> {
        let target = if target == 0 { self.target() } else { target_of(target.into())? };
        Ok(self.description.clone().target(target))
    }

    /// The shape of a call: that of its first input or, for a fused kernel, the inputs' broadcast shape.
    ///
    /// # Safety
    /// The rule for pointers, except for `data`.
    pub(crate) unsafe fn call_shape(&self, inputs: &[Tensor]) -> Result<PerAxis<usize>> {
        let AnyKernel::Fused(_, bounds) = &self.code else {
            // SAFETY: passed on.
            return Ok(unsafe { View::of(inputs.first(), "input 0") }?.shape);
        };
        let mut shape = bounds.clone();
        // The first input that has an axis gives its length. Checking each input's layout refuses any that disagrees.
        let with_dynamic_axes =
            self.inputs.iter().zip(inputs).enumerate().filter(|(_, (own, _))| !own.dynamic.is_empty());
        for (at, (layout, tensor)) in with_dynamic_axes.rev() {
            // SAFETY: passed on.
            let view = unsafe { View::new(tensor) }.map_err(|failure| failure.of(format_args!("input {at}")))?;
            if view.shape.len() == layout.view.shape.len() {
                layout.dynamic.iter().for_each(|&(own, axis)| shape[axis] = view.shape[own]);
            }
        }
        Ok(shape)
    }

    fn scratch_bytes(&self) -> usize {
        match &self.code {
            AnyKernel::Reduce(kernel) => kernel.scratch_bytes(),
            AnyKernel::Fused(kernel, _) => kernel.scratch_bytes(),
            AnyKernel::Tile(_) | AnyKernel::Ranges(..) => 0,
            AnyKernel::Segments(kernel, rows) => kernel.scratch_bytes(rows),
            AnyKernel::DeviceSegments(kernel, rows, _) => kernel.gpu_scratch_bytes(rows),
        }
    }

    fn target(&self) -> Target {
        match &self.code {
            AnyKernel::Reduce(kernel) => kernel.target(),
            AnyKernel::Fused(kernel, _) => kernel.target(),
            AnyKernel::Tile(reducer) => reducer.target(),
            AnyKernel::Ranges(copier, _) => copier.target(),
            AnyKernel::Segments(kernel, _) | AnyKernel::DeviceSegments(kernel, ..) => kernel.target(),
        }
    }
}

/// The working memory that any call needs, at any alignment.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_kernel_scratch_bytes(kernel: Option<&Kernel>, bytes: Option<&mut usize>) -> Status {
    answer(bytes, "bytes", || required(kernel, "kernel").map(Kernel::scratch_bytes))
}

/// What the code was generated for. It is 0 for a target without a number, such as `gpu-interpreter`, which only the
/// environment variable `FOLDSMITH_TARGET` can choose.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_kernel_target(kernel: Option<&Kernel>, target: Option<&mut TargetCode>) -> Status {
    answer(target, "target", || Ok(code_of(required(kernel, "kernel")?.target())))
}

/// Frees a kernel, or nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_kernel_free(kernel: *mut Kernel) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(kernel) }
}
