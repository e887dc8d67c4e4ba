//! Borrowed memory whose element type is known only at run time.

use std::marker::PhantomData;
use std::{ptr, slice};

use smallvec::SmallVec;

use crate::error::{ensure, error};
use crate::{DType, Element, Error};

/// Bytes that kernels reach by address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub dtype: DType,
    pub address: usize,
    pub bytes: usize,
}

impl Region {
    /// The first `len` elements, if there are that many of `dtype`.
    #[inline(always)]
    pub fn cut_to(&self, len: usize, dtype: DType) -> Option<Self> {
        let bytes = len.saturating_mul(dtype.size());
        (self.dtype == dtype && bytes <= self.bytes).then_some(Self { bytes, ..*self })
    }

    /// As `cut_to`, with an error that calls this buffer `what`.
    #[inline(always)]
    pub fn first(self, len: usize, dtype: DType, what: &str) -> Result<Self, Error> {
        self.cut_to(len, dtype).ok_or_else(|| self.mismatch(len, dtype, what))
    }

    /// Why `cut_to` has failed.
    #[cold]
    pub fn mismatch(&self, len: usize, wanted: DType, what: &str) -> Error {
        let Self { dtype, bytes, .. } = *self;
        if dtype != wanted {
            return error!(Type, "the {what} has type {dtype}, but the kernel is for {wanted}");
        }
        let unit = if wanted == DType::U8 { "bytes" } else { "elements" };
        error!(Buffer, "the {what} is too short: it has {} {unit} and needs {len}", bytes / wanted.size())
    }

    /// # Safety
    /// The bytes must be host memory that stays readable.
    pub unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // An empty buffer may have any address.
        if self.bytes == 0 {
            return &[];
        }
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.bytes) }
    }

    /// Sets the element at `index` to the first bytes of `value`.
    ///
    /// # Safety
    /// That element must be writable host memory.
    pub unsafe fn store(self, index: usize, value: &[u8]) {
        let size = self.dtype.size();
        let place = ptr::with_exposed_provenance_mut::<u8>(self.address + index * size);
        // SAFETY: the caller's promise.
        unsafe { place.copy_from(value[..size].as_ptr(), size) }
    }

    #[inline]
    pub fn overlaps(&self, other: Self) -> bool {
        self.address.max(other.address) < (self.address + self.bytes).min(other.address + other.bytes)
    }
}

/// One of a call's buffers, after its address space. Addresses compare only within one space.
pub(crate) type Buffer = (u64, Region);

/// The inputs of a call, and then its outputs.
pub(crate) type Buffers = SmallVec<[Buffer; 6]>;

/// A buffer's name, type and length.
pub(crate) type Wanted = (&'static str, DType, usize);

/// What a kernel asks of a call's buffers. A `position` counts the inputs and then the outputs.
pub(crate) trait BufferContract {
    /// The numbers of inputs and of outputs.
    fn counts(&self) -> [usize; 2];
    /// The type of a buffer, and the elements that the call touches in it.
    fn extent(&self, position: usize) -> (DType, usize);
    fn name(&self, position: usize) -> String;
    /// Whether an output may start at the very address of an earlier buffer.
    fn may_overwrite(&self, output: usize, earlier: usize) -> bool;
    fn overlap_error(&self, output: usize, earlier: usize, is_same_address: bool) -> Error;

    /// Checks the buffers, and cuts each to what the call touches. `given` counts the inputs and the outputs that the
    /// caller named, which are all in `buffers` if those counts are right.
    #[inline(always)]
    fn check(&self, given: [usize; 2], buffers: &mut [Buffer]) -> Result<(), Error> {
        let ([inputs, outputs], [given_inputs, given_outputs]) = (self.counts(), given);
        ensure!(
            given_inputs == inputs && given_outputs == outputs,
            Buffer,
            "the kernel takes {inputs} input(s) and {outputs} output(s), and was given {given_inputs} and {given_outputs}"
        );
        for position in 0..inputs + outputs {
            let ((dtype, len), (before, rest)) = (self.extent(position), buffers.split_at_mut(position));
            let (space, region) = &mut rest[0];
            let Some(used) = region.cut_to(len, dtype) else {
                return Err(region.mismatch(len, dtype, &self.name(position)));
            };
            region.bytes = used.bytes;
            for (earlier, (its_space, its_region)) in before.iter().enumerate().take_while(|_| position >= inputs) {
                let is_same_address = its_region.address == used.address;
                let overlaps = its_region.overlaps(used) && its_space == space;
                if overlaps && !(is_same_address && self.may_overwrite(position, earlier)) {
                    return Err(self.overlap_error(position, earlier, is_same_address));
                }
            }
        }
        Ok(())
    }
}

/// A list of buffers, and how many at its end are outputs. Those may overlap nothing.
impl BufferContract for (&[Wanted], usize) {
    fn counts(&self) -> [usize; 2] {
        [self.0.len() - self.1, self.1]
    }

    fn extent(&self, position: usize) -> (DType, usize) {
        (self.0[position].1, self.0[position].2)
    }

    fn name(&self, position: usize) -> String {
        self.0[position].0.to_owned()
    }

    fn may_overwrite(&self, _: usize, _: usize) -> bool {
        false
    }

    fn overlap_error(&self, _: usize, earlier: usize, _: bool) -> Error {
        error!(Buffer, "an output overlaps the {}", self.name(earlier))
    }
}

/// [Checks](BufferContract::check) buffers against a list whose last `outputs` entries are written.
pub(crate) fn fit_apart(
    buffers: &mut [Buffer],
    given: [usize; 2],
    wanted: &[Wanted],
    outputs: usize,
) -> Result<(), Error> {
    (wanted, outputs).check(given, buffers)
}

/// Elements that a kernel reads. Make one from a slice, an array or a `Vec` with `into`.
///
/// It starts at the lowest address that the tensor touches, so with negative strides the tensor's first element lies
/// inside it. It may be longer than needed, and needs no alignment.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(pub(crate) Region, PhantomData<&'a [u8]>);

/// Elements that a kernel writes, laid out like an [`Input`]. Gaps between strided results are left alone.
#[derive(Debug)]
pub struct Output<'a>(pub(crate) Region, PhantomData<&'a mut [u8]>);

