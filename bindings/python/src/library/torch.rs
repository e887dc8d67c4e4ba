//! PyTorch tensors: DLPack for their memory, and checks for what DLPack does not tell.

use dlpark::python::consumer::exchange::ExchangeApi;
use dlpark::python::{ImportedDlpack, from_dlpack};
use foldsmith::DType;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::torch_observers::{Observers, are_tensors_vetted};
use super::torch_shortcuts::{Empty, Shortcuts};
use super::{dlpack, imported};
use crate::error::{unsupported_device, unsupported_dtype};
use crate::once::{PyOnce, intern};
use crate::view::{Device, Span, View};

pub struct Torch {
    module: Py<PyAny>,
    tensor_class: Py<PyAny>,
    /// For each of `DType::ALL`, from its first use on. Older versions lack some.
    dtypes: Vec<PyOnce<Py<PyAny>>>,
    /// Absent from older versions.
    exchange: Option<Exchange>,
    empty_on_cpu: Option<Empty>,
    shortcuts: Option<Shortcuts>,
    observers: PyOnce<Observers>,
}

struct Exchange(ExchangeApi);

// SAFETY: it points to a constant table of functions that DLPack requires to live as long as the process.
unsafe impl Send for Exchange {}
// SAFETY: as for `Send`.
unsafe impl Sync for Exchange {}

impl Torch {
    /// PyTorch, if `object` is one of its tensors.
    pub fn owning(object: &Bound<'_, PyAny>) -> Option<&'static Self> {
        static TORCH: PyOnce<Torch> = PyOnce::new();
        let py = object.py();
        if let Some(torch) = TORCH.get() {
            return object.is_instance(torch.tensor_class.bind(py)).ok()?.then_some(torch);
        }
        let module = imported(intern!(py, "torch"))?;
        let class = module.getattr("Tensor").ok().filter(|class| object.is_instance(class).unwrap_or(false))?;
        let exchange = ExchangeApi::from_object(object.as_borrowed()).ok().flatten().map(Exchange);
        let (empty_on_cpu, shortcuts) =
            (Empty::find(&module, "_empty_strided_cpu").ok(), Shortcuts::find(&module).ok());
        Some(TORCH.get_or_init(|| Self {
            module: module.unbind(),
            tensor_class: class.unbind(),
            dtypes: DType::ALL.iter().map(|_| PyOnce::new()).collect(),
            exchange,
            empty_on_cpu,
            shortcuts,
            observers: PyOnce::new(),
        }))
    }

    pub fn view(&self, tensor: &Bound<'_, PyAny>) -> PyResult<(View, Option<ImportedDlpack>)> {
        if !are_tensors_vetted() {
            self.check_is_unobserved(tensor)?;
            self.check_meaning_is_in_memory(tensor)?;
        }
        let viewed = match &self.exchange {
            Some(Exchange(api)) => api
                .with_tensor_view_no_sync(tensor.as_borrowed(), |raw, _stream| {
                    // SAFETY: PyTorch has just filled this in. The data lives as long as the tensor.
                    dlpack::view(unsafe { dlpark::TensorRef::from_raw(raw) })
                })
                .flatten()
                .map(|view| (view, None)),
            None => self.export(tensor),
        };
        let (view, export) = viewed.or_else(|cause| Err(self.explain_refusal(tensor, cause)?))?;
        // DLPack describes `torch.int4` and its kin as bytes.
        let (py, dtype) = (tensor.py(), view.span.dtype);
        if !dtype.is_float() {
            let own = tensor.getattr(intern!(py, "dtype"))?;
            if !own.is(self.dtype(py, dtype)?) {
                return Err(unsupported_dtype(own));
            }
        }
        if lacks_storage(tensor, view.span)? {
            return Err(PyValueError::new_err("the tensor's memory has been freed"));
        }
        Ok((view, export))
    }

    pub fn check_is_unobserved(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = tensor.py();
        self.observers.get_or_try_init(|| Observers::find(self.module.bind(py)))?.check(tensor)
    }

    /// Unlike `__dlpack__`, this makes no stream wait for another.
    fn export(&self, tensor: &Bound<'_, PyAny>) -> PyResult<(View, Option<ImportedDlpack>)> {
        let py = tensor.py();
        let capsule = self.module.bind(py).call_method1(intern!(py, "to_dlpack"), (tensor,))?;
        let export = from_dlpack(capsule.as_borrowed(), None, None)?;
        Ok((dlpack::view(export.validate())?, Some(export)))
    }

    fn check_meaning_is_in_memory(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = tensor.py();
        let (class, plain) = (tensor.get_type(), self.tensor_class.bind(py));
        let dispatch = intern!(py, "__torch_dispatch__");
        if !class.is(plain) && !class.getattr(dispatch)?.is(plain.getattr(dispatch)?) {
            let name = class.name()?;
            let message = format!("{name} has its own __torch_dispatch__; pass a plain tensor, or use foldsmith.torch");
            return Err(PyTypeError::new_err(message));
        }
        if tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
            return Err(PyValueError::new_err("the tensor has its negative bit set; use .resolve_neg()"));
        }
        Ok(())
    }

