//! `foldsmith reduce`.

mod json;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldsmith::{DType, Op, Order, Reduce};

use crate::file::{Tensor, TensorFile, npy, replace::replace};
use crate::options::Placement;
use crate::print::{self, Report};
use crate::problem::Axes;
use crate::results::Results;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = format!("One of {}", print::join(Op::ALL, ", ")))]
    op: Op,
    /// A .npy, .npz or .safetensors file, a sharded checkpoint's index, or a checkpoint's folder
    file: PathBuf,
    /// The tensor to reduce, in a checkpoint or .npz file [default: a table of them all]
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
    /// The axes to reduce, such as 0,2 or -1; or `none`
    #[arg(long, visible_alias = "axis", default_value = "all", allow_hyphen_values = true)]
    axes: Axes,
    /// Keep the reduced axes, with length 1
    #[arg(long)]
    keepdims: bool,
    /// The result's type, such as f32 [default: depends on OP and the input]
    #[arg(long)]
    dtype: Option<DType>,
    /// Variance divides by n minus this
    #[arg(long, value_name = "C", default_value_t = 0.0, allow_negative_numbers = true)]
    correction: f64,
    /// `logical` gives the same bits for every layout; `memory` may be faster
    #[arg(long, default_value = "logical")]
    order: Order,
    #[command(flatten)]
    placement: Placement,
    /// Save the result instead of printing it
    #[arg(short, long, value_name = "OUT.npy")]
    output: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let in_file = || arguments.file.display().to_string();
    let file = TensorFile::open(&arguments.file).with_context(in_file)?;
    if let Some(path) = &arguments.output {
        file.ensure_not_replaced_by(path).with_context(in_file)?;
    } else if file.has_names() && arguments.tensor.is_none() {
        return tabulate(arguments, &file.all().with_context(in_file)?, report);
    }
    let tensor = &file.one(arguments.tensor.as_deref()).with_context(in_file)?;
    let results = reduce(arguments, tensor).with_context(in_file)?;
    if let Some(path) = &arguments.output {
        save(&results, path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if report.json {
        json::report(report, arguments, [(tensor, Ok(results))].into_iter())?;
    } else if arguments.output.is_none() {
        text::values(report, arguments.op, &results)?;
    }
    Ok(())
}

fn tabulate(arguments: &Arguments, tensors: &[Tensor], report: &mut Report) -> Result<()> {
    let mut failures = 0;
    // One result at a time: together they can be as large as the checkpoint.
    let outcomes = tensors.iter().map(|tensor| (tensor, reduce(arguments, tensor).inspect_err(|_| failures += 1)));
    if report.json {
        json::report(report, arguments, outcomes)?;
    } else {
        text::table(report, arguments.op, outcomes)?;
    }
    ensure!(failures == 0, "{failures} of {} tensors could not be reduced", tensors.len());
    Ok(())
}

fn reduce(arguments: &Arguments, tensor: &Tensor) -> Result<Results> {
    let dtype = tensor.element_type.real()?;
    let mut reduce = arguments
        .axes
        .apply(Reduce::new(arguments.op, dtype, &tensor.shape))
        .keepdims(arguments.keepdims)
        .correction(arguments.correction)
        .order(arguments.order);
    if tensor.column_major {
        reduce = reduce.strides(&column_major_strides(&tensor.shape));
    }
    if let Some(dtype) = arguments.dtype {
        reduce = reduce.output_dtype(dtype);
    }
    let mut results = Results::new(arguments.placement.apply(reduce).compile()?)?;
    results.compute(dtype, &tensor.read()?)?;
    Ok(results)
}

fn column_major_strides(shape: &[usize]) -> Vec<isize> {
    let step = |stride: &mut isize, &len: &usize| Some(std::mem::replace(stride, stride.wrapping_mul(len as isize)));
    shape.iter().scan(1, step).collect()
}

fn save(results: &Results, path: &Path) -> Result<()> {
    let kernel = &results.kernel;
    let mut shape = kernel.output_shape().to_vec();
    if kernel.output_count() > 1 {
        shape.insert(0, kernel.output_count());
    }
    replace(path, |out| npy::write(out, kernel.output_dtype(), &shape, results.all()))?;
    let (computed, stored) = (kernel.output_dtype(), npy::stored_type(kernel.output_dtype()));
    if computed != stored {
        print::note(format_args!(
            "note: saved as {stored}, since .npy has no {computed}; --dtype {stored} rounds less"
        ));
    }
    Ok(())
}

fn result_names(op: Op) -> Vec<&'static str> {
    op.name().split('_').collect()
}
