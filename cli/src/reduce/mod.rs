//! `foldsmith reduce`.

mod json;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldsmith::{DType, Op, Order, Reduce};

use crate::file::{self, Tensor, npy, replace::replace};
use crate::memory;
use crate::options::Placement;
use crate::print::{self, Report};
use crate::problem::Axes;
use crate::results::Results;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = format!("One of {}", print::join(Op::ALL, ", ")))]
    op: Op,
    /// A .npy or .safetensors file
    file: PathBuf,
    /// The checkpoint's tensor to reduce [default: a table of them all]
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
    let contents = file::open(&arguments.file).with_context(in_file)?;
    let tensors = file::tensors((*contents).as_ref()).with_context(in_file)?;
    let tensor = match (&arguments.tensor, &tensors[..]) {
        (Some(name), _) => find(&tensors, name).with_context(in_file)?,
        (None, [only]) if only.name.is_none() || arguments.output.is_some() => only,
        (None, _) if arguments.output.is_some() => bail!("-o saves one result: choose a tensor with --tensor"),
        (None, _) => return tabulate(arguments, &tensors, report),
    };
    let results = reduce(arguments, tensor)?;
    if let Some(path) = &arguments.output {
        save(arguments, tensor, &results, path).with_context(|| format!("cannot write {}", path.display()))?;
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

fn find<'a, 'data>(tensors: &'a [Tensor<'data>], wanted: &str) -> Result<&'a Tensor<'data>> {
    if let [Tensor { name: None, .. }] = tensors {
        bail!("a .npy file holds one array without a name: leave out --tensor");
    }
    let named = || tensors.iter().map(|tensor| (tensor, tensor.name.as_deref().unwrap_or_default()));
    if let Some((tensor, _)) = named().find(|(_, name)| *name == wanted) {
        return Ok(tensor);
    }
    let loose = wanted.trim().to_lowercase();
    if let [(tensor, _)] = named().filter(|(_, name)| name.to_lowercase() == loose).collect::<Vec<_>>()[..] {
        return Ok(tensor);
    }
    let similar = named().map(|(_, name)| name).filter(|name| name.to_lowercase().contains(&loose));
    match print::join(similar.take(5), ", ") {
        similar if similar.is_empty() => bail!("no tensor is named `{wanted}`; leave out --tensor to see them all"),
        similar => bail!("no tensor is named `{wanted}`; similar names: {similar}"),
    }
}

fn reduce(arguments: &Arguments, tensor: &Tensor) -> Result<Results> {
    let dtype = *tensor.dtype.as_ref().map_err(|name| anyhow!("foldsmith has no element type for {name}"))?;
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
    if tensor.big_endian {
        let mut swapped = memory::zeroed(tensor.data.len()).context("swapping the byte order")?;
        swapped.copy_from_slice(tensor.data);
        swapped.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
        results.compute(dtype, &swapped)?;
    } else {
        results.compute(dtype, tensor.data)?;
    }
    Ok(results)
}

fn column_major_strides(shape: &[usize]) -> Vec<isize> {
    let step = |stride: &mut isize, &len: &usize| Some(std::mem::replace(stride, stride.wrapping_mul(len as isize)));
    shape.iter().scan(1, step).collect()
}

fn save(arguments: &Arguments, tensor: &Tensor, results: &Results, path: &Path) -> Result<()> {
    let is_input = file::is_same(path, &arguments.file);
    ensure!(!(is_input && tensor.name.is_some()), "a .npy file would replace the checkpoint itself");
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

fn type_name<'a>(tensor: &'a Tensor) -> &'a str {
    tensor.dtype.as_ref().map_or_else(String::as_str, |dtype| dtype.name())
}
