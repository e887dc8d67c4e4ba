//! Compiles attention and its gradients.

use foldsmith::Attention;

use crate::arguments::create;
use crate::description::Description;
use crate::dtype::{FOLDSMITH_F64, real};
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::{Layout, check_dtype, check_outputs, common_device, output_views};
use crate::options::{FOLDSMITH_OPTION_CAUSAL_OFFSET, FOLDSMITH_OPTION_THREADS, Options, Setting};
use crate::status::{Result, Status};
use crate::tensor::{PerAxis, Tensor, View};

/// Compiles `softmax(scale * query * key^T) * value`, for floats of one type. The shapes are {batch, heads, queries, D},
/// {batch, key_heads, keys, D} and {batch, key_heads, keys, E}, and the output's is {batch, heads, queries, E}.
///
/// `mask` may be NULL. It broadcasts to {batch, heads, queries, keys}: bools keep the keys where they are true, and floats
/// are added to the scores. A call's inputs are these tensors in this order, and then the scale, an f64 scalar.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, CAUSAL_OFFSET.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_attention(
    query: Option<&Tensor>,
    key: Option<&Tensor>,
    value: Option<&Tensor>,
    mask: Option<&Tensor>,
    output: Option<&Tensor>,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe {
        let (attention, inputs) = described([query, key, value], mask)?;
        compile(attention, inputs, vec![View::of(output, "output")?], options)
    })
}

/// Compiles the backward pass of `foldsmith_compile_attention`. A call also takes that `output`, and the gradient
/// `upstream` with respect to it, before the scale. Its outputs are the three `gradients`: those of the query, the key
/// and the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_attention_gradients(
    query: Option<&Tensor>,
    key: Option<&Tensor>,
    value: Option<&Tensor>,
    mask: Option<&Tensor>,
    output: Option<&Tensor>,
    upstream: Option<&Tensor>,
    gradients: *const Tensor,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe {
        let (attention, mut inputs) = described([query, key, value], mask)?;
        let mut shape = inputs[0].shape.clone();
        shape.last_mut().into_iter().zip(inputs[2].shape.last()).for_each(|(len, width)| *len = *width);
        for (tensor, name) in [(output, "output"), (upstream, "upstream")] {
            let view = View::of(tensor, name)?;
            let checked = check_dtype(&view, inputs[0].dtype).and_then(|()| view.check_shape(&shape));
            checked.map_err(|failure| failure.of(name))?;
            inputs.push(view);
        }
        compile(attention.gradients(), inputs, output_views(gradients, 3)?, options)
    })
}

/// The description of the forward pass, and its inputs.
///
/// # Safety
/// The rule for pointers, except for `data`.
unsafe fn described(
    [query, key, value]: [Option<&Tensor>; 3],
    mask: Option<&Tensor>,
) -> Result<(Attention, Vec<View>)> {
    // SAFETY: passed on.
    let view = |tensor, name| unsafe { View::of(tensor, name) };
    let (query, key, value) = (view(query, "query")?, view(key, "key")?, view(value, "value")?);
    check_dtype(&key, query.dtype).map_err(|failure| failure.of("key"))?;
    check_dtype(&value, query.dtype).map_err(|failure| failure.of("value"))?;
    let mut attention = Attention::new(real(query.dtype)?, &query.shape, &key.shape, &value.shape);
    let mut inputs = vec![query, key, value];
    if mask.is_some() {
        let mask = view(mask, "mask")?;
        attention = attention.mask(real(mask.dtype)?, &mask.shape);
        inputs.push(mask);
    }
    Ok((attention, inputs))
}

/// # Safety
/// The rule for pointers.
unsafe fn compile(
    mut attention: Attention,
    inputs: Vec<View>,
    outputs: Vec<View>,
    options: *const Setting,
) -> Result<Kernel> {
    // SAFETY: passed on.
    let options = unsafe { Options::of_kernel(options, &[FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_CAUSAL_OFFSET]) }?;
    let device = common_device(inputs.iter().chain(&outputs))?;
    attention = options.number(FOLDSMITH_OPTION_CAUSAL_OFFSET)?.into_iter().fold(attention, Attention::causal);
    for (position, view) in inputs.iter().chain(&outputs).enumerate() {
        attention = view.strides.iter().fold(attention, |attention, strides| attention.strides(position, strides));
    }
    attention = options.targeted(device, attention.threads(options.threads()?), Attention::target)?;
    let code = attention.compile()?;
    check_outputs(&outputs, (0..code.output_count()).map(|at| (code.output_dtype(at), code.output_shape(at))))?;

    let inputs = inputs.into_iter().map(Layout::from).chain([Layout::scalar(FOLDSMITH_F64)]).collect();
    let outputs = outputs.into_iter().map(Layout::from).collect();
    let code = AnyKernel::Fused(code, PerAxis::new());
    Kernel::new(Description::Attention(attention.into()), code, [inputs, outputs], device, &options)
}
