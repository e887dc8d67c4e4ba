//! The vectors x and y.

use anyhow::{Result, ensure};

use crate::doubles::Doubles;
use crate::file::Tensor;
use crate::print;

pub struct Vector {
    pub elements: Doubles,
    /// Its shape is (n, 1) and not (n,).
    pub is_column: bool,
}

impl Vector {
    pub fn read(tensor: &Tensor, len: usize) -> Result<Self> {
        let is_column = tensor.shape == [len, 1];
        ensure!(
            is_column || tensor.shape == [len],
            "x has shape {}, and this product needs a vector of {len}",
            print::shape(&tensor.shape)
        );
        Ok(Self { elements: tensor.read_doubles()?, is_column })
    }

    pub fn len(&self) -> usize {
        self.elements.elements().len()
    }

    pub fn shape(&self) -> Vec<usize> {
        if self.is_column { vec![self.len(), 1] } else { vec![self.len()] }
    }
}
