//! Compares foldsmith's results with candle's.

use candle_core::{DType, Device, Result, Tensor, bail};
use foldsmith_candle::{Op, reduce, rms_norm, softmax};

use crate::workloads::{Task, random, weight_for};

/// Returns the number of checks.
pub fn types_and_layouts() -> Result<usize> {
    use Task::{ArgMax, LogSumExp, Max, Mean, Min, RmsNorm, Softmax, Sum, Var};
    let for_any = [Sum(&[0, 2]), Max(1), Min(0), ArgMax(2)];
    let for_floats = [Mean(&[1]), LogSumExp(2), Var(0), Softmax(1), Softmax(2), RmsNorm];
    let mut checks = 0;
    for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16, DType::U32, DType::I64] {
        let whole = if dtype.is_float() { random(&[5, 7, 90], dtype)? } else { integers(&[5, 7, 90], dtype)? };
        let views = [
            whole.clone(),
            whole.permute([2, 0, 1])?,
            whole.narrow(0, 2, 3)?.narrow(2, 11, 40)?,
            whole.narrow(1, 3, 1)?.broadcast_as((5, 4, 90))?,
        ];
        for x in views {
            for &task in for_any.iter().chain(for_floats.iter().filter(|_| dtype.is_float())) {
                agrees(task, &x, &weight_for(&x)?)?;
                checks += 1;
            }
        }
    }
    let (x, counts) = (random(&[2, 3], DType::F32)?, integers(&[2, 3], DType::I64)?);
    let mistakes = [
        reduce(&x, Op::Sum, 2),
        reduce(&x, Op::MeanVar, 1),
        reduce(&counts, Op::Mean, 1),
        softmax(&counts, 1),
        rms_norm(&x, &x, 0.0),
    ];
    if let Some(position) = mistakes.iter().position(Result::is_ok) {
        bail!("mistake {position} was not refused");
    }
    Ok(checks + mistakes.len())
}

fn integers(shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::rand(0f32, 1000f32, shape, &Device::Cpu)?.to_dtype(dtype)
}

/// The type and the shape must be those that candle gives. The values are compared with candle's in f64, since it adds
/// halves as halves.
pub fn agrees(task: Task, x: &Tensor, weight: &Tensor) -> Result<()> {
    let (found, theirs) = (task.on_foldsmith(x, weight)?, task.on_candle(x, weight)?);
    let context = format!("{task:?} of {:?} with {:?}", x.dtype(), x.layout());
    if (found.dtype(), found.shape()) != (theirs.dtype(), theirs.shape()) {
        bail!("{context} gives {found:?}, and candle {theirs:?}");
    }
    let exact = task.on_candle(&x.to_dtype(DType::F64)?, &weight.to_dtype(DType::F64)?)?;
    let [found_values, exact] = [values(&found)?, values(&exact)?];
    let tolerance = match found.dtype() {
        DType::BF16 => 1e-2,
        DType::F16 => 1e-3,
        DType::F32 => 1e-4,
        DType::F64 => 1e-10,
        _ => 0.0,
    };
    // A sum that cancels has the error of its terms.
    let typical = exact.iter().map(|value| value.abs()).sum::<f64>() / exact.len() as f64;
    let is_close = |(found, exact): &(&f64, &f64)| (*found - *exact).abs() <= tolerance * (exact.abs() + typical);
    match found_values.iter().zip(&exact).find(|pair| !is_close(pair)) {
        Some((found, exact)) => bail!("{context} gives {found}, and candle {exact}"),
        None => Ok(()),
    }
}

fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to_dtype(DType::F64)?.flatten_all()?.to_vec1()
}