impl<'a> Input<'a> {
    /// For callers whose elements are all of its bytes.
    pub(crate) fn bytes(self) -> &'a [u8] {
        // SAFETY: whoever made it vouched for the bytes, for `'a`.
        unsafe { self.0.as_slice() }
    }

    /// Elements of `dtype` in native byte order.
    #[inline]
    pub fn from_bytes(dtype: DType, bytes: &'a [u8]) -> Self {
        // SAFETY: the slice is borrowed for `'a`.
        unsafe { Self::from_raw(dtype, bytes.as_ptr(), bytes.len()) }
    }

    /// Elements in memory that Rust does not own.
    ///
    /// # Safety
    /// For `'a`, the `bytes` from `start` must be readable. The tensor's elements among them must be initialised, and
    /// nothing may write to those. The GPU targets read the gaps between them too, and so does the interpreter, which is
    /// also the fallback where no code can be generated. For such a kernel, all of this holds for every byte.
    #[inline]
    pub unsafe fn from_raw(dtype: DType, start: *const u8, bytes: usize) -> Self {
        Self(Region { dtype, address: start.expose_provenance(), bytes }, PhantomData)
    }
}

impl<'a> Output<'a> {
    /// Room for elements of `dtype` in native byte order.
    #[inline]
    pub fn from_bytes(dtype: DType, bytes: &'a mut [u8]) -> Self {
        // SAFETY: the slice is borrowed exclusively for `'a`.
        unsafe { Self::from_raw(dtype, bytes.as_mut_ptr(), bytes.len()) }
    }

    /// Room in memory that Rust does not own.
    ///
    /// # Safety
    /// For `'a`, the `bytes` from `start` must be writable, and nothing else may touch the results' places among them.
    /// They need not be initialised, unless the call reads them: in place, to accumulate, or with a `beta` other than 0.
    /// Then the terms of [`Input::from_raw`] hold too, for all but the call's own writes.
    #[inline]
    pub unsafe fn from_raw(dtype: DType, start: *mut u8, bytes: usize) -> Self {
        Self(Region { dtype, address: start.expose_provenance(), bytes }, PhantomData)
    }
}

impl<'a, T: Element> From<&'a [T]> for Input<'a> {
    fn from(elements: &'a [T]) -> Self {
        // SAFETY: the slice is borrowed for `'a`.
        unsafe { Self::from_raw(T::DTYPE, elements.as_ptr().cast(), size_of_val(elements)) }
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Output<'a> {
    fn from(elements: &'a mut [T]) -> Self {
        // SAFETY: the slice is borrowed exclusively for `'a`, and kernels write only valid values: a bool is 0 or 1.
        unsafe { Self::from_raw(T::DTYPE, elements.as_mut_ptr().cast(), size_of_val(elements)) }
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Input<'a> {
    fn from(elements: &'a [T; N]) -> Self {
        elements.as_slice().into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a mut [T; N]> for Output<'a> {
    fn from(elements: &'a mut [T; N]) -> Self {
        elements.as_mut_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Input<'a> {
    fn from(elements: &'a Vec<T>) -> Self {
        elements.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a mut Vec<T>> for Output<'a> {
    fn from(elements: &'a mut Vec<T>) -> Self {
        elements.as_mut_slice().into()
    }
}
