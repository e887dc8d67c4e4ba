//! NumPy arrays, through NumPy's C API.

use std::ptr::null_mut;

use foldsmith::DType;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes, PY_ARRAY_API};
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::{Access, imported};
use crate::error::unsupported_dtype;
use crate::once::{PyOnce, intern};
use crate::view::{Device, PerAxis, Span, View, per_axis};

/// `numpy.generic`, once NumPy is imported. The `numpy` crate must not be touched before: it would import NumPy.
fn scalar_class(py: Python<'_>) -> Option<&Bound<'_, PyAny>> {
    static GENERIC: PyOnce<Py<PyAny>> = PyOnce::new();
    let find = || Some(imported(intern!(py, "numpy"))?.getattr("generic").ok()?.unbind());
    let class = GENERIC.get().or_else(|| find().map(|class| GENERIC.get_or_init(|| class)))?;
    Some(class.bind(py))
}

pub fn is_array(object: &Bound<'_, PyAny>) -> bool {
    scalar_class(object.py()).is_some() && object.is_instance_of::<PyUntypedArray>()
}

pub fn is_scalar(object: &Bound<'_, PyAny>) -> bool {
    scalar_class(object.py()).is_some_and(|class| object.is_instance(class).unwrap_or(false))
}

/// The type that a `numpy.dtype` or a class like `numpy.float32` stands for; `None` for anything else.
pub fn named_dtype(name: &Bound<'_, PyAny>) -> Option<PyResult<DType>> {
    scalar_class(name.py())?;
    let is_numpys = name.is_instance_of::<PyArrayDescr>() || name.is_instance_of::<PyType>();
    is_numpys.then(|| element_type(&PyArrayDescr::new(name.py(), name)?))
}

/// The array to use, and its type. That is `object` itself, except for a scalar, or for a field of packed records
/// whose strides do not count whole elements.
pub fn usable<'py>(object: &Bound<'py, PyAny>, access: Access) -> PyResult<(Bound<'py, PyUntypedArray>, DType)> {
    let Ok(array) = object.cast::<PyUntypedArray>() else {
        return match access {
            Access::Read => usable(&object.call_method0("__array__")?, access),
            Access::Write => Err(PyTypeError::new_err("out must be an array, not a scalar")),
        };
    };
    if !array.is_exact_instance_of::<PyUntypedArray>()
        && let Some(masked) = imported(intern!(object.py(), "numpy.ma"))
        && array.is_instance(&masked.getattr("MaskedArray")?)?
    {
        return Err(PyTypeError::new_err("foldsmith would ignore a masked array's mask; pass .filled(value) or .data"));
    }
    if access == Access::Write && fields(array).flags & NPY_ARRAY_WRITEABLE == 0 {
        return Err(PyValueError::new_err("out is read-only"));
    }
    let dtype = element_type(&array.dtype())?;
    if !has_whole_strides(array.strides(), array.shape(), dtype) {
        return match access {
            Access::Read => usable(&array.call_method1("copy", ("K",))?, access),
            Access::Write => Err(PyValueError::new_err("the strides of out must be multiples of its element size")),
        };
    }
    Ok((array.clone(), dtype))
}

#[inline(always)]
pub fn view(array: &Bound<'_, PyUntypedArray>, dtype: DType) -> PyResult<View> {
    let shift = dtype.size().ilog2();
    let (shape, strides) = (per_axis(array.shape(), |len| len), per_axis(array.strides(), |stride| stride >> shift));
    View::new(Device::Cpu, dtype, fields(array).data.cast(), shape, strides)
}

/// Whether all strides that are stepped along, in bytes, are whole elements.
pub(super) fn has_whole_strides(strides: &[isize], shape: &[usize], dtype: DType) -> bool {
    let is_whole = |(stride, &len): (&isize, &usize)| len <= 1 || stride.trailing_zeros() >= dtype.size().ilog2();
    strides.iter().zip(shape).all(is_whole) || shape.contains(&0)
}

pub fn allocate<'py>(py: Python<'py>, dtype: DType, shape: &[usize]) -> PyResult<(Bound<'py, PyAny>, Span)> {
    allocate_as(py, dtype, shape, None)
}

