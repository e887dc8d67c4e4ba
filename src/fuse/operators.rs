//! Implements Rust's operators for expressions, and the conversions from numbers and bools to expressions.

use std::ops;

use super::Expr;
use super::expr::{Function, Kind};

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

macro_rules! literals {
    ($($ty:ident)*, $value:ident => $kind:expr) => {$(
        impl From<$ty> for Expr {
            fn from($value: $ty) -> Self {
                Self::new($kind, Vec::new())
            }
        }
    )*};
}
literals!(f32, value => Kind::Float(f64::from(value).to_bits()));
literals!(f64, value => Kind::Float(value.to_bits()));
literals!(i32 i64 u64, value => Kind::Integer(value.into()));
literals!(bool, value => Kind::Truth(value));

macro_rules! binary {
    ($($name:ident $method:ident $function:ident),*) => {$(
        binary!(@one $name $method $function, [T: Into<Expr>] Expr, T);
        binary!(@one $name $method $function, [T: Into<Expr>] &Expr, T);
        binary!(@one $name $method $function, [] f64, Expr);
        binary!(@one $name $method $function, [] f64, &Expr);
        binary!(@one $name $method $function, [] i32, Expr);
        binary!(@one $name $method $function, [] i32, &Expr);
    )*};
    (@one $name:ident $method:ident $function:ident, [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> ops::$name<$right> for $left {
            type Output = Expr;
            fn $method(self, other: $right) -> Expr {
                Expr::apply(Function::$function, [self.into(), other.into()])
            }
        }
    };
}
binary!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
binary!(Shl shl ShiftLeft, Shr shr ShiftRight);

macro_rules! unary {
    ($($name:ident $method:ident $ty:ty),*) => {$(
        impl ops::$name for $ty {
            type Output = Expr;
            fn $method(self) -> Expr {
                Expr::apply(Function::$name, [self.into()])
            }
        }
    )*};
}
unary!(Neg neg Expr, Neg neg &Expr, Not not Expr, Not not &Expr);
