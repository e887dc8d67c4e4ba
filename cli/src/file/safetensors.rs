//! Reading .safetensors files.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use foldsmith::DType;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::tensor_file::Collection;
use super::{ElementType, Tensor, contents};

/// Such a file starts with a 64-bit length, far below 2^32, and then JSON.
pub fn is_safetensors(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

pub struct Checkpoint {
    metadata: Metadata,
    /// All that follows the header.
    data: Bytes,
}

impl Checkpoint {
    /// Opens a file that can be of no other kind.
    pub fn open(path: &Path) -> Result<Self> {
        fn check_start(start: &[u8]) -> Result<()> {
            ensure!(is_safetensors(start), "this is not a .safetensors file");
            Ok(())
        }
        let contents = contents::map_or_read(path, check_start)?;
        check_start(&contents)?;
        Self::new(contents)
    }

    pub fn new(contents: Bytes) -> Result<Self> {
        let (header_bytes, metadata) = SafeTensors::read_metadata(&contents).map_err(|error| match error {
            SafeTensorError::InvalidHeaderLength => anyhow!("the file is truncated inside its safetensors header"),
            SafeTensorError::MetadataIncompleteBuffer => {
                anyhow!("the file is truncated or has extra bytes: its length is not what its safetensors header says")
            }
            other => anyhow!("invalid safetensors file: {other}"),
        })?;
        Ok(Self { metadata, data: contents.slice(size_of::<u64>() + header_bytes..) })
    }
}

impl Collection for Checkpoint {
    fn names(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        let info = self.metadata.info(name).context("the file has no such tensor")?;
        let data = self.data.slice(info.data_offsets.0..info.data_offsets.1);
        Ok(Tensor {
            name: Some(name.into()),
            element_type: element_type(info.dtype),
            shape: info.shape.clone(),
            column_major: false,
            big_endian: false,
            read_stored: Box::new(move || Ok(data.clone())),
        })
    }
}

fn element_type(dtype: Dtype) -> ElementType {
    ElementType::Real(match dtype {
        // Despite its name, this is the format without infinities.
        Dtype::F8_E4M3 => DType::F8E4M3FN,
        Dtype::F8_E5M2 => DType::F8E5M2,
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
        Dtype::C64 => return ElementType::Complex(DType::F32),
        other => return ElementType::Unsupported(other.to_string().to_lowercase()),
    })
}
