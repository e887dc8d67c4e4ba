//! The gradients of the built-in reductions, built as ordinary expressions.

use super::expr::{Function, Reduction};
use super::{Expr, Reducer, Softmax};
use crate::{DType, Op};

/// Builds the gradient of a built-in reduction of floats, as one expression that needs no temporary array.
///
/// ```
/// use foldsmith::{DType, Expr, Fuse, Op, ReductionGradient};
///
/// let gradient = ReductionGradient::new(Op::Prod, Expr::input(0), Expr::input(1));
/// let fuse = Fuse::new().input(DType::F32, &[2, 3]).input(DType::F32, &[2, 1]).axes(&[1]);
/// let mut dx = [0f32; 6];
/// let kernel = fuse.write(gradient.input()).compile()?;
/// kernel.call().input(&[2f32, 3., 4., 5., 0., 7.]).input(&[1f32, 2.]).output(&mut dx).run()?;
/// assert_eq!(dx, [12., 8., 6., 0., 70., 0.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ReductionGradient {
    op: Op,
    x: Expr,
    upstream: Expr,
    result: Option<Expr>,
    correction: Expr,
}

impl ReductionGradient {
    /// Creates the gradient of `x.reduce(op)`. `upstream` is the gradient with respect to each row's result.
    ///
    /// For [`Op::ArgMin`] and [`Op::ArgMax`] it is the gradient of the value at the position that they find. For an
    /// operation with two results, add the gradients of [`Op::Mean`] and of [`Op::Var`] or [`Op::Std`].
    pub fn new(op: Op, x: impl Into<Expr>, upstream: impl Into<Expr>) -> Self {
        Self { op, x: x.into(), upstream: upstream.into(), result: None, correction: 0.0.into() }
    }

    /// Gives the result that the forward pass stored. It saves the extremes a pass over the row.
    pub fn result(self, result: impl Into<Expr>) -> Self {
        Self { result: Some(result.into()), ..self }
    }

    /// Sets the [`correction`](crate::Reduce::correction) of a variance or a standard deviation.
    pub fn correction(self, correction: impl Into<Expr>) -> Self {
        Self { correction: correction.into(), ..self }
    }

    /// The gradient with respect to `x`, as an expression for [`Fuse::write`](crate::Fuse::write).
    pub fn input(&self) -> Expr {
        let Self { op, x, upstream, .. } = self;
        let result_or = |op: Op| self.result.clone().unwrap_or_else(|| x.reduce(op));
        match *op {
            Op::Sum => upstream.clone(),
            Op::Mean => upstream / Expr::count(),
            Op::NanSum => x.is_nan().select(0.0, upstream),
            Op::NanMean => x.is_nan().select(0.0, upstream / (!x.is_nan()).reduce(Op::Sum)),
            Op::Prod => product_of_others(x, upstream),
            Op::Min | Op::Max => shared_among_ties(x, &result_or(*op), upstream),
            Op::AbsMax => times_sign(&shared_among_ties(&x.abs(), &result_or(*op), upstream), x),
            Op::ArgMin | Op::ArgMax => Expr::index().equal(result_or(*op)).select(upstream + 0.0, 0.0),
            Op::L1 => times_sign(upstream, x),
            Op::L2 => self.l2(),
            Op::SumSq => x * (upstream * 2.0),
            Op::LogSumExp => {
                // Softmax makes a whole row NaN if it holds +inf, but its other elements have no effect on the result.
                let has_no_effect = result_or(Op::Max).equal(f64::INFINITY) & x.not_equal(f64::INFINITY);
                upstream * has_no_effect.select(0.0, Softmax::new(x).probabilities())
            }
            Op::Var | Op::Std => self.spread(),
            op if op.results() == 2 => Expr::invalid(format!("{op} has two results; add the gradient of each")),
            op => Expr::invalid(format!("{op} has no built-in gradient")),
        }
    }

    fn l2(&self) -> Expr {
        let [squares, scale] = self.x.results_of(Reduction::ScaledSquares);
        // Scaling down could cost small elements their digits, so it is left to the rows that need it.
        let scale = self.result.iter().fold(scale, |scale, result| is_normal(result).select(1.0, scale));
        let norm = self.scaled_result_or(squares.sqrt(), &scale);
        &self.upstream * (&self.x * scale / norm.equal(0.0).select(1.0, &norm))
    }

