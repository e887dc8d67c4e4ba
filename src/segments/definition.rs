//! Validates the description of a segmented reduction, and checks calls against it.

use arrayvec::ArrayVec;
use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::scalar::{Function, Scalar, Type};
use smallvec::SmallVec;

use super::describe::{Description, Work};
use super::structure::Extents;
use super::{LIMIT, Segments};
use crate::buffer::{Region, Wanted};
use crate::error::{ensure, error};
use crate::fuse::{Interval, OverflowChecks};
use crate::inspect::Subject;
use crate::op::check_holds_indices;
use crate::pool::checked_threads;
use crate::{DType, Error, Expr, Target, fuse};

/// The 32-bit words of an entry's value and weights. A GPU keeps a block of entries in workgroup memory.
const ENTRY_WORDS: usize = 4;

/// A validated segmented reduction or sparse product, lowered to the scalar language.
pub(crate) struct CheckedSegmentReduce {
    /// The name of the code in logs, dumps and profiles.
    pub label: String,
    /// What the kernel computes. A sparse product has a second variant, which adds `beta * y`.
    pub variants: Vec<Ragged>,
    pub dtype: DType,
    weights: SmallVec<[DType; 3]>,
    pub outputs: Vec<DType>,
    pub features: usize,
    pub threads: usize,
    overflow_checks: OverflowChecks,
}

/// The bits of a call's scalars: the parts of `alpha`, and then those of `beta`.
pub(crate) type Numbers = [u64; 4];

impl CheckedSegmentReduce {
    pub(super) fn new(description: &Description) -> Result<Self, Error> {
        let &Description { dtype, output_dtype, features, correction_bits, .. } = description;
        ensure!(features <= LIMIT, Shape, "there are {features} features, and the limit is {LIMIT}");
        let (weights, inputs) = (description.weights.clone(), [&[dtype], &description.weights[..]].concat());
        let (bytes, limit) = (inputs.iter().map(|dtype| dtype.size().max(4)).sum::<usize>(), 4 * ENTRY_WORDS);
        ensure!(bytes <= limit, Argument, "a value and its weights take {bytes} bytes, and the limit is {limit}");
        let of_results = |results: &[Expr]| {
            let (ragged, outputs, checks) = fuse::ragged(&inputs, results)?;
            let fill = description.fill.map(|fill| outputs.iter().map(|&dtype| converted(fill, dtype)).collect());
            Ok::<_, Error>((vec![Ragged { fill: fill.transpose()?, ..ragged }], outputs, checks))
        };
        let (variants, outputs, overflow_checks) = match &description.work {
            &Work::Builtin(op) => {
                // Weights may make floats of integers, and the result's type then follows from the product's.
                let follows_values = weights.is_empty() || dtype.is_float();
                let output = if follows_values { Some(op.output_dtype(dtype, output_dtype)?) } else { output_dtype };
                let element = (1..inputs.len()).fold(Expr::input(0), |value, weight| value * Expr::input(weight));
                of_results(&element.results(op, f64::from_bits(correction_bits.unwrap_or(0)), output))?
            }
            Work::Fused(results) => {
                let is_plain = output_dtype.is_none() && correction_bits.is_none();
                ensure!(is_plain, Argument, "fused results have their types and corrections in their expressions");
                of_results(results)?
            }
            Work::Product => {
                ensure!(matches!(dtype, DType::F32 | DType::F64), Type, "a matrix must be of f32 or f64, not {dtype}");
                let words = 1 + usize::from(description.complex);
                let variant = |accumulates| Ragged::product(dtype.scalar(), words, description.conjugate, accumulates);
                ([false, true].map(variant).into(), vec![dtype], OverflowChecks::default())
            }
        };
        let label = match description.work {
            Work::Builtin(op) => format!("segments_{op}_{dtype}"),
            Work::Fused(_) => format!("segments_fused_{dtype}"),
            Work::Product => format!("spmv_{}{dtype}", if description.complex { "complex_" } else { "" }),
        };
        let threads = checked_threads(description.threads)?;
        Ok(Self { label, variants, dtype, weights, outputs, features, threads, overflow_checks })
    }

    /// For a log.
    pub fn problem(&self) -> String {
        if self.features == 1 { self.label.clone() } else { format!("{}, {} features", self.label, self.features) }
    }

    pub(super) fn subject(&self, target: Target) -> Subject {
        Subject { problem: self.problem(), target: target.name(), plan: "made for each call".to_owned() }
    }

    pub fn is_product(&self) -> bool {
        self.variants.len() > 1
    }

