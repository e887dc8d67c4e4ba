//! Compiles 2D reducers.

use foldsmith::Reduce2d;

use crate::arguments::create;
use crate::description::Description;
use crate::dtype::real;
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::{Layout, common_device};
use crate::op::{OpCode, op_of};
use crate::options::{FOLDSMITH_OPTION_ACCUMULATE, Options, Setting};
use crate::status::{Result, Status, ensure};
use crate::tensor::{Tensor, View};

/// Compiles a sum, minimum or maximum of matrices, from the first to the last, which runs on the calling thread.
/// `sources` has the shape {count, rows, columns}, and `destination` {rows, columns}. Rows are contiguous, and no
/// stride is negative. Each call has these strides and this count, and any rows and columns.
///
/// Options: TARGET, CURRENT_CONTEXT, ACCUMULATE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_reduce2d(
    op: OpCode,
    sources: Option<&Tensor>,
    destination: Option<&Tensor>,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe {
        let (sources, destination) = (View::of(sources, "sources")?, View::of(destination, "destination")?);
        compile(op, sources, destination, &Options::of_kernel(options, &[FOLDSMITH_OPTION_ACCUMULATE])?)
    })
}

fn compile(op: OpCode, mut sources: View, mut destination: View, options: &Options) -> Result<Kernel> {
    let device = common_device([&sources, &destination])?;
    let [distance, source_step, _] = fix_steps(&mut sources).map_err(|failure| failure.of("sources"))?;
    let [destination_step, _] = fix_steps(&mut destination).map_err(|failure| failure.of("destination"))?;
    destination.check_shape(&sources.shape[1..]).map_err(|failure| failure.of("destination"))?;
    let reduce = Reduce2d::new(op_of(op)?, real(sources.dtype)?)
        .sources(sources.shape[0], distance)
        .row_steps(source_step, destination_step)
        .output_dtype(real(destination.dtype)?)
        .accumulate(options.flag(FOLDSMITH_OPTION_ACCUMULATE)?);
    let reduce = options.targeted(device, reduce, Reduce2d::target)?;
    let code = AnyKernel::Tile(reduce.compile()?);
    let sources = Layout { dynamic: vec![(1, 1), (2, 2)], ..sources.into() };
    let destination = Layout { dynamic: vec![(0, 1), (1, 2)], ..destination.into() };
    Kernel::new(Description::Tile(reduce), code, [vec![sources], vec![destination]], device, options)
}

/// Spells the strides out, since they do not follow a call's shape, and returns them.
fn fix_steps<const RANK: usize>(view: &mut View) -> Result<[usize; RANK]> {
    let mut steps = view.steps();
    ensure!(steps.len() == RANK, FOLDSMITH_ERROR_SHAPE, "the rank is {}, and must be {RANK}", steps.len());
    if view.shape[RANK - 1] <= 1 {
        steps[RANK - 1] = 1;
    }
    let suit = steps[RANK - 1] == 1 && steps.iter().all(|&step| step >= 0);
    ensure!(suit, FOLDSMITH_ERROR_SHAPE, "the strides are {steps:?}: none may be negative, and the last must be 1");
    let steps = view.strides.insert(steps);
    Ok(std::array::from_fn(|axis| steps[axis].unsigned_abs()))
}
