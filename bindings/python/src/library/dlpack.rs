//! Arrays of any library that speaks DLPack.

use dlpark::ffi::{DLDataType, DLDataTypeCode as Code, DLDeviceType};
use dlpark::python::consumer::exchange::ExchangeApi;
use dlpark::python::{ImportedDlpack, from_dlpack};
use dlpark::{DlpackFlags, TensorRef};
use foldsmith::DType;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::Access;
use super::buffer::{Buffer, DlpackArray};
use crate::error::{on_an_amd_gpu, unsupported_device, unsupported_dtype};
use crate::once::intern;
use crate::view::{Device, View};

pub fn import(object: &Bound<'_, PyAny>, access: Access) -> PyResult<(View, Option<ImportedDlpack>)> {
    let py = object.py();
    let Some(export) = object.getattr_opt(intern!(py, "__dlpack__"))? else {
        let class = object.get_type().name()?;
        let wanted = "a NumPy array, a PyTorch tensor or an object with __dlpack__";
        return Err(PyTypeError::new_err(format!("expected {wanted}; got {class}")));
    };
    let tensor = match from_dlpack(object.as_borrowed(), None, None) {
        // Before DLPack 1.0 the method had no `max_version`.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => from_dlpack(export.call0()?.as_borrowed(), None, None),
        tensor => tensor,
    }?;
    if access == Access::Write && tensor.flags().intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED) {
        return Err(PyValueError::new_err("out is read-only"));
    }
    if access == Access::Write && matches!(tensor, ImportedDlpack::Legacy(_)) {
        return Err(PyValueError::new_err(
            "out may be read-only, as a JAX array is: its library's DLPack is older than 1.0, and cannot say that it \
             is writable; use the returned array instead",
        ));
    }
    match view(tensor.validate())? {
        view @ View { device: Device::Cpu, .. } => Ok((view, Some(tensor))),
        // `__dlpack__` offers neither the library's current stream nor its allocator.
        View { device, .. } => Err(unsupported_device(device)),
    }
}

pub fn view(tensor: Result<TensorRef<'_>, dlpark::tensor::Error>) -> PyResult<View> {
    let malformed = |error| PyValueError::new_err(format!("the array's DLPack description is invalid: {error}"));
    let tensor = tensor.map_err(malformed)?;
    let device = tensor.device();
    let device = match device.device_type {
        // Pinned memory is ordinary memory to the CPU.
        DLDeviceType::CPU | DLDeviceType::CUDAHOST | DLDeviceType::ROCMHOST => Device::Cpu,
        DLDeviceType::CUDA => Device::Cuda(device.device_id as usize),
        DLDeviceType::ROCM => return Err(on_an_amd_gpu()),
        DLDeviceType(number) => return Err(unsupported_device(format_args!("type {number} of DLPack"))),
    };
    let described = tensor.dtype();
    let dtype = DType::ALL.iter().find(|&&dtype| data_type(dtype).is_some_and(|known| known.matches(described)));
    let dtype = *dtype.ok_or_else(|| {
        unsupported_dtype(format_args!("DLPack's type {} of {} bits", described.code.0, described.bits))
    })?;
    let data = tensor.data_ptr().cast::<u8>().cast_mut();
    let first = if data.is_null() { data } else { data.wrapping_add(tensor.byte_offset() as usize) };
    let shape = tensor.shape().iter().map(|&len| len as usize).collect();
    let strides = tensor.strides_or_compact().map_err(malformed)?.iter().map(|&stride| stride as isize).collect();
    View::new(device, dtype, first, shape, strides)
}

/// `result` as an array of `input`'s library, if that library has a standard way to take one.
pub fn same_kind<'py>(result: &Bound<'py, DlpackArray>, input: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = input.py();
    if let Some(namespace) = input.getattr_opt(intern!(py, "__array_namespace__"))? {
        let array = namespace.call0()?.call_method1(intern!(py, "from_dlpack"), (result,))?;
        check_values_survive(&result.get().0, &array).map(|()| array)
    } else if let Some(api) = ExchangeApi::from_object(input.as_borrowed())? {
        api.managed_tensor_to_py_object_no_sync(result.get().0.export()?, py)
    } else {
        Ok(result.clone().into_any())
    }
}

/// JAX imports 64-bit types as their 32-bit kin unless it is told otherwise. That may round a float, but no more.
fn check_values_survive(result: &Buffer, imported: &Bound<'_, PyAny>) -> PyResult<()> {
    let wide = result.span().dtype;
    if wide.size() < size_of::<u64>() {
        return Ok(());
    }
    let narrow = import(imported, Access::Read)?.0.span.dtype;
    if narrow == wide {
        return Ok(());
    }
    let lost_value = |bits: u64| match (wide, narrow) {
        (DType::I64, DType::I32) => i32::try_from(bits as i64).is_err().then(|| format!("the value {}", bits as i64)),
        (DType::U64, DType::U32) => u32::try_from(bits).is_err().then(|| format!("the value {bits}")),
        (DType::F64, DType::F32) => {
            let value = f64::from_bits(bits);
            let is_held = (value as f32).is_normal() || f64::from(value as f32) == value || value.is_nan();
            (!is_held).then(|| format!("the value {value:e}"))
        }
        _ => Some("its values".to_owned()),
    };
    match result.words().find_map(lost_value) {
        None => Ok(()),
        Some(lost) => Err(PyValueError::new_err(format!(
            "the result is {wide}, but the array's library turns it into {narrow}, which cannot hold {lost}; in JAX, \
             set jax_enable_x64, or pass numpy.from_dlpack(x) to get a NumPy result"
        ))),
    }
}

pub fn data_type(dtype: DType) -> Option<DLDataType> {
    let code = match dtype {
        DType::F16 | DType::F32 | DType::F64 => Code::FLOAT,
        DType::BF16 => Code::BFLOAT,
        DType::F8E4M3FN => Code::FLOAT8_E4M3FN,
        DType::F8E5M2 => Code::FLOAT8_E5M2,
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => Code::INT,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => Code::UINT,
        DType::Bool => Code::BOOL,
        _ => return None,
    };
    Some(DLDataType::scalar(code, dtype.size() as u8 * 8))
}
