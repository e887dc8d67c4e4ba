//! candle's storage and layouts, as foldsmith takes them.

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, Error, Layout, Result, WithDType};
use foldsmith::{DType, Element, Input, Output, bf16, f16};

/// A tensor's elements, where they lie.
pub struct Operand<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
    pub strides: Vec<isize>,
    pub input: Input<'a>,
}

impl<'a> Operand<'a> {
    pub fn new(storage: &'a CpuStorage, layout: &'a Layout) -> Result<Self> {
        Ok(match storage {
            CpuStorage::U8(elements) => Self::of(elements, layout),
            CpuStorage::U32(elements) => Self::of(elements, layout),
            CpuStorage::I16(elements) => Self::of(elements, layout),
            CpuStorage::I32(elements) => Self::of(elements, layout),
            CpuStorage::I64(elements) => Self::of(elements, layout),
            CpuStorage::BF16(elements) => Self::of(elements, layout),
            CpuStorage::F16(elements) => Self::of(elements, layout),
            CpuStorage::F32(elements) => Self::of(elements, layout),
            CpuStorage::F64(elements) => Self::of(elements, layout),
            other => return Err(Error::UnsupportedDTypeForOp(other.dtype(), "foldsmith").bt()),
        })
    }

    fn of<T: Element>(elements: &'a [T], layout: &'a Layout) -> Self {
        // candle has no negative strides, so the first element is the lowest. An empty view may start past the end.
        let input = elements.get(layout.start_offset()..).unwrap_or_default().into();
        let strides = layout.stride().iter().map(|&stride| stride as isize).collect();
        Self { dtype: T::DTYPE, shape: layout.dims(), strides, input }
    }
}

/// New storage for `len` elements, which `run` writes.
pub fn written(dtype: DType, len: usize, run: impl FnOnce(Output<'_>) -> Result<()>) -> Result<CpuStorage> {
    match dtype {
        DType::U8 => written_as::<u8>(len, run),
        DType::U32 => written_as::<u32>(len, run),
        DType::I16 => written_as::<i16>(len, run),
        DType::I32 => written_as::<i32>(len, run),
        DType::I64 => written_as::<i64>(len, run),
        DType::BF16 => written_as::<bf16>(len, run),
        DType::F16 => written_as::<f16>(len, run),
        DType::F32 => written_as::<f32>(len, run),
        DType::F64 => written_as::<f64>(len, run),
        other => Err(Error::msg(format!("candle has no tensors of {other}"))),
    }
}

fn written_as<T: Element + WithDType>(len: usize, run: impl FnOnce(Output<'_>) -> Result<()>) -> Result<CpuStorage> {
    let mut elements = vec![T::from_f64(0.0); len];
    run((&mut elements).into())?;
    Ok(T::to_cpu_storage_owned(elements))
}
