//! Softmax and RMS norm, each one fused kernel.

use std::sync::LazyLock;

use candle_core::shape::Dim;
use candle_core::{CpuStorage, CustomOp1, CustomOp2, D, Error, Layout, Result, Shape, Tensor, bail};
use foldsmith::{DType, Expr, Fuse, Norm, Softmax};

use crate::storage::{Operand, written};

/// As `candle_nn::ops::softmax`.
pub fn softmax(x: &Tensor, dim: impl Dim) -> Result<Tensor> {
    check_floats(x, "softmax")?;
    x.apply_op1_no_bwd(&SoftmaxOp { axis: dim.to_index(x.shape(), "softmax")? as isize })
}

/// As `candle_nn::ops::rms_norm`, over the last dimension. The tensors may differ in type.
pub fn rms_norm(x: &Tensor, weight: &Tensor, eps: f32) -> Result<Tensor> {
    check_floats(x, "rms_norm")?;
    if weight.dims() != [x.dim(D::Minus1)?] {
        bail!("rms_norm of shape {:?} cannot take a weight of shape {:?}", x.shape(), weight.shape());
    }
    x.apply_op2_no_bwd(weight, &RmsNormOp { eps })
}

fn check_floats(x: &Tensor, name: &'static str) -> Result<()> {
    if x.dtype().is_float() { Ok(()) } else { Err(Error::UnsupportedDTypeForOp(x.dtype(), name).bt()) }
}

struct SoftmaxOp {
    axis: isize,
}

impl CustomOp1 for SoftmaxOp {
    fn name(&self) -> &'static str {
        "softmax"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        static OUTPUT: LazyLock<Expr> =
            LazyLock::new(|| Softmax::new(Expr::input(0)).probabilities().cast_like(&Expr::input(0)));
        run(&OUTPUT, self.axis, &[Operand::new(storage, layout)?], &[])
    }
}

struct RmsNormOp {
    eps: f32,
}

impl CustomOp2 for RmsNormOp {
    fn name(&self) -> &'static str {
        "rms_norm"
    }

    fn cpu_fwd(
        &self,
        x: &CpuStorage,
        x_layout: &Layout,
        weight: &CpuStorage,
        weight_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        static OUTPUT: LazyLock<Expr> = LazyLock::new(|| {
            Norm::rms(Expr::input(0), Expr::scalar(0)).weight(Expr::input(1)).output().cast_like(&Expr::input(0))
        });
        run(&OUTPUT, -1, &[Operand::new(x, x_layout)?, Operand::new(weight, weight_layout)?], &[self.eps])
    }
}

/// Writes `output` for every element. Building an expression takes longer than finding its kernel, so it is built once.
fn run(output: &Expr, axis: isize, operands: &[Operand<'_>], scalars: &[f32]) -> Result<(CpuStorage, Shape)> {
    let fuse = Fuse::new().axes(&[axis]).threads(crate::threads());
    let fuse = operands.iter().fold(fuse, |fuse, each| fuse.input(each.dtype, each.shape).strides(&each.strides));
    let fuse = scalars.iter().fold(fuse, |fuse, _| fuse.scalar(DType::F32));
    let kernel = fuse.write(output).compile().map_err(Error::wrap)?;
    let results = written(kernel.output_dtype(0), kernel.output_len(0), |output| {
        let call = operands.iter().fold(kernel.call(), |call, each| call.input(each.input));
        scalars.iter().fold(call, |call, &scalar| call.scalar(scalar)).output(output).run().map_err(Error::wrap)
    })?;
    Ok((results, kernel.output_shape(0).into()))
}
