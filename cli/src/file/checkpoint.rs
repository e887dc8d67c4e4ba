//! Reading .safetensors files.

use anyhow::{Result, anyhow};
use foldsmith::DType;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::Tensor;

/// The tensors, in the order of their names.
pub fn read(contents: &[u8]) -> Result<Vec<Tensor<'_>>> {
    let checkpoint = SafeTensors::deserialize(contents).map_err(|error| match error {
        SafeTensorError::InvalidHeaderLength => anyhow!("the file is truncated inside its safetensors header"),
        SafeTensorError::MetadataIncompleteBuffer => {
            anyhow!("the file is truncated or has extra bytes: its length is not what its safetensors header says")
        }
        other => anyhow!("invalid safetensors file: {other}"),
    })?;
    let mut tensors = checkpoint.tensors();
    tensors.sort_by_cached_key(|(name, _)| natural_order(name));
    let tensors = tensors.into_iter().map(|(name, view)| Tensor {
        name: Some(name),
        dtype: element_type(view.dtype()),
        shape: view.shape().into(),
        column_major: false,
        big_endian: false,
        data: view.data(),
    });
    Ok(tensors.collect())
}

/// Puts `layers.2` before `layers.10`.
fn natural_order(name: &str) -> Vec<(Option<u64>, String)> {
    name.split('.').map(|part| (part.parse().ok(), part.into())).collect()
}

fn element_type(dtype: Dtype) -> Result<DType, String> {
    Ok(match dtype {
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        Dtype::I8 => DType::I8,
        Dtype::I16 => DType::I16,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::U8 => DType::U8,
        Dtype::U16 => DType::U16,
        Dtype::U32 => DType::U32,
        Dtype::U64 => DType::U64,
        Dtype::BOOL => DType::Bool,
        other => return Err(other.to_string().to_lowercase()),
    })
}
