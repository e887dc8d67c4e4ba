//! What is raced, and how each side computes it.

use candle_core::{D, DType, Device, Result, Tensor};
use foldsmith_candle::{Op, reduce, rms_norm, softmax};

const EPS: f32 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub enum Task {
    Sum(&'static [usize]),
    Mean(&'static [usize]),
    LogSumExp(usize),
    Var(usize),
    Max(usize),
    Min(usize),
    ArgMax(usize),
    Softmax(usize),
    RmsNorm,
}

impl Task {
    pub fn on_foldsmith(self, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        match self {
            Self::Sum(dims) => reduce(x, Op::Sum, dims),
            Self::Mean(dims) => reduce(x, Op::Mean, dims),
            Self::LogSumExp(dim) => reduce(x, Op::LogSumExp, dim),
            Self::Var(dim) => reduce(x, Op::Var, dim),
            Self::Max(dim) => reduce(x, Op::Max, dim),
            Self::Min(dim) => reduce(x, Op::Min, dim),
            Self::ArgMax(dim) => reduce(x, Op::ArgMax, dim),
            Self::Softmax(dim) => softmax(x, dim),
            Self::RmsNorm => rms_norm(x, weight, EPS),
        }
    }

    /// With candle's fused kernels where it has them. Those need contiguous input.
    pub fn on_candle(self, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        match self {
            Self::Sum(dims) => x.sum(dims),
            Self::Mean(dims) => x.mean(dims),
            Self::LogSumExp(dim) => x.log_sum_exp(dim),
            Self::Var(dim) => x.var(dim),
            Self::Max(dim) => x.max(dim),
            Self::Min(dim) => x.min(dim),
            Self::ArgMax(dim) => x.argmax(dim),
            Self::Softmax(dim) if dim + 1 == x.rank() => candle_nn::ops::softmax_last_dim(&x.contiguous()?),
            Self::Softmax(dim) => candle_nn::ops::softmax(x, dim),
            Self::RmsNorm if x.dtype() == DType::F64 => candle_nn::ops::rms_norm_slow(x, weight, EPS),
            Self::RmsNorm => candle_nn::ops::rms_norm(&x.contiguous()?, weight, EPS),
        }
    }
}

pub struct Workload {
    pub name: &'static str,
    pub task: Task,
    dtype: DType,
    shape: &'static [usize],
    is_transposed: bool,
}

impl Workload {
    const fn new(name: &'static str, task: Task, dtype: DType, shape: &'static [usize]) -> Self {
        Self { name, task, dtype, shape, is_transposed: false }
    }

    const fn transposed(self) -> Self {
        Self { is_transposed: true, ..self }
    }

    pub fn input(&self) -> Result<Tensor> {
        let x = random(self.shape, self.dtype)?;
        if self.is_transposed { x.t() } else { Ok(x) }
    }
}

pub const WORKLOADS: &[Workload] = &[
    Workload::new("total", Task::Sum(&[0]), DType::F32, &[1 << 22]),
    Workload::new("row sums", Task::Sum(&[1]), DType::F32, &[4096, 768]),
    Workload::new("one row's sum", Task::Sum(&[1]), DType::F32, &[1, 768]),
    Workload::new("column sums", Task::Sum(&[0]), DType::F32, &[4096, 768]),
    Workload::new("row sums, transposed", Task::Sum(&[1]), DType::F32, &[4096, 768]).transposed(),
    Workload::new("average pool", Task::Mean(&[2, 3]), DType::F32, &[32, 2048, 7, 7]),
    Workload::new("row variance", Task::Var(1), DType::F32, &[2048, 768]),
    Workload::new("row maxima", Task::Max(2), DType::F32, &[12, 256, 256]),
    Workload::new("greedy token", Task::ArgMax(1), DType::F32, &[1, 128_256]),
    Workload::new("logsumexp", Task::LogSumExp(1), DType::F32, &[32, 50_257]),
    Workload::new("attention softmax", Task::Softmax(2), DType::F32, &[12, 256, 256]),
    Workload::new("RMS norm, prefill", Task::RmsNorm, DType::F32, &[512, 4096]),
    Workload::new("RMS norm, prefill", Task::RmsNorm, DType::BF16, &[512, 4096]),
    Workload::new("RMS norm, decode", Task::RmsNorm, DType::F32, &[1, 4096]),
];

pub fn random(shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::randn(0f32, 1f32, shape, &Device::Cpu)?.to_dtype(dtype)
}

pub fn weight_for(x: &Tensor) -> Result<Tensor> {
    random(&[x.dim(D::Minus1)?], x.dtype())
}
