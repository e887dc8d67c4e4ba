//! The reducers.

use candle_core::shape::Dims;
use candle_core::{CpuStorage, CustomOp1, Error, Layout, Result, Shape, Tensor};
use foldsmith::{DType, Op, Reduce};

use crate::storage::{Operand, written};

/// Reduces `dims` away, with candle's conventions: an index is a u32, a truth a u8, any other result has the type of
/// `x`, and a variance is unbiased. [`Op::MeanVar`] is refused, since a custom op has one result.
pub fn reduce(x: &Tensor, op: Op, dims: impl Dims) -> Result<Tensor> {
    let axes = dims.to_indexes(x.shape(), op.name())?.into_iter().map(|dim| dim as isize).collect();
    x.apply_op1_no_bwd(&Reduction { op, axes })
}

struct Reduction {
    op: Op,
    axes: Vec<isize>,
}

impl CustomOp1 for Reduction {
    fn name(&self) -> &'static str {
        self.op.name()
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let x = Operand::new(storage, layout)?;
        let dtype = match self.op {
            Op::ArgMin | Op::ArgMax => DType::U32,
            Op::Any | Op::All => DType::U8,
            _ => x.dtype,
        };
        let problem = Reduce::new(self.op, x.dtype, x.shape).strides(&x.strides).axes(&self.axes);
        // After the first call on a problem, this is a look-up.
        let kernel =
            problem.output_dtype(dtype).correction(1.0).threads(crate::threads()).compile().map_err(Error::wrap)?;
        let results = written(dtype, kernel.output_len(), |output| {
            kernel.call().input(x.input).output(output).run().map_err(Error::wrap)
        })?;
        Ok((results, kernel.output_shape().into()))
    }
}