    /// The lookup of each input.
    pub fn own<T: Copy>(&self, lookups: [T; 2]) -> ArrayVec<T, ENTRY_WORDS> {
        self.variants[0].lookups(lookups).collect()
    }

    /// Checks a call's scalars. Returns the variant to run, which is 1 if `beta` is not 0, and the scalars' bits.
    pub fn variant(&self, scalars: &[Scalar]) -> Result<(usize, Numbers), Error> {
        let (ty, wanted, given) = (self.dtype.scalar(), self.variants[0].numbers, scalars.len());
        ensure!(given == 0 || wanted > 0, Argument, "a segmented reduction takes no scalars");
        ensure!(given == 0 || given == wanted, Argument, "alpha and beta are {wanted} scalars, and {given} were given");
        let mut numbers = [if wanted > 0 { Scalar::number(ty, 1.0).bits } else { 0 }, 0, 0, 0];
        for (number, scalar) in scalars.iter().enumerate() {
            ensure!(scalar.ty == ty, Type, "scalar {number} has type {}, but the kernel is for {ty}", scalar.ty);
            numbers[number] = scalar.bits;
        }
        Ok((numbers[wanted / 2..wanted].iter().any(|bits| bits & !ty.sign_bit() != 0).into(), numbers))
    }

    pub fn check_is_suited(&self, extents: Extents) -> Result<(), Error> {
        ensure!(
            extents.sources.is_some() || !self.is_product(),
            Argument,
            "a matrix's pattern needs its column indices"
        );
        Ok(())
    }

    pub fn check_has_results(&self, segments: &Segments) -> Result<(), Error> {
        self.check_positions(segments.analysis().longest, || segments.first_empty_row())
    }

    /// Whether rows of these lengths suit `argmin`, `argmax` and the types that `Expr::count` meets.
    pub fn check_positions(&self, longest_row: usize, empty_row: impl FnOnce() -> Option<usize>) -> Result<(), Error> {
        self.overflow_checks.run(|_| Interval { low: 0, high: longest_row as i128 })?;
        let Some(ty) = self.variants[0].position.filter(|_| self.features > 0) else { return Ok(()) };
        check_holds_indices(ty, longest_row)?;
        let empty_row = self.variants[0].needs_entries().then(empty_row).flatten();
        empty_row.map_or(Ok(()), |row| {
            Err(error!(Shape, "row {row} is empty, so it has no argmin or argmax without a fill"))
        })
    }

    /// The name, type and length that each buffer must have: the inputs, and then the outputs.
    pub fn buffers(&self, extents: Extents) -> SmallVec<[Wanted; 4]> {
        let len = |values: usize| values.saturating_mul(self.features * self.variants[0].words);
        let sources = len(extents.sources.unwrap_or(extents.values));
        let (inputs, name) = match self.is_product() {
            true => (&[("matrix", len(extents.values)), ("vector x", sources)][..], "vector y"),
            false => (&[("input", sources)][..], "output"),
        };
        let inputs = inputs.iter().map(|&(name, len)| (name, self.dtype, len));
        let inputs = inputs.chain(self.weights.iter().map(|&dtype| ("array of weights", dtype, extents.values)));
        inputs.chain(self.outputs.iter().map(|&dtype| (name, dtype, len(extents.rows)))).collect()
    }

    /// Names the row that runs past the values, if one does.
    pub fn check_rows_are_within(&self, segments: &Segments, values: Region) -> Result<(), Error> {
        let size = self.dtype.size() * self.features * self.variants[0].words;
        match values.bytes.checked_div(size) {
            Some(len) if values.dtype == self.dtype && self.own(segments.lookups())[0].is_none() => {
                segments.check_entries_are_within(len, "values")
            }
            _ => Ok(()),
        }
    }

    /// The lookups of the usual call.
    pub(super) fn usual_lookups(&self) -> [Option<Type>; 2] {
        [None, self.is_product().then_some(Type::U32)]
    }
}

/// A fill in the type of an output.
fn converted(fill: Scalar, dtype: DType) -> Result<Scalar, Error> {
    let own = Function::new(&[fill.ty], |_, v| vec![v[0].result(dtype.scalar())]).evaluate(&[fill])[0];
    let (shown, is_exact) = match (fill.ty.is_float(), dtype.is_float()) {
        (_, true) => return Ok(own),
        (true, false) => {
            (fill.float().to_string(), fill.float().fract() == 0.0 && fill.float() as i128 == own.integer())
        }
        (false, false) => (fill.integer().to_string(), fill.integer() == own.integer()),
    };
    ensure!(is_exact, Type, "the fill is {shown}, which a result of type {dtype} cannot hold");
    Ok(own)
}
