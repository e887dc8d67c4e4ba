//! DLPack tensors, and the memory that they stand for.

use std::ffi::c_void;
use std::{fmt, ptr};

use arrayvec::ArrayVec;
use foldsmith::{DType, Input, Output, cuda};

use crate::arguments::{MAX_RANK, fitting, list, required};
use crate::dtype::{DataType, parts_of};
use crate::status::{Result, ensure, failure};

/// DLPack's `kDLCPU`. Its two kinds of pinned host memory count as this too.
pub const FOLDSMITH_DEVICE_CPU: i32 = 1;
/// DLPack's `kDLCUDA`.
pub const FOLDSMITH_DEVICE_CUDA: i32 = 2;
const CUDA_PINNED: i32 = 3;
const ROCM_PINNED: i32 = 11;

/// DLPack's `DLTensor`, byte for byte; `FOLDSMITH_DL` converts a pointer to one. Compiling reads only its *layout*,
/// which is all but `data` and `byte_offset`. No pointer to a tensor or into one is kept.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Tensor {
    /// Plus `byte_offset`, the element whose indices are all 0. It may be NULL if there are no elements.
    pub data: *mut c_void,
    /// A `FOLDSMITH_DEVICE_*`.
    pub device_type: i32,
    /// The ordinal of a CUDA device.
    pub device_id: i32,
    /// From 0 to 16.
    pub ndim: i32,
    /// The elements' type.
    pub dtype: DataType,
    /// The length of each axis.
    pub shape: *const i64,
    /// In elements, and maybe negative or zero. NULL is row-major.
    pub strides: *const i64,
    /// See `data`.
    pub byte_offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Device {
    Host,
    Cuda(usize),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Cuda(ordinal) => write!(f, "CUDA device {ordinal}"),
        }
    }
}

pub(crate) type PerAxis<T> = ArrayVec<T, MAX_RANK>;

/// A tensor whose fields make sense.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub dtype: DataType,
    pub device: Device,
    pub shape: PerAxis<usize>,
    pub strides: Option<PerAxis<isize>>,
    data: usize,
    byte_offset: u64,
}

/// The bytes from a tensor's lowest address to its highest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    /// That of a part, for complex numbers.
    pub dtype: DType,
    pub address: usize,
    pub bytes: usize,
}

impl View {
    /// # Safety
    /// The rule for pointers, except for `data`.
    pub unsafe fn new(tensor: &Tensor) -> Result<Self> {
        let &Tensor { data, device_type, device_id, ndim, dtype, shape, strides, byte_offset } = tensor;
        let rank = usize::try_from(ndim).ok().filter(|&rank| rank <= MAX_RANK);
        let rank =
            rank.ok_or_else(|| failure!(FOLDSMITH_ERROR_SHAPE, "the rank must be 0 to {MAX_RANK}, not {ndim}"))?;
        parts_of(dtype)?;
        let device = match device_type {
            FOLDSMITH_DEVICE_CPU | CUDA_PINNED | ROCM_PINNED => Device::Host,
            FOLDSMITH_DEVICE_CUDA => Device::Cuda(fitting(device_id.into(), "a device's ordinal")?),
            _ => return Err(failure!(FOLDSMITH_ERROR_BUFFER, "DLPack's device type {device_type} is not supported")),
        };
        let length = |&len: &i64| len.try_into().map_err(|_| failure!(FOLDSMITH_ERROR_SHAPE, "a length is {len}"));
        // SAFETY: the caller's promise.
        let shape = unsafe { list(shape, rank, MAX_RANK, "shape") }?.iter().map(length).collect::<Result<_>>()?;
        let strides = (!strides.is_null()).then(|| {
            // SAFETY: likewise.
            let strides = unsafe { list(strides, rank, MAX_RANK, "strides") }?;
            strides.iter().map(|&stride| fitting(stride, "a stride")).collect()
        });
        Ok(Self { dtype, device, shape, strides: strides.transpose()?, data: data.expose_provenance(), byte_offset })
    }

