//! The two 8-bit floats, as Rust types for storage. For arithmetic, convert them to `f32`.

use std::cmp::Ordering;
use std::fmt;

use foldsmith_jit::scalar::Type;

macro_rules! float8 {
    ($(#[$meta:meta])* $name:ident, $ty:expr) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        #[allow(non_camel_case_types, reason = "named like f32 and f16")]
        pub struct $name(u8);

        impl $name {
            /// The largest finite value.
            pub const MAX: Self = Self($ty.largest_finite() as u8);

            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The bits of the value.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest value, ties to even, with the bits that a kernel's cast gives.
            pub fn from_f32(value: f32) -> Self {
                Self::from_f64(value.into())
            }

            /// The nearest value, ties to even, with the bits that a kernel's cast gives.
            pub fn from_f64(value: f64) -> Self {
                Self($ty.encode(value) as u8)
            }

            /// The exact value.
            pub fn to_f32(self) -> f32 {
                self.to_f64() as f32
            }

            /// The exact value.
            pub fn to_f64(self) -> f64 {
                $ty.decode(self.0.into())
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f64() == other.to_f64()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f64().partial_cmp(&other.to_f64())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
}

float8! {
    /// An 8-bit float with 4 exponent bits and 3 fraction bits. It has no infinities: a value past ±448 saturates.
    ///
    /// ```
    /// use foldsmith::f8e4m3fn;
    ///
    /// assert_eq!([0.3, 1e6].map(|x| f8e4m3fn::from_f32(x).to_f32()), [0.3125, 448.0]);
    /// ```
    f8e4m3fn, Type::F8E4M3FN
}

float8! {
    /// An 8-bit float with 5 exponent bits and 2 fraction bits. A value that rounds past ±57344 becomes an infinity.
    f8e5m2, Type::F8E5M2
}
