//! The native module behind `import foldsmith`.

mod arguments;
mod cache;
mod cuda;
mod error;
mod fused;
mod goal;
mod library;
mod once;
mod operators;
mod ranges;
mod reduce;
mod segments;
mod shards;
mod slices;
mod source;
mod view;

use pyo3::prelude::*;

/// The names of the CPU targets that run on this machine, best first.
#[pyfunction]
fn targets() -> Vec<&'static str> {
    foldsmith::Target::available().iter().map(|target| target.name()).collect()
}

/// An op's own name, from any spelling of it.
#[pyfunction]
fn op_name(spelling: &str) -> PyResult<&'static str> {
    arguments::name(spelling).map(foldsmith::Op::name)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(reduce::reduce, module)?)?;
    module.add_function(wrap_pyfunction!(fused::compiled::compile, module)?)?;
    module.add_function(wrap_pyfunction!(fused::compiled::compile_function, module)?)?;
    module.add_function(wrap_pyfunction!(fused::layers::softmax, module)?)?;
    module.add_function(wrap_pyfunction!(fused::layers::log_softmax, module)?)?;
    module.add_function(wrap_pyfunction!(fused::layers::rms_norm, module)?)?;
    module.add_function(wrap_pyfunction!(fused::layers::layer_norm, module)?)?;
    module.add_function(wrap_pyfunction!(fused::logprobs::token_logprobs, module)?)?;
    module.add_function(wrap_pyfunction!(fused::matmul::matmul, module)?)?;
    module.add_function(wrap_pyfunction!(fused::topk::topk, module)?)?;
    module.add_function(wrap_pyfunction!(fused::attention::attention, module)?)?;
    module.add_function(wrap_pyfunction!(fused::attention::attention_gradients, module)?)?;
    module.add_function(wrap_pyfunction!(segments::describe, module)?)?;
    module.add_function(wrap_pyfunction!(segments::many::reduce_list, module)?)?;
    module.add_function(wrap_pyfunction!(segments::product::multiply, module)?)?;
    module.add_function(wrap_pyfunction!(segments::reduce::reduce_segments, module)?)?;
    module.add_function(wrap_pyfunction!(library::torch_threads::borrow_torch_threads, module)?)?;
    module.add_function(wrap_pyfunction!(cache::cache_stats, module)?)?;
    module.add_function(wrap_pyfunction!(cache::set_cache_capacity, module)?)?;
    module.add_function(wrap_pyfunction!(shards::shard, module)?)?;
    module.add_function(wrap_pyfunction!(operators::kernels::reduction_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(operators::kernels::softmax_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(operators::kernels::rms_norm_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(operators::kernels::layer_norm_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(operators::kernels::matmul_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(slices::combine_slices, module)?)?;
    module.add_class::<goal::InspectionRequest>()?;
    module.add_class::<ranges::CheckedRanges>()?;
    module.add_class::<operators::Kernel>()?;
    module.add_class::<operators::Operator>()?;
    module.add_class::<shards::ShardState>()?;
    module.add_class::<segments::analysis::Analysis>()?;
    module.add_class::<segments::device_rows::DeviceRows>()?;
    module.add_class::<fused::compiled::Compiled>()?;
    module.add_class::<fused::formula::Formula>()?;
    module.add_class::<fused::node::Node>()?;
    module.add_class::<library::DlpackArray>()?;
    module.add_function(wrap_pyfunction!(op_name, module)?)?;
    module.add_function(wrap_pyfunction!(targets, module)?)
}
