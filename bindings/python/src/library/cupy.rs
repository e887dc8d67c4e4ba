//! CuPy arrays, through their attributes: DLPack would cost more, and make streams wait for each other.

use foldsmith::DType;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::{imported, numpy};
use crate::error::on_an_amd_gpu;
use crate::once::{PyOnce, intern};
use crate::view::{Device, PerAxis, Span, View};

pub struct CuPy {
    array_class: Py<PyAny>,
    device_class: Py<PyAny>,
    current_device: Py<PyAny>,
    current_stream: Py<PyAny>,
    /// The arrays of a ROCm build look like CUDA's.
    is_hip: bool,
}

impl CuPy {
    /// CuPy, if `object` is one of its arrays.
    pub fn owning(object: &Bound<'_, PyAny>) -> Option<&'static Self> {
        static CUPY: PyOnce<CuPy> = PyOnce::new();
        let py = object.py();
        let find = || Self::new(&imported(intern!(py, "cupy"))?).ok();
        let cupy = CUPY.get().or_else(|| find().map(|cupy| CUPY.get_or_init(|| cupy)))?;
        object.is_instance(cupy.array_class.bind(py)).ok()?.then_some(cupy)
    }

    fn new(module: &Bound<'_, PyAny>) -> PyResult<Self> {
        let cuda = module.getattr("cuda")?;
        Ok(Self {
            array_class: module.getattr("ndarray")?.unbind(),
            device_class: cuda.getattr("Device")?.unbind(),
            current_device: cuda.getattr("runtime")?.getattr("getDevice")?.unbind(),
            current_stream: cuda.getattr("get_current_stream")?.unbind(),
            is_hip: cuda.getattr("runtime")?.getattr_opt("is_hip")?.map_or(Ok(false), |flag| flag.is_truthy())?,
        })
    }

    pub fn view(&self, array: &Bound<'_, PyAny>) -> PyResult<View> {
        if self.is_hip { Err(on_an_amd_gpu()) } else { view(array) }
    }

    pub fn current_stream(&self, py: Python<'_>, device: usize) -> PyResult<usize> {
        self.current_stream.bind(py).call1((device,))?.getattr(intern!(py, "ptr"))?.extract()
    }

    pub fn allocate<'py>(
        &self,
        py: Python<'py>,
        device: usize,
        dtype: DType,
        shape: &[usize],
    ) -> PyResult<(Bound<'py, PyAny>, Span)> {
        let arguments = (PyTuple::new(py, shape)?, numpy::descriptor(py, dtype)?);
        let array = if self.current_device.bind(py).call0()?.extract::<usize>()? == device {
            self.array_class.bind(py).call1(arguments)?
        } else {
            let scope = self.device_class.bind(py).call1((device,))?;
            scope.call_method0("__enter__")?;
            let array = self.array_class.bind(py).call1(arguments);
            scope.call_method1("__exit__", (py.None(), py.None(), py.None()))?;
            array?
        };
        let span = Span::row_major(dtype, address(&array.getattr(intern!(py, "data"))?)?, shape);
        Ok((array, span))
    }
}

fn view(array: &Bound<'_, PyAny>) -> PyResult<View> {
    let py = array.py();
    let dtype = numpy::element_type(array.getattr(intern!(py, "dtype"))?.cast()?)?;
    let shape: PerAxis<usize> = numbers(&array.getattr(intern!(py, "shape"))?)?;
    let mut strides: PerAxis<isize> = numbers(&array.getattr(intern!(py, "strides"))?)?;
    if !numpy::has_whole_strides(&strides, &shape, dtype) {
        return Err(PyValueError::new_err("the strides of a CuPy array must be multiples of its element size"));
    }
    strides.iter_mut().for_each(|stride| *stride >>= dtype.size().ilog2());
    let pointer = array.getattr(intern!(py, "data"))?;
    let device = Device::Cuda(pointer.getattr(intern!(py, "device_id"))?.extract()?);
    View::new(device, dtype, address(&pointer)?, shape, strides)
}

fn numbers<'py, T: FromPyObjectOwned<'py>>(tuple: &Bound<'py, PyAny>) -> PyResult<PerAxis<T>> {
    tuple.cast::<PyTuple>()?.iter().map(|item| item.extract().map_err(Into::into)).collect()
}

fn address(pointer: &Bound<'_, PyAny>) -> PyResult<*mut u8> {
    pointer.getattr(intern!(pointer.py(), "ptr"))?.extract().map(std::ptr::without_provenance_mut)
}