    /// The deviations are those of `x * scale`, so that neither they nor their mean leave the range.
    fn spread(&self) -> Expr {
        let [_, scaled_mean, scaled_variance, scale, unit] = self.x.results_of(Reduction::ScaledMoments);
        let mean = self.x.reduce(Op::Mean);
        let is_mean_lost = !mean.is_finite() | (scale.gt(1.0) & !is_normal(&mean));
        let centre = (is_mean_lost & scaled_mean.is_finite()).select(scaled_mean, mean * &scale);
        let deviation = &self.x * &scale - centre;

        let count = Expr::count().cast_like(&deviation);
        let degrees_of_freedom = (&count - &self.correction).max(0.0);
        if self.op == Op::Var {
            return deviation * (&self.upstream * 2.0 / degrees_of_freedom) * unit;
        }
        let std = self.scaled_result_or(scaled_variance.sqrt() * (count / &degrees_of_freedom).sqrt(), &scale);
        let variance_upstream = std.equal(0.0).select(0.0, &self.upstream / (&std * 2.0));
        deviation * (variance_upstream * 2.0 / degrees_of_freedom)
    }

    /// The stored result times `scale`. If there is none, or it overflowed or underflowed its type, `recomputed`.
    fn scaled_result_or(&self, recomputed: Expr, scale: &Expr) -> Expr {
        self.result.iter().fold(recomputed, |recomputed, result| is_normal(result).select(result * scale, recomputed))
    }
}

/// Whether `x` is a normal number of its own type.
fn is_normal(x: &Expr) -> Expr {
    // The least normal number of each wider format is zero in a narrower one.
    let least_of_f16 = Expr::from(half::f16::MIN_POSITIVE.to_f64());
    let least = [f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE]
        .into_iter()
        .fold(least_of_f16, |least, wider: f64| Expr::from(wider).cast_like(x).gt(0.0).select(wider, least));
    x.abs().ge(least) & x.is_finite()
}

/// `value` times 1, -1 or 0. The sign of NaN is 0.
fn times_sign(value: &Expr, x: &Expr) -> Expr {
    x.gt(0.0).select(value, x.lt(0.0).select(-value, value * 0.0))
}

fn shared_among_ties(x: &Expr, extreme: &Expr, upstream: &Expr) -> Expr {
    // A NaN wins, so any NaN is its row's extreme.
    let is_extreme = x.equal(extreme) | x.is_nan();
    let share = upstream / is_extreme.reduce(Op::Sum);
    // The other elements get a zero of the share's sign, and no NaN if the share is not finite.
    is_extreme.select(&share, share.is_finite().select(&share * 0.0, 0.0))
}

/// `upstream` times the product of the row's other elements.
///
/// Dividing the whole product by the element fails if the element is zero or not finite, and if the whole product is
/// out of range. So such elements are counted instead, and the rest are multiplied with their exponents kept apart.
fn product_of_others(x: &Expr, upstream: &Expr) -> Expr {
    let x = x.cast_like(&(x * upstream));
    let one = Expr::from(1.0).cast_like(&x);
    let (is_zero, is_infinite) = (x.equal(0.0), x.is_inf());
    let stand_in = x.lt(0.0).select(-&one, &one);
    let [significand, exponent] = split(&(x.is_finite() & !&is_zero).select(&x, stand_in));

    let multiply = Reducer::new([Expr::from(1.0), Expr::from(0)], |a, b| {
        let [significand, exponent] = split(&(&a[0] * &b[0]));
        vec![significand, &a[1] + &b[1] + exponent.cast(DType::I32)]
    });
    let whole = multiply.over([significand.clone(), exponent.cast(DType::I32)]);

    let kinds = [(is_zero, 0.0), (is_infinite, f64::INFINITY), (x.is_nan(), f64::NAN)];
    let special = kinds.into_iter().fold(one.clone(), |special, (is_kind, value)| {
        let own = is_kind.select(&one, 0.0);
        own.reduce(Op::Sum).gt(own).select(&special * value, &special)
    });
    let [upstream_significand, upstream_exponent] = split(&upstream.cast_like(&x));
    let others = upstream_significand * (&whole[0] / significand) * special;
    Expr::apply(Function::TimesPowerOfTwo, [others, &whole[1] - exponent + upstream_exponent])
}

/// A significand and an exponent, both floats, for which `x` is exactly `significand * 2^exponent`.
fn split(x: &Expr) -> [Expr; 2] {
    let exponent = Expr::apply(Function::Exponent, [x.clone()]);
    [Expr::apply(Function::TimesPowerOfTwo, [x.clone(), -&exponent]), exponent]
}
