//! Where the elements of a strided tensor lie.

/// Strides and offsets count elements. Offsets start at the lowest address that the view touches.
#[derive(Clone, Debug)]
pub struct View {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
}

pub fn row_major(shape: &[usize]) -> View {
    let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect();
    View { shape: shape.to_vec(), strides }
}

impl View {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_row_major(&self) -> bool {
        self.strides == row_major(&self.shape).strides
    }

    /// The offset of the element whose indices are all 0.
    pub fn origin(&self) -> usize {
        self.reach(|stride| stride < 0)
    }

    /// The length of the shortest buffer that holds the view.
    pub fn span(&self) -> usize {
        if self.elements() == 0 { 0 } else { self.reach(|_| true) + 1 }
    }

    /// The offset of each element, in row-major order.
    pub fn offsets(&self) -> Vec<usize> {
        let origin = self.origin() as isize;
        self.distances(|_| true).into_iter().map(|distance| (origin + distance) as usize).collect()
    }

    /// How far each combination of indices along the chosen axes leads from the origin, in row-major order.
    pub fn distances(&self, chosen: impl Fn(usize) -> bool) -> Vec<isize> {
        let mut distances = vec![0];
        for axis in (0..self.shape.len()).filter(|&axis| chosen(axis)) {
            let (length, stride) = (self.shape[axis] as isize, self.strides[axis]);
            distances = distances.iter().flat_map(|outer| (0..length).map(move |i| outer + i * stride)).collect();
        }
        distances
    }

    fn reach(&self, counts: impl Fn(isize) -> bool) -> usize {
        let axes = self.shape.iter().zip(&self.strides).filter(|&(_, &stride)| counts(stride));
        axes.map(|(length, stride)| length.saturating_sub(1) * stride.unsigned_abs()).sum()
    }
}