    /// Of an argument, which any failure names.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    pub unsafe fn of(tensor: Option<&Tensor>, name: &str) -> Result<Self> {
        // SAFETY: passed on.
        unsafe { Self::new(required(tensor, name)?) }.map_err(|failure| failure.of(name))
    }

    /// A layout with no memory.
    pub fn row_major(dtype: DataType, device: Device, shape: &[usize]) -> Self {
        Self { dtype, device, shape: shape.iter().copied().collect(), strides: None, data: 0, byte_offset: 0 }
    }

    /// The strides, whether or not they were given.
    pub fn steps(&self) -> PerAxis<isize> {
        self.strides.clone().unwrap_or_else(|| packed(&self.shape))
    }

    /// Strides that reach no second element do not count.
    pub fn check_strides(&self, wanted: Option<&PerAxis<isize>>) -> Result {
        if self.strides.as_ref() == wanted || self.shape.contains(&0) {
            return Ok(());
        }
        let (own, wanted) = (self.steps(), wanted.cloned().unwrap_or_else(|| packed(&self.shape)));
        let agree =
            self.shape.iter().zip(own.iter().zip(&wanted)).all(|(&len, (own, wanted))| len == 1 || own == wanted);
        ensure!(agree, FOLDSMITH_ERROR_SHAPE, "the strides are {own:?}, and must be {wanted:?}");
        Ok(())
    }

    pub fn check_shape(&self, wanted: &[usize]) -> Result {
        ensure!(self.shape == *wanted, FOLDSMITH_ERROR_SHAPE, "the shape is {:?}, and must be {wanted:?}", self.shape);
        Ok(())
    }

    pub fn memory(&self) -> Result<Memory> {
        let (dtype, parts) = parts_of(self.dtype)?;
        if self.shape.contains(&0) {
            return Ok(Memory { dtype, address: 0, bytes: 0 });
        }
        ensure!(self.data != 0, FOLDSMITH_ERROR_BUFFER, "`data` is null");
        let size = dtype.size() * parts;
        let (mut below, mut bytes) = (0usize, size);
        for (&len, step) in self.shape.iter().zip(self.steps()) {
            let reach = (len - 1).saturating_mul(step.unsigned_abs()).saturating_mul(size);
            below = below.saturating_add(if step < 0 { reach } else { 0 });
            bytes = bytes.saturating_add(reach);
        }
        let first = usize::try_from(self.byte_offset).ok().and_then(|offset| self.data.checked_add(offset));
        let address =
            first.and_then(|first| first.checked_sub(below)).filter(|&address| is_addressable(address, bytes));
        let address = address.ok_or_else(|| failure!(FOLDSMITH_ERROR_BUFFER, "the tensor leaves the address space"))?;
        Ok(Memory { dtype, address, bytes })
    }
}

pub(crate) fn is_addressable(address: usize, bytes: usize) -> bool {
    address != 0 && isize::try_from(bytes).is_ok() && address.checked_add(bytes).is_some()
}

fn packed(shape: &[usize]) -> PerAxis<isize> {
    let (mut strides, mut stride): (PerAxis<isize>, isize) = (shape.iter().map(|_| 0).collect(), 1);
    for (own, &len) in strides.iter_mut().zip(shape).rev() {
        (*own, stride) = (stride, stride.saturating_mul(len.max(1).try_into().unwrap_or(isize::MAX)));
    }
    strides
}

impl Memory {
    pub fn on_cuda(self) -> cuda::Memory {
        cuda::Memory::new(self.address as u64, self.bytes)
    }

    /// # Safety
    /// It must be host memory that stays readable for `'a`.
    pub unsafe fn input<'a>(self) -> Input<'a> {
        // SAFETY: passed on.
        unsafe { Input::from_raw(self.dtype, ptr::with_exposed_provenance(self.address), self.bytes) }
    }

    /// # Safety
    /// It must be host memory that stays writable for `'a`.
    pub unsafe fn output<'a>(self) -> Output<'a> {
        // SAFETY: passed on. A call refuses any overlap that its kernel does not allow.
        unsafe { Output::from_raw(self.dtype, ptr::with_exposed_provenance_mut(self.address), self.bytes) }
    }
}