/// `strides` count elements, and are those of a packed array with its axes in some order.
pub fn allocate_as<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    strides: Option<&[isize]>,
) -> PyResult<(Bound<'py, PyAny>, Span)> {
    let in_bytes = |stride: &isize| stride.saturating_mul(dtype.size() as isize);
    let mut strides: Option<PerAxis<isize>> = strides.map(|strides| strides.iter().map(in_bytes).collect());
    let strides = strides.as_mut().map_or(null_mut(), |strides| strides.as_mut_ptr());
    let descr = descriptor(py, dtype)?.into_dtype_ptr();
    // SAFETY: NumPy takes over `descr`, only reads `shape` and `strides`, and returns a new array or null with an exception set.
    let array = unsafe {
        let class = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let (rank, lengths) = (shape.len() as _, shape.as_ptr().cast_mut().cast());
        let array =
            PY_ARRAY_API.PyArray_NewFromDescr(py, class, descr, rank, lengths, strides, null_mut(), 0, null_mut());
        Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked::<PyUntypedArray>()
    };
    let span = Span { dtype, start: fields(&array).data.cast(), bytes: array.len() * dtype.size() };
    Ok((array.into_any(), span))
}

/// A scalar of the value that starts `word`.
pub fn scalar(py: Python<'_>, dtype: DType, mut word: u64) -> PyResult<Bound<'_, PyAny>> {
    let descr = descriptor(py, dtype)?;
    // SAFETY: no element is wider than the word. NumPy copies it, and returns a new scalar or null with an exception.
    unsafe {
        let scalar = PY_ARRAY_API.PyArray_Scalar(py, (&raw mut word).cast(), descr.as_dtype_ptr(), null_mut());
        Bound::from_owned_ptr_or_err(py, scalar)
    }
}

fn fields<'a>(array: &'a Bound<'_, PyUntypedArray>) -> &'a npyffi::PyArrayObject_fields {
    // SAFETY: the object is an array, and is held for as long as the reference.
    unsafe { &(*array.as_array_ptr()).fields }
}

pub(super) fn element_type(descr: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    // Extension types choose their own kind letter, so it says nothing about them.
    let is_builtin = (0..=NPY_TYPES::NPY_HALF as i32).contains(&descr.num());
    let dtype = match (is_builtin.then(|| descr.kind()), descr.itemsize()) {
        (Some(b'f'), 4) => DType::F32,
        (Some(b'f'), 8) => DType::F64,
        (Some(b'f'), 2) => DType::F16,
        (Some(b'i'), 1) => DType::I8,
        (Some(b'i'), 2) => DType::I16,
        (Some(b'i'), 4) => DType::I32,
        (Some(b'i'), 8) => DType::I64,
        (Some(b'u'), 1) => DType::U8,
        (Some(b'u'), 2) => DType::U16,
        (Some(b'u'), 4) => DType::U32,
        (Some(b'u'), 8) => DType::U64,
        (Some(b'b'), 1) => DType::Bool,
        (None, size) => {
            let name = descr.typeobj().name()?;
            let matches =
                |dtype: &&DType| dtype.scalar().is_narrow_float() && dtype.size() == size && name == dtype.long_name();
            *DType::ALL.iter().find(matches).ok_or_else(|| unsupported_dtype(descr))?
        }
        _ => return Err(unsupported_dtype(descr)),
    };
    if descr.is_native_byteorder() == Some(false) {
        let advice = "convert with x.astype(x.dtype.newbyteorder('='))";
        return Err(PyTypeError::new_err(format!("dtype {descr} is not in this machine's byte order; {advice}")));
    }
    Ok(dtype)
}

pub(super) fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    Ok(match dtype {
        DType::F32 => numpy::dtype::<f32>(py),
        DType::F64 => numpy::dtype::<f64>(py),
        DType::F16 => numpy::dtype::<foldsmith::f16>(py),
        DType::I8 => numpy::dtype::<i8>(py),
        DType::I16 => numpy::dtype::<i16>(py),
        DType::I32 => numpy::dtype::<i32>(py),
        DType::I64 => numpy::dtype::<i64>(py),
        DType::U8 => numpy::dtype::<u8>(py),
        DType::U16 => numpy::dtype::<u16>(py),
        DType::U32 => numpy::dtype::<u32>(py),
        DType::U64 => numpy::dtype::<u64>(py),
        DType::Bool => numpy::dtype::<bool>(py),
        _ => {
            static CLASSES: [PyOnce<Py<PyType>>; DType::ALL.len()] = [const { PyOnce::new() }; DType::ALL.len()];
            let class = CLASSES[dtype as usize].import(py, "ml_dtypes", dtype.long_name());
            let missing =
                |_| PyTypeError::new_err(format!("NumPy needs the ml_dtypes package to hold a {dtype} result"));
            PyArrayDescr::new(py, class.map_err(missing)?)?
        }
    })
}
