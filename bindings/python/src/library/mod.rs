//! The array libraries: reading their arrays in place, and making results of their kind.

mod buffer;
mod cupy;
mod dlpack;
pub mod numpy;
mod torch;
pub mod torch_observers;
mod torch_shortcuts;
pub mod torch_threads;

use dlpark::python::ImportedDlpack;
use foldsmith::DType;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::error::unsupported_device;
use crate::view::{Device, Span, View};
use buffer::Buffer;
pub use buffer::DlpackArray;
use cupy::CuPy;
use torch::Torch;
use torch_shortcuts::Allocation;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// An array whose memory stays valid while this lives.
pub struct Array<'py> {
    pub object: Bound<'py, PyAny>,
    pub view: View,
    pub library: Library,
    /// A DLPack export lends the memory until it is dropped.
    _export: Option<ImportedDlpack>,
}

impl<'py> Array<'py> {
    /// Tells the array's library that its elements have changed.
    pub fn written(&self) -> PyResult<Bound<'py, PyAny>> {
        if let Library::Torch(torch) = self.library {
            torch.mark_changed(&self.object)?;
        }
        Ok(self.object.clone())
    }
}

/// Working memory on a GPU. It may be dropped before its kernel has run: both libraries reuse memory only in the order
/// of its stream.
pub struct Scratch<'py> {
    pub span: Span,
    _array: Option<Bound<'py, PyAny>>,
    _allocation: Option<Allocation<'py>>,
}

#[derive(Clone, Copy)]
pub enum Library {
    NumPy,
    Torch(&'static Torch),
    CuPy(&'static CuPy),
    /// Anything else has to speak DLPack.
    Other,
}

impl Library {
    /// The threads on which the library would run a call itself, if it lends any.
    pub fn pool(self) -> Option<&'static dyn foldsmith::Pool> {
        if let Self::Torch(_) = self { torch_threads::pool() } else { None }
    }

    pub fn of(object: &Bound<'_, PyAny>) -> Self {
        if numpy::is_array(object) {
            Self::NumPy
        } else if let Some(torch) = Torch::owning(object) {
            Self::Torch(torch)
        } else if numpy::is_scalar(object) {
            Self::NumPy
        } else if let Some(cupy) = CuPy::owning(object) {
            Self::CuPy(cupy)
        } else {
            Self::Other
        }
    }

    #[inline(always)]
    pub fn borrow<'py>(self, object: &Bound<'py, PyAny>, access: Access) -> PyResult<Array<'py>> {
        let (object, (view, export)) = match self {
            Self::NumPy => {
                let (array, dtype) = numpy::usable(object, access)?;
                let view = numpy::view(&array, dtype)?;
                return Ok(Array { object: array.into_any(), view, library: self, _export: None });
            }
            Self::Torch(torch) => (object.clone(), torch.view(object)?),
            Self::CuPy(cupy) => (object.clone(), (cupy.view(object)?, None)),
            Self::Other => (object.clone(), dlpack::import(object, access)?),
        };
        Ok(Array { object, view, library: self, _export: export })
    }

    /// Row-major memory for a result, and the object that owns it.
    pub fn allocate<'py>(
        self,
        py: Python<'py>,
        device: Device,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, Span)> {
        match (self, device) {
            (Self::NumPy, Device::Cpu) => numpy::allocate(py, dtype, shape),
            (Self::Torch(torch), Device::Cpu) => torch.allocate_on_cpu(py, dtype, shape),
            (Self::Torch(torch), Device::Cuda(ordinal)) => torch.allocate_on_cuda(py, ordinal, dtype, shape),
            (Self::CuPy(cupy), Device::Cuda(ordinal)) => cupy.allocate(py, ordinal, dtype, shape),
            (Self::Other, Device::Cpu) => {
                let buffer = Buffer::new(dtype, shape)?;
                let span = buffer.span();
                Ok((Bound::new(py, DlpackArray(buffer))?.into_any(), span))
            }
            _ => Err(unsupported_device(device)),
        }
    }

    /// For work on `stream`, which is the library's current one on `device`.
    pub fn scratch(self, py: Python<'_>, device: usize, stream: usize, bytes: usize) -> PyResult<Scratch<'_>> {
        if let Self::Torch(torch) = self
            && let Some(shortcuts) = torch.shortcuts_on(py, device)?
        {
            let allocation = shortcuts.allocate(py, bytes.try_into()?, stream)?;
            let span = Span::row_major(DType::U8, std::ptr::without_provenance_mut(allocation.address), &[bytes]);
            return Ok(Scratch { span, _array: None, _allocation: Some(allocation) });
        }
        let (array, span) = self.allocate(py, Device::Cuda(device), DType::U8, &[bytes])?;
        Ok(Scratch { span, _array: Some(array), _allocation: None })
    }

    /// The handle of the stream that the library would now put its own work on.
    pub fn current_stream(self, py: Python<'_>, device: usize) -> PyResult<usize> {
        match self {
            Self::Torch(torch) => torch.current_stream(py, device),
            Self::CuPy(cupy) => cupy.current_stream(py, device),
            Self::NumPy | Self::Other => Err(unsupported_device(Device::Cuda(device))),
        }
    }

    /// What the caller gets for a result of `allocate`, once it is filled.
    pub fn present<'py>(self, result: &Bound<'py, PyAny>, input: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::NumPy | Self::Torch(_) | Self::CuPy(_) => Ok(result.clone()),
            Self::Other => dlpack::same_kind(result.cast()?, input),
        }
    }
}

/// A module that the program has imported already. Until then none of its arrays exist, so foldsmith imports nothing.
fn imported<'py>(name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
    // SAFETY: the call returns a new reference, or null. It waits for an import that another thread has begun.
    let module = unsafe { Bound::from_owned_ptr_or_opt(name.py(), pyo3::ffi::PyImport_GetModule(name.as_ptr())) };
    module.filter(|module| !module.is_none())
}
