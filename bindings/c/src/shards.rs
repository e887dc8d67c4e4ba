//! Shards of an array, and their unfinished states.

use std::ffi::c_void;

use foldsmith::{Reduce, Shard};

use crate::arguments::{answer, axis_list, create, destroy, list, required};
use crate::dtype::{DataType, real};
use crate::layout::{check_outputs, common_device, output_views};
use crate::op::{OpCode, op_of};
use crate::options::{
    FOLDSMITH_OPTION_CORRECTION, FOLDSMITH_OPTION_CURRENT_CONTEXT, FOLDSMITH_OPTION_THREADS,
    FOLDSMITH_OPTION_TOTAL_ROWS, Options, Setting,
};
use crate::resources::Resources;
use crate::status::{Result, Status, ensure, guard};
use crate::tensor::{Device, Memory, Tensor, View};

/// The unfinished reduction of some shards of an array, in host memory. Once it holds every row, it finishes with the
/// bits of a reduction of the whole array. Threads may share one, except while something is merged into it.
pub struct ShardState(foldsmith::ShardState);

/// Reduces a shard: some consecutive rows of a larger array. Rows are the indices of the outermost of `axes`, and
/// `offset` is the row of the whole array that `input` starts with. `result_dtype` is 0 for the reducer's default type.
///
/// A CUDA tensor is reduced on its device, after the work on the stream of `resources`, and the call waits for the state.
/// `resources` may be NULL, and its scratch is not used.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, CORRECTION, TOTAL_ROWS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_shard_reduce(
    op: OpCode,
    input: Option<&Tensor>,
    result_dtype: DataType,
    axes: *const i64,
    axis_count: usize,
    offset: usize,
    options: *const Setting,
    resources: *const Resources,
    state: Option<&mut *mut ShardState>,
) -> Status {
    create(state, "state", || {
        let own = [FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_CORRECTION, FOLDSMITH_OPTION_TOTAL_ROWS];
        // SAFETY: the rule for pointers.
        let (input, axes) = unsafe { (View::of(input, "input")?, axis_list(axes, axis_count)?) };
        // SAFETY: likewise.
        let (options, resources) = unsafe { (Options::of_kernel(options, &own)?, Resources::read(resources)?) };
        let mut reduce = Reduce::new(op_of(op)?, real(input.dtype)?, &input.shape)
            .axes(&axes)
            .correction(options.correction()?)
            .threads(options.threads()?);
        reduce = input.strides.iter().fold(reduce, |reduce, strides| reduce.strides(strides));
        if result_dtype != 0 {
            reduce = reduce.output_dtype(real(result_dtype)?);
        }
        let reduce = options.targeted(input.device, reduce, Reduce::target)?;
        let total = options.number(FOLDSMITH_OPTION_TOTAL_ROWS)?;
        let shard = total.into_iter().fold(Shard::new(&reduce, offset), Shard::total);
        let memory = input.memory().map_err(|failure| failure.of("input"))?;
        let stream = resources.cuda_stream(input.device, options.flag(FOLDSMITH_OPTION_CURRENT_CONTEXT)?);
        // SAFETY: the rule for pointers.
        let reduced = unsafe {
            match (input.device, resources.pool()) {
                (Device::Cuda(_), _) => shard.reduce_cuda(memory.on_cuda(), stream),
                (Device::Host, Some(pool)) => shard.pool(&pool).reduce(memory.input()),
                (Device::Host, None) => shard.reduce(memory.input()),
            }
        };
        Ok(ShardState(reduced?))
    })
}

/// Adds the rows of `other` to `state`. No order or grouping of merges changes a bit, and a failure changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_shard_merge(state: *mut ShardState, other: *const ShardState) -> Status {
    guard(|| {
        // SAFETY: the rule for pointers. The clone, which is cheap, ends this borrow in case both are one state.
        let other = required(unsafe { other.as_ref() }, "other")?.0.clone();
        // SAFETY: the rule for pointers.
        Ok(required(unsafe { state.as_mut() }, "state")?.0.merge(&other)?)
    })
}

