//! Checks that no weak integer wraps. A *weak* value is computed from plain numbers and scalars alone, and takes the
//! type of the value that it is combined with. It could wrap in that conversion, or in arithmetic with other weak
//! values.
//!
//! A check that depends only on constants runs during lowering. Any other is recorded, and runs on each call's scalars.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::interval::Interval;
use super::types::Typed;
use crate::error::error;
use crate::fuse::expr::Function;
use crate::{DType, Error};

/// Where to find the interval that a value lies in.
#[derive(Clone, Copy)]
pub(super) enum Bounds {
    Known(Interval),
    /// The value of the call's scalar with this number. The length of a row counts as one more scalar, after the
    /// caller's.
    Scalar(usize),
    /// The result of the deferred check with this number.
    Deferred(usize),
}

/// The checks that have to wait for a call's scalars.
#[derive(Default)]
pub(crate) struct OverflowChecks(Vec<Check>);

/// Requires that the result of `function` on the operands fits `dtype`. With no function, the only operand must fit it.
struct Check {
    function: Option<Function>,
    operands: ArrayVec<Bounds, 3>,
    dtype: DType,
}

impl OverflowChecks {
    /// Requires that `value`, if it is a weak integer, can become a `dtype` without wrapping.
    pub(super) fn require_fit(&mut self, value: Typed, dtype: DType) -> Result<(), Error> {
        let may_wrap = value.is_weak && Interval::of_type(value.dtype).end_outside(dtype).is_some();
        if may_wrap && !value.dtype.is_float() {
            self.add(Check { function: None, operands: [value.bounds].into_iter().collect(), dtype })?;
        }
        Ok(())
    }

    /// Returns the bounds of `function` applied to weak operands, and requires that the result fits its type, `dtype`.
    pub(super) fn bounds_of(&mut self, function: Function, operands: &[Typed], dtype: DType) -> Result<Bounds, Error> {
        if dtype.is_float() {
            return Ok(Bounds::Known(Interval::of_type(dtype)));
        }
        let operands = operands.iter().map(|operand| operand.bounds).collect();
        self.add(Check { function: Some(function), operands, dtype })
    }

    fn add(&mut self, check: Check) -> Result<Bounds, Error> {
        let known = |bounds: &Bounds| if let Bounds::Known(interval) = *bounds { Some(interval) } else { None };
        if let Some(operands) = check.operands.iter().map(known).collect::<Option<ArrayVec<_, 3>>>() {
            return check.run(&operands).map(Bounds::Known);
        }
        self.0.push(check);
        Ok(Bounds::Deferred(self.0.len() - 1))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Runs the deferred checks. `scalar` gives the values that an integer or bool scalar has in this call.
    #[inline]
    pub fn run(&self, scalar: impl Fn(usize) -> Interval) -> Result<(), Error> {
        let mut results: SmallVec<[Interval; 256]> = SmallVec::new();
        for check in &self.0 {
            let interval = |bounds: &Bounds| match *bounds {
                Bounds::Known(interval) => interval,
                Bounds::Scalar(number) => scalar(number),
                Bounds::Deferred(number) => results[number],
            };
            results.push(check.run(&check.operands.iter().map(interval).collect::<ArrayVec<_, 3>>())?);
        }
        Ok(())
    }
}

impl Check {
    fn run(&self, operands: &[Interval]) -> Result<Interval, Error> {
        let Self { function, dtype, .. } = *self;
        let result = function.map_or(operands[0], |function| Interval::of_function(function, dtype, operands));
        let Some(value) = result.end_outside(dtype) else { return Ok(result) };
        let number = if result.is_single() { "the number" } else { "a number that can be" };
        let advice = match function {
            Some(_) => "it is computed from numbers and scalars alone, so cast one of those first",
            None => "cast the other side first",
        };
        Err(error!(Type, "{number} {value} does not fit {dtype}; {advice}"))
    }
}
