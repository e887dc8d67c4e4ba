//! The vectors x and y.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::doubles::Doubles;
use crate::element::Element;
use crate::file::npy;
use crate::print;

pub struct Vector {
    pub elements: Doubles,
    /// Its shape is (n, 1) and not (n,).
    pub is_column: bool,
}

impl Vector {
    pub fn read(path: &Path, len: usize) -> Result<Self> {
        let contents = npy::open(path)?;
        let (tensor, complex) = npy::read_real_or_complex((*contents).as_ref())?;
        let is_column = tensor.shape == [len, 1];
        ensure!(
            is_column || tensor.shape == [len],
            "x has shape {}, and this product needs a vector of {len}",
            print::shape(&tensor.shape)
        );
        let dtype = tensor.dtype.expect("a .npy file of any other type is refused");
        let number = |index: usize| {
            let mut buffer = [0; size_of::<f64>()];
            let bytes = &mut buffer[..dtype.size()];
            bytes.copy_from_slice(&tensor.data[index * dtype.size()..][..dtype.size()]);
            if tensor.big_endian {
                bytes.reverse();
            }
            Element::read(dtype, bytes, 0).to_f64()
        };
        let element = |index| if complex { [number(2 * index), number(2 * index + 1)] } else { [number(index), 0.0] };
        Ok(Self { elements: Doubles::collect(complex, (0..len).map(element))?, is_column })
    }

    pub fn len(&self) -> usize {
        self.elements.parts.len() / (1 + usize::from(self.elements.complex))
    }

    pub fn shape(&self) -> Vec<usize> {
        if self.is_column { vec![self.len(), 1] } else { vec![self.len()] }
    }
}
