//! What is stored of each reducer's state. This is part of the format, however the reducers come to work.

use foldsmith_jit::reducer::{Reducer, product};
use foldsmith_jit::scalar::{Expr, Function, Scalar};

use crate::{DType, Op};

/// A reducer with its types, which `Op::output_dtype` allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypedOp {
    pub op: Op,
    pub dtype: DType,
    pub output_dtype: DType,
}

/// A stored tuple.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Words {
    pub count: usize,
    pub dtype: DType,
}

impl Words {
    pub fn bytes(self) -> usize {
        self.count * self.dtype.size()
    }
}

/// Converts between a reducer's states and their stored words.
pub(crate) struct Codec {
    pub reducer: Reducer,
    pub store: Function,
    pub load: Function,
}

impl TypedOp {
    /// Whether the stored state is the result itself, in its default type.
    fn stores_its_result(self) -> bool {
        use Op::{AbsMax, All, Any, BitAnd, BitOr, BitXor, Max, Min};
        matches!(self.op, Min | Max | AbsMax | Any | All | BitAnd | BitOr | BitXor)
    }

    fn adds_or_multiplies_integers(self) -> bool {
        match self.op {
            Op::Sum | Op::Prod | Op::L1 | Op::SumSq => !self.output_dtype.is_float(),
            Op::Mean => !self.dtype.is_float() && self.dtype.size() <= 2,
            _ => false,
        }
    }

    fn default_output(self) -> DType {
        self.op.output_dtype(self.dtype, None).expect("the reducer takes this type")
    }

    /// Whether every order gives the same bits, so that one state serves any range.
    pub fn is_exact(self) -> bool {
        self.stores_its_result() || self.op.gives_an_index() || self.adds_or_multiplies_integers()
    }

    pub fn state(self) -> Words {
        let is_narrow = matches!(self.dtype, DType::F16 | DType::BF16 | DType::F32) && self.output_dtype != DType::F64;
        let accumulator = if is_narrow { DType::F32 } else { DType::F64 };
        let (count, dtype) = match self.op {
            _ if self.stores_its_result() => (1, self.default_output()),
            _ if self.adds_or_multiplies_integers() => (1, DType::U64),
            Op::ArgMin | Op::ArgMax => (2, DType::I64),
            Op::L2 if self.dtype == DType::F64 => (2, DType::F64),
            Op::L2 if self.dtype != DType::F16 => (1, DType::F64),
            Op::LogSumExp => (2, accumulator),
            Op::Prod => (3, accumulator),
            op if op.has_correction() => (5, accumulator),
            _ => (1, accumulator),
        };
        Words { count, dtype }
    }

    /// The values for the last words of a state, which version 1 of the format did not have.
    pub fn words_added_in_version_2(self) -> Vec<Scalar> {
        let ty = self.state().dtype.scalar();
        match self.op {
            Op::Prod if !self.is_exact() => vec![Scalar::from_bits(ty, 0); 2],
            Op::Var | Op::MeanVar => vec![Scalar::number(ty, 1.0)],
            _ => Vec::new(),
        }
    }

    pub fn codec(self) -> Codec {
        let reducer = self.op.reducer(self.dtype, self.output_dtype);
        let types = reducer.state_types();
        let (store, load) = if self.stores_its_result() {
            let plain = self.op.reducer(self.dtype, self.default_output());
            let load = match self.op {
                Op::Min | Op::Max => plain.block(1),
                _ => Function::new(&plain.finish.result_types(), |_, v| vec![v[0].magnitude_bits().cast(types[0])]),
            };
            (plain.finish, load)
        } else {
            // A product from version 1 has its exponent in its first word.
            let is_split = self.op == Op::Prod && !self.is_exact();
            let load = if is_split { product::normalising(&types) } else { Function::identity(&types) };
            (Function::new(&types, |_, state| canonical(self.op, state)), load)
        };
        // Kernels are given buffers of the stored size.
        let (words, stored) = (self.state(), store.result_types());
        assert!(stored.len() == words.count && stored.iter().all(|ty| ty.size() == words.dtype.size()));
        assert!(reducer.exact == self.is_exact());
        Codec { reducer, store, load }
    }
}

/// Settles the bits that reach no result, and that targets and plans are therefore free to differ in.
fn canonical<'g>(op: Op, state: &[Expr<'g>]) -> Vec<Expr<'g>> {
    let settle = |&word: &Expr<'g>| {
        let has_idle_sign = word.ty().is_float() && op != Op::Prod;
        if has_idle_sign { word + word.number(0.0) } else { word }.result(word.ty())
    };
    let mut words: Vec<_> = state.iter().map(settle).collect();
    if let (Op::LogSumExp, [maximum, sum]) = (op, &mut words[..]) {
        *sum = maximum.abs().lt(maximum.number(f64::INFINITY)).select(*sum, sum.number(0.0));
    }
    words
}
