//! Compiles tensor reductions.

use foldsmith::Reduce;

use crate::arguments::{axis_list, create};
use crate::description::Description;
use crate::dtype::real;
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::{check_outputs, common_device, output_views};
use crate::op::{OpCode, op_of};
use crate::options::{
    FOLDSMITH_OPTION_CORRECTION, FOLDSMITH_OPTION_DYNAMIC_AXES, FOLDSMITH_OPTION_MEMORY_ORDER,
    FOLDSMITH_OPTION_THREADS, OptionKey, Options, Setting,
};
use crate::space::Space;
use crate::status::{Result, Status};
use crate::tensor::{Tensor, View};

const OPTIONS: &[OptionKey] = &[
    FOLDSMITH_OPTION_THREADS,
    FOLDSMITH_OPTION_DYNAMIC_AXES,
    FOLDSMITH_OPTION_CORRECTION,
    FOLDSMITH_OPTION_MEMORY_ORDER,
];

/// Compiles a reduction over `axes`; negative ones count from the end. There is one output, or two of one layout for
/// a reducer of two results. Its type is that of the results, and its shape has the reduced axes with length 1 or not at
/// all.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, DYNAMIC_AXES, CORRECTION, MEMORY_ORDER.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_reduce(
    op: OpCode,
    input: Option<&Tensor>,
    outputs: *const Tensor,
    output_count: usize,
    axes: *const i64,
    axis_count: usize,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe {
        let (input, outputs) = (View::of(input, "input")?, output_views(outputs, output_count)?);
        compile(op, input, outputs, &axis_list(axes, axis_count)?, &Options::of_kernel(options, OPTIONS)?)
    })
}

fn compile(op: OpCode, input: View, outputs: Vec<View>, axes: &[isize], options: &Options) -> Result<Kernel> {
    let (device, rank, output) = (common_device(outputs.iter().chain([&input]))?, input.shape.len(), &outputs[0]);
    let dynamic = options.dynamic_axes()?;
    let keepdims = output.shape.len() == rank;
    let mut reduce = Reduce::new(op_of(op)?, real(input.dtype)?, &input.shape)
        .axes(axes)
        .dynamic(&dynamic)
        .keepdims(keepdims)
        .output_dtype(real(output.dtype)?)
        .correction(options.correction()?)
        .order(options.order()?)
        .threads(options.threads()?);
    reduce = input.strides.iter().fold(reduce, |reduce, strides| reduce.strides(strides));
    reduce = output.strides.iter().fold(reduce, |reduce, strides| reduce.output_strides(strides));
    reduce = options.targeted(device, reduce, Reduce::target)?;
    let code = reduce.compile()?;
    check_outputs(&outputs, (0..code.output_count()).map(|_| (code.output_dtype(), code.output_shape())))?;
    outputs
        .iter()
        .try_for_each(|other| other.check_strides(output.strides.as_ref()).map_err(|why| why.of("output 1")))?;

    let space = Space::new(&input.shape, axes, &dynamic);
    let outputs = vec![space.result(output.clone(), keepdims); outputs.len()];
    let layouts = [vec![space.array(input)], outputs];
    Kernel::new(Description::Reduce(reduce.into()), AnyKernel::Reduce(code), layouts, device, options)
}
