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
        memory::ensure_room(elements.len().saturating_mul(width * size_of::<f64>()))?;
        let mut parts = Vec::new();
        parts.try_reserve_exact(elements.len() * width)?;
        elements.for_each(|element| parts.extend(&element[..width]));
        Ok(Self { complex, parts })
    }

    pub fn filled(complex: bool, len: usize, real: f64) -> Result<Self> {
        Self::collect(complex, std::iter::repeat_n([real, 0.0], len))
    }

    pub fn into_complex(self) -> Result<Self> {
        if self.complex { Ok(self) } else { Self::collect(true, self.parts.iter().map(|&real| [real, 0.0])) }
    }

    pub fn type_name(&self) -> &'static str {
        if self.complex { "complex128" } else { "f64" }
    }
}
