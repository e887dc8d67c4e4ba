//! The values that are the same at every point of a call. The host computes them, and kernels only load them.

use arrayvec::ArrayVec;
use foldsmith_jit::reducer::FinishParameter;
use foldsmith_jit::scalar::{Bound, Scalar, Source, Type};

use super::limits;
use crate::dtype::DType;
use crate::error::{Error, ensure};

/// The bits of each uniform.
pub(crate) type UniformValues = ArrayVec<u64, { limits::UNIFORMS }>;

/// Refuses scalars that the program cannot take. Its argument gives the value of each.
pub(crate) type ScalarCheck = Box<dyn Fn(&dyn Fn(usize) -> Scalar) -> Result<(), Error> + Send + Sync>;

/// How a call gets its uniforms: first the reducers' finish parameters, and then the values derived from its scalars.
#[derive(Default)]
pub(crate) struct Uniforms {
    /// The types of the scalars that the caller passes. The length of a row counts as one more, an i64.
    pub scalars: Vec<DType>,
    /// The reducers' finish parameters, each with the correction of its reduction.
    pub finish_parameters: Vec<(FinishParameter, f64)>,
    /// Computes the remaining uniforms from the scalars.
    pub derived: Option<Bound>,
    pub check: Option<ScalarCheck>,
}

impl Uniforms {
    pub fn types(&self) -> Vec<Type> {
        let finish_parameters =
            self.finish_parameters.iter().map(|(parameter, correction)| parameter.value(0, *correction).ty);
        finish_parameters.chain(self.derived.iter().flat_map(|derived| derived.function.result_types())).collect()
    }

    /// Fills `values` for a call. The thread must be in the default floating-point mode.
    #[inline(never)]
    pub fn compute(&self, scalars: &[Scalar], row_len: usize, values: &mut UniformValues) -> Result<(), Error> {
        let (wanted, given) = (self.scalars.len(), scalars.len());
        ensure!(wanted == given, Argument, "the kernel takes {wanted} scalar(s), and was given {given}");
        for (number, (dtype, Scalar { ty, .. })) in self.scalars.iter().zip(scalars).enumerate() {
            ensure!(dtype.scalar() == *ty, Type, "scalar {number} has type {ty}, but the kernel is for {dtype}");
        }
        let scalar =
            |number: usize| scalars.get(number).copied().unwrap_or(Scalar::from_bits(Type::I64, row_len as u64));
        self.check.iter().try_for_each(|check| check(&scalar))?;
        for &(parameter, correction) in &self.finish_parameters {
            values.push(parameter.value(row_len, correction).bits);
        }
        if let Some(derived) = &self.derived {
            let argument =
                |source| if let Source::UserScalar(number) = source { scalar(number) } else { unreachable!() };
            derived.evaluate(argument, |value| values.push(value.bits));
        }
        Ok(())
    }
}
