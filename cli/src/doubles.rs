//! Vectors of f64 or of complex128.

use anyhow::Result;

use crate::memory;

pub struct Doubles {
    pub complex: bool,
    /// If complex, the real and the imaginary part of each element in turn.
    pub parts: Vec<f64>,
}

impl Doubles {
    /// A real vector drops the imaginary parts.
    pub fn collect(complex: bool, elements: impl ExactSizeIterator<Item = [f64; 2]>) -> Result<Self> {
        let width = 1 + usize::from(complex);
        let mut parts = memory::with_capacity(elements.len().saturating_mul(width))?;
        elements.for_each(|element| parts.extend(&element[..width]));
        Ok(Self { complex, parts })
    }

    pub fn filled(complex: bool, len: usize, real: f64) -> Result<Self> {
        Self::collect(complex, std::iter::repeat_n([real, 0.0], len))
    }

    /// The real and the imaginary part of each element.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = [f64; 2]> {
        let elements = self.parts.chunks_exact(1 + usize::from(self.complex));
        elements.map(|parts| [parts[0], parts.get(1).copied().unwrap_or(0.0)])
    }

    pub fn into_complex(self) -> Result<Self> {
        if self.complex { Ok(self) } else { Self::collect(true, self.elements()) }
    }

    pub fn type_name(&self) -> &'static str {
        if self.complex { "complex128" } else { "f64" }
    }
}
