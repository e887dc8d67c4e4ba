//! Expressions under construction, written with Rust's operators.

use std::cell::RefCell;
use std::ops;

use arrayvec::ArrayVec;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Binary, Compare, Node, NodeId, Operation, Scalar, Shift, Type, Unary};

/// The nodes of a [`Function`](super::Function) being built. Equal subexpressions share a node.
pub struct Graph {
    pub(super) nodes: RefCell<Vec<Node>>,
    known: RefCell<FxHashMap<Node, NodeId>>,
}

impl Default for Graph {
    fn default() -> Self {
        // This has room for an exponential or two. Growing to that size took an eighth of the time to plan a softmax.
        const USUAL_NODES: usize = 100;
        let known = FxHashMap::with_capacity_and_hasher(USUAL_NODES, FxBuildHasher);
        Self { nodes: RefCell::new(Vec::with_capacity(USUAL_NODES)), known: RefCell::new(known) }
    }
}

impl Graph {
    pub(super) fn intern(&self, node: Node) -> Expr<'_> {
        let mut nodes = self.nodes.borrow_mut();
        let ty = node.ty();
        let id = *self.known.borrow_mut().entry(node).or_insert_with_key(|node| {
            nodes.push(node.clone());
            nodes.len() - 1
        });
        Expr { graph: self, id, ty }
    }

    /// A constant.
    pub fn constant(&self, value: Scalar) -> Expr<'_> {
        self.intern(Node::Constant(value))
    }

    /// Applies `operation`, folding what can be folded without changing a bit of any result.
    pub(super) fn apply<'g>(&'g self, operation: Operation, ty: Type, operands: &[Expr<'g>]) -> Expr<'g> {
        let constants: ArrayVec<Scalar, 3> = operands.iter().map_while(|operand| operand.as_constant()).collect();
        if constants.len() == operands.len() {
            return self.constant(operation.evaluate(ty, &constants));
        }
        let neutral =
            |position: usize, op: Binary| operands[position].as_constant().is_some_and(|c| op.identity(ty) == Some(c));
        match operation {
            Operation::Binary(op) if neutral(0, op) => operands[1],
            Operation::Binary(op) if neutral(1, op) => operands[0],
            Operation::Fma if neutral(2, Binary::Add) => operands[0] * operands[1],
            Operation::Select if !constants.is_empty() => operands[if constants[0].bits != 0 { 1 } else { 2 }],
            Operation::Bitcast if operands[0].ty == ty => operands[0],
            _ => self.intern(Node::Apply { operation, ty, operands: operands.iter().map(|e| e.id).collect() }),
        }
    }
}

/// A typed value in a [`Graph`]. Mixing types is a bug in the reducer, and panics.
#[derive(Clone, Copy)]
pub struct Expr<'g> {
    graph: &'g Graph,
    pub(super) id: NodeId,
    ty: Type,
}

#[allow(missing_docs)]
impl<'g> Expr<'g> {
    pub fn ty(self) -> Type {
        self.ty
    }

    /// A constant in the same graph.
    pub fn constant(self, value: Scalar) -> Self {
        self.graph.constant(value)
    }

    /// The constant of this type nearest to `value`.
    pub fn number(self, value: f64) -> Self {
        self.constant(Scalar::number(self.ty, value))
    }

    /// The constant of this type with these bits.
    pub fn pattern(self, bits: u64) -> Self {
        self.constant(Scalar::from_bits(self.ty, bits))
    }

    /// Whether both are one node of their graph.
    pub fn is_same_as(self, other: Self) -> bool {
        self.id == other.id
    }

    pub fn as_constant(self) -> Option<Scalar> {
        match self.graph.nodes.borrow()[self.id] {
            Node::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// Applies an operation whose operands all have the type of `self`. `ty` is the type of the result.
    fn alike(self, operation: Operation, ty: Type, operands: &[Self]) -> Self {
        let is_for_storage = self.ty.is_narrow_float() || self.ty == Type::Bool;
        assert!(!is_for_storage, "{operation:?} on storage type {}", self.ty);
        assert!(operands.iter().all(|operand| operand.ty == self.ty), "{operation:?} mixes {} with another", self.ty);
        self.graph.apply(operation, ty, operands)
    }

    fn unary(self, op: Unary) -> Self {
        self.alike(Operation::Unary(op), self.ty, &[self])
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        self.alike(Operation::Binary(op), self.ty, &[self, other])
    }

    fn compare(self, op: Compare, other: Self) -> Self {
        self.alike(Operation::Compare(op), Type::Mask, &[self, other])
    }

    pub fn abs(self) -> Self {
        if self.ty.is_float() || self.ty.is_signed() { self.unary(Unary::Abs) } else { self }
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn min(self, other: Self) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: Self) -> Self {
        self.binary(Binary::Max, other)
    }

    /// The larger of `self` and `floor`. A NaN gives `floor`.
    pub(crate) fn at_least(self, floor: f64) -> Self {
        self.binary(Binary::Larger, self.number(floor))
    }

    /// Whether a float is neither infinite nor NaN.
    pub fn is_finite(self) -> Self {
        self.abs().lt(self.number(f64::INFINITY))
    }

    /// `1 / self` by one subtraction of bits, for a power of two that is a normal number and has a normal reciprocal.
    pub(crate) fn reciprocal_of_power_of_two(self) -> Self {
        let bits = self.bitcast(self.ty.unsigned());
        (bits.pattern(2 * Scalar::number(self.ty, 1.0).bits) - bits).bitcast(self.ty)
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: Self, addend: Self) -> Self {
        self.alike(Operation::Fma, self.ty, &[self, factor, addend])
    }

    pub fn eq(self, other: Self) -> Self {
        self.compare(Compare::Eq, other)
    }

    pub fn ne(self, other: Self) -> Self {
        self.compare(Compare::Ne, other)
    }

    pub fn lt(self, other: Self) -> Self {
        self.compare(Compare::Lt, other)
    }

    pub fn le(self, other: Self) -> Self {
        self.compare(Compare::Le, other)
    }

    pub fn gt(self, other: Self) -> Self {
        other.lt(self)
    }

    /// `then` where this mask holds, else `otherwise`.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        assert!(self.ty == Type::Mask && then.ty == otherwise.ty, "select of {} and {}", then.ty, otherwise.ty);
        self.graph.apply(Operation::Select, then.ty, &[self, then, otherwise])
    }

    /// The same bits as a `ty`.
    pub fn bitcast(self, ty: Type) -> Self {
        assert!(self.ty.size() == ty.size() && self.ty != Type::Mask, "bitcast of {} to {ty}", self.ty);
        self.graph.apply(Operation::Bitcast, ty, &[self])
    }

    /// One of the primitive conversions of [`Operation::Convert`].
    pub(super) fn convert(self, ty: Type) -> Self {
        self.graph.apply(Operation::Convert { from: self.ty }, ty, &[self])
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl ops::$name for Expr<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Neg for Expr<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

impl ops::Shl<u8> for Expr<'_> {
    type Output = Self;
    fn shl(self, amount: u8) -> Self {
        self.alike(Operation::Shift(Shift::Left, amount), self.ty, &[self])
    }
}

impl ops::Shr<u8> for Expr<'_> {
    type Output = Self;
    fn shr(self, amount: u8) -> Self {
        self.alike(Operation::Shift(Shift::Right, amount), self.ty, &[self])
    }
}