    /// Says in PyTorch's words why a tensor has no view.
    fn explain_refusal(&self, tensor: &Bound<'_, PyAny>, cause: PyErr) -> PyResult<PyErr> {
        let (layout, dtype) = (tensor.getattr("layout")?, tensor.getattr("dtype")?);
        Ok(if !tensor.getattr("is_cpu")?.is_truthy()? && !tensor.getattr("is_cuda")?.is_truthy()? {
            unsupported_device(tensor.getattr("device")?)
        } else if !layout.is(self.module.bind(tensor.py()).getattr("strided")?) {
            PyTypeError::new_err(format!("the tensor has layout {layout}; use .to_dense()"))
        } else if crate::arguments::dtype(&dtype).is_err() {
            unsupported_dtype(dtype)
        } else if cause.is_instance_of::<PyRuntimeError>(tensor.py()) {
            // A C++ backtrace follows the first line.
            let message = cause.value(tensor.py()).to_string();
            let reason = message.lines().next().unwrap_or_default();
            PyValueError::new_err(format!("PyTorch cannot expose this tensor's memory: {reason}"))
        } else {
            cause
        })
    }

    pub fn allocate_on_cpu<'py>(
        &self,
        py: Python<'py>,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, Span)> {
        // A tensor around memory of our own would be made sooner, but could not be resized.
        let allocated = match &self.empty_on_cpu {
            Some(empty) => self.empty_by_shortcut(py, empty, dtype, shape),
            None => self.empty(py, Device::Cpu, dtype, shape),
        };
        // PyTorch's allocator fails with a RuntimeError.
        allocated.map_err(|error| match error.is_instance_of::<PyRuntimeError>(py) {
            true => PyMemoryError::new_err(error.value(py).to_string()),
            false => error,
        })
    }

    pub fn allocate_on_cuda<'py>(
        &self,
        py: Python<'py>,
        device: usize,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, Span)> {
        match self.shortcuts_on(py, device)? {
            Some(shortcuts) => self.empty_by_shortcut(py, &shortcuts.empty, dtype, shape),
            None => self.empty(py, Device::Cuda(device), dtype, shape),
        }
    }

    /// They allocate only on the current device.
    pub fn shortcuts_on(&self, py: Python<'_>, device: usize) -> PyResult<Option<&Shortcuts>> {
        let Some(shortcuts) = &self.shortcuts else { return Ok(None) };
        Ok((shortcuts.current_device(py)? == device).then_some(shortcuts))
    }

    fn dtype<'py>(&self, py: Python<'py>, dtype: DType) -> PyResult<&Bound<'py, PyAny>> {
        let position = DType::ALL.iter().position(|&known| known == dtype).expect("ALL has every type");
        Ok(self.dtypes[position].get_or_try_init(|| self.module.getattr(py, dtype.long_name()))?.bind(py))
    }

    fn empty_by_shortcut<'py>(
        &self,
        py: Python<'py>,
        empty: &Empty,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, Span)> {
        let (tensor, start) = empty.call(self.dtype(py, dtype)?, shape)?;
        Ok((tensor, Span::row_major(dtype, start, shape)))
    }

    fn empty<'py>(
        &self,
        py: Python<'py>,
        device: Device,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, Span)> {
        let module = self.module.bind(py);
        let options = PyDict::new(py);
        options.set_item(intern!(py, "dtype"), self.dtype(py, dtype)?)?;
        options.set_item(intern!(py, "device"), device.to_string())?;
        let tensor = module.call_method(intern!(py, "empty"), (PyTuple::new(py, shape)?,), Some(&options))?;
        let span = self.view(&tensor)?.0.span;
        Ok((tensor, span))
    }

    pub fn current_stream(&self, py: Python<'_>, device: usize) -> PyResult<usize> {
        if let Some(shortcuts) = &self.shortcuts {
            return shortcuts.current_stream(py, device);
        }
        let stream = self.module.bind(py).getattr("cuda")?.call_method1("current_stream", (device,))?;
        stream.getattr("cuda_stream")?.extract()
    }

    /// Lets autograd notice that a tensor which it saved has been overwritten.
    pub fn mark_changed(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        static INCREMENT_VERSION: PyOnce<Py<PyAny>> = PyOnce::new();
        if are_tensors_vetted() {
            return Ok(());
        }
        INCREMENT_VERSION.import(tensor.py(), "torch.autograd.graph", "increment_version")?.call1((tensor,)).map(drop)
    }
}

/// Sharded training frees the storage under live tensors. Their address is then just their offset from null.
fn lacks_storage(tensor: &Bound<'_, PyAny>, span: Span) -> PyResult<bool> {
    const LARGEST_OFFSET: u64 = 1 << 44;
    if span.bytes == 0 || span.start.addr() as u64 > LARGEST_OFFSET {
        return Ok(false);
    }
    let offset: usize = tensor.call_method0(intern!(tensor.py(), "storage_offset"))?.extract()?;
    Ok(span.start.addr() == offset.wrapping_mul(span.dtype.size()))
}
