//! What is stored of each reducer's state. This is part of the format, however the reducers come to work.

use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Expr, Function};

use crate::tensor::CheckedReduce;
use crate::{DType, Op};

/// A reducer with its types, which `Op::output_dtype` allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypedOp {
    pub op: Op,
    pub dtype: DType,
    pub output_dtype: DType,
}

/// The size of a stored tuple: `count` words of one type.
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

/// What is stored of a block's fold, for each result. The words have the size of a state's.
#[derive(Clone, Copy, Debug)]
pub(super) struct LaneWords {
    pub context: usize,
    /// For each lane.
    pub fold: usize,
}

/// Converts between a reducer's states and their stored words.
pub(crate) struct Codec {
    pub reducer: Reducer,
    pub store: Function,
    pub load: Function,
}

impl TypedOp {
    pub(super) fn of(checked: &CheckedReduce) -> Self {
        Self { op: checked.op, dtype: checked.input.dtype, output_dtype: checked.output.dtype }
    }

    /// The reducer whose state is stored.
    fn running_op(self) -> Op {
        self.op.for_elements(self.dtype)
    }

    /// Whether the stored state is the result itself, in its default type.
    fn stores_its_result(self) -> bool {
        use Op::{AbsMax, All, Any, BitAnd, BitOr, BitXor, Max, Min, NanMax, NanMin};
        matches!(self.op, Min | Max | NanMin | NanMax | AbsMax | Any | All | BitAnd | BitOr | BitXor)
    }

    fn adds_or_multiplies_integers(self) -> bool {
        match self.running_op() {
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

    fn accumulator(self) -> DType {
        if self.dtype.widened() == DType::F32 && self.output_dtype != DType::F64 { DType::F32 } else { DType::F64 }
    }

    /// Whether the elements span the accumulator's whole range, so that their squares can leave it.
    fn squares_can_leave_range(self) -> bool {
        self.dtype.is_float() && self.dtype.scalar().max_exponent() == self.accumulator().scalar().max_exponent()
    }

    pub fn state(self) -> Words {
        let accumulator = self.accumulator();
        let (count, dtype) = match self.running_op() {
            _ if self.stores_its_result() => (1, self.default_output()),
            _ if self.adds_or_multiplies_integers() => (1, DType::U64),
            Op::ArgMin | Op::ArgMax => (2, DType::I64),
            Op::L2 if self.dtype == DType::F64 => (2, DType::F64),
            Op::L2 if self.squares_can_leave_range() => (1, DType::F64),
            Op::LogSumExp => (2, accumulator),
            Op::Prod | Op::NanMean => (3, accumulator),
            Op::NanVar | Op::NanStd => (7, accumulator),
            op if op.has_correction() => (5, accumulator),
            _ => (1, accumulator),
        };
        Words { count, dtype }
    }

    /// Version 1 of the format had only the first words of some states.
    pub fn state_words_in_version_1(self) -> usize {
        match self.op {
            Op::Prod => 1,
            Op::Var | Op::MeanVar => 4,
            _ => self.state().count,
        }
    }

    /// What is stored of a block that is only partly folded. `None` if the reducer can take no step before it has
    /// seen the whole block.
    pub(super) fn lane_words(self) -> Option<LaneWords> {
        let (context, fold) = match self.running_op() {
            Op::LogSumExp | Op::NanVar | Op::NanStd => return None,
            Op::L2 if self.dtype == DType::F64 => return None,
            Op::Prod | Op::NanMean => (0, 2),
            op if op.has_correction() => {
                let retries = match op {
                    _ if !self.squares_can_leave_range() => 0,
                    Op::Var | Op::MeanVar => 1,
                    _ => 2,
                };
                (1, 2 * (1 + retries))
            }
            _ => (0, 1),
        };
        Some(LaneWords { context, fold })
    }

    pub fn codec(self) -> Codec {
        let reducer = self.op.reducer(self.dtype, self.output_dtype);
        let types = reducer.state_types();
        let (store, load) = if self.stores_its_result() {
            let plain = self.op.reducer(self.dtype, self.default_output());
            let load = match self.op {
                Op::Min | Op::Max | Op::NanMin | Op::NanMax => plain.block(1),
                _ => Function::new(&plain.finish.result_types(), |_, v| vec![v[0].magnitude_bits().cast(types[0])]),
            };
            (plain.finish, load)
        } else {
            (Function::new(&types, |_, state| canonical(self.op, state)), Function::identity(&types))
        };
        // Kernels are given buffers of the stored size.
        let (words, stored) = (self.state(), store.result_types());
        assert!(stored.len() == words.count && stored.iter().all(|ty| ty.size() == words.dtype.size()));
        assert!(reducer.exact == self.is_exact());
        Codec { reducer, store, load }
    }
}

/// Gives fixed values to the bits of a state that affect no result, such as the sign of a zero sum. Targets and plans
/// may differ in those bits, and stored states must not.
pub(super) fn canonical<'g>(op: Op, state: &[Expr<'g>]) -> Vec<Expr<'g>> {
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
