//! A tensor in a file: described at once, and read only when its elements are needed.

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use foldsmith::DType;

use crate::doubles::Doubles;
use crate::element::Element;
use crate::memory;

pub struct Tensor {
    /// The one array of a .npy file has none.
    pub name: Option<String>,
    pub element_type: ElementType,
    pub shape: Vec<usize>,
    pub column_major: bool,
    pub big_endian: bool,
    /// Gives the elements as the file stores them. For an array of a .npz file this unpacks and checks them.
    pub read_stored: Box<dyn Fn() -> Result<Bytes>>,
}

impl Tensor {
    /// The elements, in this machine's byte order.
    pub fn read(&self) -> Result<Bytes> {
        let number_bytes = self.element_type.number_type()?.size();
        let stored = (self.read_stored)()?;
        if !self.big_endian {
            return Ok(stored);
        }
        let mut swapped = memory::zeroed(stored.len()).context("swapping the byte order")?;
        swapped.copy_from_slice(&stored);
        swapped.chunks_exact_mut(number_bytes).for_each(<[u8]>::reverse);
        Ok(Bytes::from_owner(swapped))
    }

    /// The numbers in the file's order, converted to f64. A complex element gives two.
    pub fn read_numbers(&self) -> Result<impl ExactSizeIterator<Item = f64> + use<>> {
        let (dtype, data) = (self.element_type.number_type()?, self.read()?);
        Ok((0..data.len() / dtype.size()).map(move |index| Element::read(dtype, &data, index).to_f64()))
    }

    pub fn read_doubles(&self) -> Result<Doubles> {
        let complex = matches!(self.element_type, ElementType::Complex(_));
        Ok(Doubles { complex, parts: memory::collect(self.read_numbers()?)? })
    }
}

pub enum ElementType {
    Real(DType),
    /// With the type of the real and imaginary parts.
    Complex(DType),
    /// With the file's name for it.
    Unsupported(String),
}

impl ElementType {
    pub fn name(&self) -> &str {
        match self {
            Self::Real(dtype) => dtype.name(),
            Self::Complex(DType::F32) => "complex64",
            Self::Complex(_) => "complex128",
            Self::Unsupported(name) => name,
        }
    }

    pub fn real(&self) -> Result<DType> {
        match *self {
            Self::Real(dtype) => Ok(dtype),
            _ => bail!("foldsmith has no element type for {}", self.name()),
        }
    }

    /// The type of an element, or of each part of a complex one.
    fn number_type(&self) -> Result<DType> {
        match *self {
            Self::Complex(part) => Ok(part),
            _ => self.real(),
        }
    }
}
