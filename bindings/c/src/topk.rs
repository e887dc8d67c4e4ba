//! Compiles a top-k.

use foldsmith::TopK;

use crate::arguments::{create, fitting};
use crate::description::Description;
use crate::dtype::real;
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::{Layout, check_outputs, common_device};
use crate::options::{FOLDSMITH_OPTION_SMALLEST, FOLDSMITH_OPTION_THREADS, Options, Setting};
use crate::status::{Status, ensure};
use crate::tensor::{PerAxis, Tensor, View};

/// Compiles the search for the `k` largest elements along an axis, from the largest down. They rank as for ARGMAX: NaNs
/// come first, and of equal elements the one with the lower index. `k` may be up to 1024.
///
/// A call's outputs are the `values` and their i64 `indices`. Both are contiguous, and have the input's shape with `k` in
/// place of the axis.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, SMALLEST.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_topk(
    input: Option<&Tensor>,
    k: usize,
    axis: i64,
    values: Option<&Tensor>,
    indices: Option<&Tensor>,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    create(kernel, "kernel", || {
        // SAFETY: the rule for pointers.
        let (input, outputs, options) = unsafe {
            let options = Options::of_kernel(options, &[FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_SMALLEST])?;
            (View::of(input, "input")?, [View::of(values, "values")?, View::of(indices, "indices")?], options)
        };
        let device = common_device(outputs.iter().chain([&input]))?;
        let are_contiguous = outputs.iter().all(|output| output.check_strides(None).is_ok());
        ensure!(are_contiguous, FOLDSMITH_ERROR_SHAPE, "the values and the indices must be contiguous");

        let top = TopK::new(real(input.dtype)?, &input.shape, k).axis(fitting(axis, "the axis")?);
        let top = top.largest(!options.flag(FOLDSMITH_OPTION_SMALLEST)?).threads(options.threads()?);
        let top = input.strides.iter().fold(top, |top, strides| top.strides(strides));
        let top = options.targeted(device, top, TopK::target)?;
        let code = top.compile()?;
        check_outputs(&outputs, (0..code.output_count()).map(|at| (code.output_dtype(at), code.output_shape(at))))?;
        let layouts = [vec![input.into()], outputs.map(Layout::from).into()];
        Kernel::new(Description::TopK(top.into()), AnyKernel::Fused(code, PerAxis::new()), layouts, device, &options)
    })
}