/// The row at which the state's furthest shard ends. That is the `offset` of a stream's next chunk.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_shard_end(state: Option<&ShardState>, end: Option<&mut usize>) -> Status {
    answer(end, "end", || Ok(required(state, "state")?.0.end()))
}

/// Writes the results of a state that holds every row. The state stays usable. There is one output, or two for a reducer
/// of two results. Each is row-major, and its shape has the reduced axes with length 1 or not at all.
///
/// For CUDA outputs the host computes the results, and the stream of `resources` copies them. `resources` may be NULL.
///
/// Options: CURRENT_CONTEXT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_shard_finish(
    state: Option<&ShardState>,
    outputs: *const Tensor,
    output_count: usize,
    options: *const Setting,
    resources: *const Resources,
) -> Status {
    // SAFETY: the rule for pointers.
    guard(|| unsafe {
        let (ShardState(state), outputs) = (required(state, "state")?, output_views(outputs, output_count)?);
        let options = Options::read(options, &[FOLDSMITH_OPTION_CURRENT_CONTEXT])?;
        let (device, memories) = (common_device(&outputs)?, output_memories(state, &outputs)?.into_iter());
        let stream = Resources::read(resources)?.cuda_stream(device, options.flag(FOLDSMITH_OPTION_CURRENT_CONTEXT)?);
        Ok(match device {
            Device::Host => state.finish(memories.map(|memory| memory.output())),
            Device::Cuda(_) => state.finish_cuda(&memories.map(Memory::on_cuda).collect::<Vec<_>>(), stream),
        }?)
    })
}

/// Checks that the outputs have the number, type, shape and layout of the state's results.
fn output_memories(state: &foldsmith::ShardState, outputs: &[View]) -> Result<Vec<Memory>> {
    let keepdims = outputs[0].shape.len() == state.output_shape(true).len();
    let shape = state.output_shape(keepdims);
    check_outputs(outputs, (0..state.output_count()).map(|_| (state.output_dtype(), &shape[..])))?;
    let memory = |(at, output): (usize, &View)| {
        output.check_strides(None).and_then(|()| output.memory()).map_err(|why| why.of(format_args!("output {at}")))
    };
    outputs.iter().enumerate().map(memory).collect()
}

/// Stores the size of the state's stored form in `*bytes`. Unless `data` is NULL, it also writes that form there, if
/// `capacity` is enough. Every later release opens it, in any language.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_shard_to_bytes(
    state: Option<&ShardState>,
    data: *mut c_void,
    capacity: usize,
    bytes: Option<&mut usize>,
) -> Status {
    guard(|| {
        let (bytes, stored) = (required(bytes, "bytes")?, required(state, "state")?.0.to_bytes()?);
        let size = stored.len();
        *bytes = size;
        if !data.is_null() {
            let has_room = size <= capacity;
            ensure!(has_room, FOLDSMITH_ERROR_BUFFER, "the state has {size} bytes, and there is room for {capacity}");
            // SAFETY: the rule for pointers.
            unsafe { data.cast::<u8>().copy_from_nonoverlapping(stored.as_ptr(), size) };
        }
        Ok(())
    })
}

/// Rebuilds a state from its stored form. Damaged bytes are an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_shard_from_bytes(
    data: *const c_void,
    bytes: usize,
    state: Option<&mut *mut ShardState>,
) -> Status {
    create(state, "state", || {
        // SAFETY: the rule for pointers.
        let stored = unsafe { list(data.cast::<u8>(), bytes, isize::MAX as usize, "data") }?;
        Ok(ShardState(foldsmith::ShardState::from_bytes(stored)?))
    })
}

/// Frees a state, or nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_shard_free(state: *mut ShardState) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(state) }
}
