//! The gradients of softmax and the norms, built as ordinary expressions.

use super::{Expr, Softmax};
use crate::Op;

impl Softmax {
    /// The gradient with respect to the scaled logits, given the [`probabilities`](Self::probabilities) and `upstream`,
    /// the gradient with respect to those.
    pub fn gradient(probabilities: impl Into<Expr>, upstream: impl Into<Expr>) -> Expr {
        let (probabilities, upstream) = (probabilities.into(), upstream.into());
        &probabilities * (&upstream - (&upstream * &probabilities).reduce(Op::Sum))
    }

    /// Like [`gradient`](Self::gradient), for the [`logarithms`](Self::logarithms).
    pub fn gradient_of_logarithms(logarithms: impl Into<Expr>, upstream: impl Into<Expr>) -> Expr {
        let upstream = upstream.into();
        &upstream - logarithms.into().exp() * upstream.reduce(Op::Sum)
    }
}

/// Builds the expressions for the backward pass of a [`Norm`](crate::Norm), from its input `x`, the statistics that the
/// forward pass stored, and `upstream`, the gradient with respect to the output.
///
/// The weight's gradient is the sum of [`weight_terms`](Self::weight_terms), and the bias's is the sum of `upstream`,
/// over the axes along which they repeat. For a layer or group norm those are not the normalised axes, so the two share
/// a second kernel. For a batch norm they are, so one kernel gives all three gradients:
///
/// ```
/// use foldsmith::{DType, Expr, Fuse, NormGradient, Op};
///
/// let [x, upstream, mean, rstd, weight] = [0, 1, 2, 3, 4].map(Expr::input);
/// let gradient = NormGradient::layer(x, &upstream, mean, rstd);
/// let (batch, channels): (&[usize], &[usize]) = (&[32, 64, 56, 56], &[64, 1, 1]);
/// let shapes = [batch, batch, channels, channels, channels];
/// let fuse = shapes.into_iter().fold(Fuse::new(), |fuse, shape| fuse.input(DType::F32, shape)).axes(&[0, 2, 3]);
/// // This weight is constant along a row, so it can multiply last. All three then share the same two sums.
/// let fuse = fuse.write(gradient.input() * weight);
/// fuse.result(gradient.weight_terms().reduce(Op::Sum)).result(upstream.reduce(Op::Sum)).compile()?;
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NormGradient {
    statistics: Statistics,
    normalised: Expr,
    upstream: Expr,
    rstd: Expr,
    weight: Option<Expr>,
}

/// Which of a norm's statistics were computed from its input, and so pass a gradient on to it.
#[derive(Clone, Copy, Debug)]
enum Statistics {
    MeanSquare,
    MeanAndVariance,
    Given,
}

/// Below this `rstd`, a row is so wide that the difference of an element and the mean could overflow. It is 2^-100.
const WIDE_RSTD: f64 = 1.0 / (1u128 << 100) as f64;

impl NormGradient {
    /// Creates the gradients of [`Norm::rms`](crate::Norm::rms).
    pub fn rms(x: impl Into<Expr>, upstream: impl Into<Expr>, rstd: impl Into<Expr>) -> Self {
        let rstd = rstd.into();
        let normalised = x.into() * &rstd;
        Self { statistics: Statistics::MeanSquare, normalised, upstream: upstream.into(), rstd, weight: None }
    }

    /// Creates the gradients of [`Norm::layer`](crate::Norm::layer).
    pub fn layer(x: impl Into<Expr>, upstream: impl Into<Expr>, mean: impl Into<Expr>, rstd: impl Into<Expr>) -> Self {
        let rstd = rstd.into();
        let is_wide = rstd.lt(WIDE_RSTD);
        let scale = is_wide.select(Expr::from(0.5).cast_like(&rstd), 1.0);
        let normalised = x.into().fma(&scale, -(mean.into() * &scale)) * is_wide.select(&rstd * 2.0, &rstd);
        Self { statistics: Statistics::MeanAndVariance, normalised, upstream: upstream.into(), rstd, weight: None }
    }

    /// Creates the gradients of [`Norm::with_statistics`](crate::Norm::with_statistics).
    pub fn with_statistics(
        x: impl Into<Expr>,
        upstream: impl Into<Expr>,
        mean: impl Into<Expr>,
        rstd: impl Into<Expr>,
    ) -> Self {
        Self { statistics: Statistics::Given, ..Self::layer(x, upstream, mean, rstd) }
    }

    /// Sets the weight by which the forward pass multiplied.
    pub fn weight(self, weight: impl Into<Expr>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// The gradient with respect to `x`, as an expression for [`Fuse::write`](crate::Fuse::write). The reduced axes
    /// must be those of the forward pass.
    pub fn input(&self) -> Expr {
        let mean = |terms: &Expr| terms.reduce(Op::Sum) / Expr::count();
        let weighted = self.weight.iter().fold(self.upstream.clone(), |upstream, weight| upstream * weight);
        let through_spread = &self.normalised * mean(&(&weighted * &self.normalised));
        let unscaled = match self.statistics {
            Statistics::MeanSquare => weighted - through_spread,
            Statistics::MeanAndVariance => &weighted - mean(&weighted) - through_spread,
            Statistics::Given => weighted,
        };
        unscaled * &self.rstd
    }

    /// What each element adds to the gradient with respect to the weight.
    pub fn weight_terms(&self) -> Expr {
        &self.upstream * &self.normalised
    }
}
