//! Users' offsets and indices, and compact copies of them.

use foldsmith_jit::loops::OVERREAD;
use foldsmith_jit::scalar::Type;

use crate::error::error;
use crate::{DType, Error};

/// Evaluates `$body` with the integers of an `Input` as arrays of bytes, and a function that gives each one's value.
macro_rules! with_integers {
    ($input:expr, $what:expr, |$integers:ident, $value:ident| $body:expr) => {{
        let input: $crate::Input<'_> = $input;
        let bytes = input.bytes();
        match $crate::segments::indices::entry_type(input.0.dtype, $what)? {
            Type::I32 => with_integers!(@ i32, bytes, $integers, $value, $body),
            Type::U32 => with_integers!(@ u32, bytes, $integers, $value, $body),
            _ => with_integers!(@ i64, bytes, $integers, $value, $body),
        }
    }};
    (@ $ty:ty, $bytes:ident, $integers:ident, $value:ident, $body:expr) => {{
        let ($integers, $value) = ($bytes.as_chunks().0, |bytes| i64::from(<$ty>::from_ne_bytes(bytes)));
        $body
    }};
}
pub(super) use with_integers;

/// The type of offsets or of indices, if they may have it.
pub(crate) fn entry_type(dtype: DType, what: &str) -> Result<Type, Error> {
    let is_allowed = matches!(dtype, DType::I32 | DType::U32 | DType::I64 | DType::U64);
    is_allowed.then(|| dtype.scalar()).ok_or_else(|| error!(Type, "{what} must be i32, u32, i64 or u64, not {dtype}"))
}

/// A value as its user wrote it.
pub(super) fn shown(value: i64, dtype: DType) -> i128 {
    if dtype == DType::U64 { (value as u64).into() } else { value.into() }
}

pub(super) fn no_memory(what: &str) -> Error {
    error!(Memory, "no memory for {what}")
}

/// Filling fresh pages of 4 KiB takes longer than several products do.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn advise_huge_pages<T>(room: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skip = room.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        if let whole @ 1.. = size_of_val(room).saturating_sub(skip) / HUGE_PAGE {
            // SAFETY: the pages are within `room`, and the advice changes none of their contents. It may be refused.
            unsafe { libc::madvise(room.as_mut_ptr().byte_add(skip).cast(), whole * HUGE_PAGE, libc::MADV_HUGEPAGE) };
        }
    }
}

/// Numbers from 0, as narrow as they can be, with zeros after them for kernels that read ahead.
#[derive(Debug)]
pub(crate) enum Indices {
    Narrow(Vec<u32>),
    Wide(Vec<u64>),
}

impl Indices {
    /// `skipped` zeros and then `numbers`, which are below `limit`.
    pub fn new(limit: usize, skipped: usize, numbers: impl ExactSizeIterator<Item = u64>) -> Result<Self, Error> {
        fn padded<T: Copy + Default>(skipped: usize, own: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>, Error> {
            let (mut all, len) = (Vec::new(), skipped + own.len() + OVERREAD);
            all.try_reserve_exact(len).map_err(|_| no_memory("the indices"))?;
            advise_huge_pages(all.spare_capacity_mut());
            all.resize(skipped, T::default());
            all.extend(own);
            all.resize(len, T::default());
            Ok(all)
        }
        if u32::try_from(limit).is_ok() {
            padded(skipped, numbers.map(|number| number as u32)).map(Self::Narrow)
        } else {
            padded(skipped, numbers).map(Self::Wide)
        }
    }

    pub fn ty(&self) -> Type {
        if let Self::Narrow(_) = self { Type::U32 } else { Type::U64 }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Narrow(numbers) => bytemuck::cast_slice(numbers),
            Self::Wide(numbers) => bytemuck::cast_slice(numbers),
        }
    }

    #[inline]
    pub fn get(&self, entry: usize) -> usize {
        match self {
            Self::Narrow(numbers) => numbers[entry] as usize,
            Self::Wide(numbers) => numbers[entry] as usize,
        }
    }

    #[inline]
    pub fn set(&mut self, entry: usize, number: usize) {
        match self {
            Self::Narrow(numbers) => numbers[entry] = number as u32,
            Self::Wide(numbers) => numbers[entry] = number as u64,
        }
    }
}
