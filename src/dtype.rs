//! Element types.

use foldsmith_jit::scalar::{Scalar, Type};
use half::{bf16, f16};

use crate::float8::{f8e4m3fn, f8e5m2};
use crate::names::named_enum;

/// A Rust type that kernels read and write. It cannot be implemented outside this crate.
pub trait Element: Copy + Send + Sync + sealed::Sealed {
    /// Its element type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

pub(crate) fn scalar_of<T: Element>(value: T) -> Scalar {
    let mut bits = 0u64;
    // SAFETY: an element has at most 8 bytes and no padding. Every target is little-endian.
    unsafe { std::ptr::from_mut(&mut bits).cast::<T>().write(value) };
    Scalar::from_bits(T::DTYPE.scalar(), bits)
}

macro_rules! element_types {
    ($($variant:ident $rust:ident $name:literal $long_name:literal),* $(,)?) => {
        named_enum! {
            /// The type of a tensor's elements.
            pub enum DType as "element type" {
                $(#[doc = concat!("`", stringify!($rust), "`")] $variant = $name | $long_name,)*
            }
        }

        impl DType {
            /// The name in NumPy, ml_dtypes and PyTorch. For foldsmith's own bindings.
            #[doc(hidden)]
            pub const fn long_name(self) -> &'static str {
                match self {
                    $(Self::$variant => $long_name,)*
                }
            }

            /// The type in the scalar language, which knows its format. For foldsmith's own fronts.
            #[doc(hidden)]
            #[inline]
            pub const fn scalar(self) -> Type {
                match self {
                    $(Self::$variant => Type::$variant,)*
                }
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

element_types! {
    F32 f32 "f32" "float32",
    F64 f64 "f64" "float64",
    F16 f16 "f16" "float16",
    BF16 bf16 "bf16" "bfloat16",
    I8 i8 "i8" "int8",
    U8 u8 "u8" "uint8",
    I16 i16 "i16" "int16",
    U16 u16 "u16" "uint16",
    I32 i32 "i32" "int32",
    U32 u32 "u32" "uint32",
    I64 i64 "i64" "int64",
    U64 u64 "u64" "uint64",
    Bool bool "bool" "bool",
    F8E4M3FN f8e4m3fn "f8e4m3fn" "float8_e4m3fn",
    F8E5M2 f8e5m2 "f8e5m2" "float8_e5m2",
}

impl DType {
    /// The bytes of one element.
    #[inline]
    pub const fn size(self) -> usize {
        self.scalar().size()
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        self.scalar().is_float()
    }

    /// The type in which values of this type are computed with: a wider float for a narrow one, and otherwise itself.
    pub(crate) fn widened(self) -> Self {
        let wide = self.scalar().computed_in();
        *Self::ALL.iter().find(|dtype| dtype.scalar() == wide).expect("arithmetic is done in an element type")
    }
}
