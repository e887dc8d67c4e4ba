//! Finds the space of points that a [`Fuse`]'s inputs span, and where the axes of each input lie in it.

use foldsmith_balancer::MAX_RANK;

use super::Fuse;
use crate::Error;
use crate::error::ensure;
use crate::program::{Space, limits};

/// For each axis of an input, the axis of the space.
type Axes = Vec<usize>;

impl Fuse {
    /// For the C API: the broadcast shape, and for each input which of those axes its own are.
    #[doc(hidden)]
    pub fn broadcast_axes(&self) -> Result<(Vec<usize>, Vec<Axes>), Error> {
        self.space().map(|(space, axes)| (space.bounds.to_vec(), axes))
    }

    pub(super) fn space(&self) -> Result<(Space, Vec<Axes>), Error> {
        limits::check_count("inputs", self.inputs.len(), 1..=limits::INPUTS)?;
        limits::check_count("scalars", self.scalars.len(), 0..=limits::SCALARS)?;
        ensure!(!self.has_stray_strides, Argument, "strides were given before their input or output");
        let shapes: Vec<&[usize]> = self.inputs.iter().map(|input| &input.shape[..]).collect();
        let rank = shapes.iter().map(|shape| shape.len()).fold(0, usize::max);
        ensure!(rank <= MAX_RANK, Shape, "the rank is {rank}, and the limit is {MAX_RANK}");
        if self.is_matmul {
            ensure!(self.axes.is_none(), Argument, "a matrix product reduces its own axis, so it takes no axes");
            let (shape, axes) = of_matrix_product(&shapes)?;
            return Ok((Space::new(&shape, Some(&[-1]), &self.dynamic)?, axes));
        }
        let mut shape = vec![1; rank];
        for (number, own) in shapes.iter().enumerate() {
            let fits = broadcast(&mut shape, own);
            ensure!(fits, Shape, "input {number} has shape {own:?}, which does not broadcast with {shape:?}");
        }
        let axes = shapes.iter().map(|own| (rank - own.len()..rank).collect()).collect();
        Ok((Space::new(&shape, self.axes.as_deref(), &self.dynamic)?, axes))
    }
}

/// Widens `shape` so that `own`, which has no more axes, broadcasts to it. Returns false, and changes nothing, if no shape
/// suits both.
fn broadcast(shape: &mut [usize], own: &[usize]) -> bool {
    let suits = |(&common, &len): (&usize, &usize)| len == common || len == 1 || common == 1;
    let fits = shape.iter().rev().zip(own.iter().rev()).all(suits);
    for (common, &len) in shape.iter_mut().rev().zip(own.iter().rev()).filter(|&(_, &len)| fits && len != 1) {
        *common = len;
    }
    fits
}

/// The shape of the product with `K` after it, and the axes of each input.
fn of_matrix_product(shapes: &[&[usize]]) -> Result<(Vec<usize>, Vec<Axes>), Error> {
    ensure!(shapes.len() >= 2, Argument, "a matrix product needs two inputs");
    let (a, b, further) = (shapes[0], shapes[1], &shapes[2..]);
    ensure!(!a.is_empty() && !b.is_empty(), Shape, "a matrix product needs an axis in each input; got {a:?} and {b:?}");
    let [(a_batch, a_matrix), (b_batch, b_matrix)] = [a, b].map(|own| own.split_at(own.len().saturating_sub(2)));
    let (m, k, n) = (&a_matrix[..a_matrix.len() - 1], b_matrix[0], &b_matrix[1..]);
    let a_k = a_matrix[m.len()];
    ensure!(a_k == k, Shape, "the shapes {a:?} and {b:?} do not multiply: {a_k} columns meet {k} rows");

    let mut shape = vec![1; a_batch.len().max(b_batch.len())];
    let fits = broadcast(&mut shape, a_batch) && broadcast(&mut shape, b_batch);
    ensure!(fits, Shape, "the shapes {a:?} and {b:?} do not multiply: their leading axes do not broadcast");
    let batch = shape.len();
    shape.extend(m.iter().chain(n));
    let (n_axis, k_axis) = (batch + m.len(), shape.len());
    let mut axes: Vec<Axes> = vec![
        (batch - a_batch.len()..n_axis).chain([k_axis]).collect(),
        (batch - b_batch.len()..batch).chain([k_axis]).chain(n_axis..k_axis).collect(),
    ];
    for (number, own) in (2..).zip(further) {
        let fits = own.len() <= shape.len()
            && own.iter().rev().zip(shape.iter().rev()).all(|(&len, &all)| len == all || len == 1);
        ensure!(fits, Shape, "input {number} has shape {own:?}, which does not broadcast to the product's {shape:?}");
        axes.push((k_axis - own.len()..k_axis).collect());
    }
    shape.push(k);
    Ok((shape, axes))
}
