//! What a kernel expects of each tensor of a call.

use foldsmith::DType;

use crate::arguments::{MAX_TENSORS, list};
use crate::dtype::{DataType, parts_of, type_name};
use crate::status::{Result, ensure};
use crate::tensor::{Device, PerAxis, Tensor, View};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub view: View,
    /// Each axis whose length comes with a call, and which axis of the call's shape it is.
    pub dynamic: Vec<(usize, usize)>,
    /// A number on the host, wherever the other tensors are.
    pub is_scalar: bool,
}

impl From<View> for Layout {
    fn from(view: View) -> Self {
        Self { view, dynamic: Vec::new(), is_scalar: false }
    }
}

impl Layout {
    pub fn scalar(dtype: DataType) -> Self {
        Self { is_scalar: true, ..View::row_major(dtype, Device::Host, &[]).into() }
    }

    /// `call_shape` must have the right rank, unless it is that of `given` itself.
    pub fn check(&self, given: &View, device: Device, call_shape: &[usize]) -> Result {
        let (own, device) = (&self.view, if self.is_scalar { Device::Host } else { device });
        ensure!(given.device == device, FOLDSMITH_ERROR_BUFFER, "it is on {}, and must be on {device}", given.device);
        check_dtype(given, own.dtype)?;
        let mut shape: PerAxis<usize> = own.shape.clone();
        if given.shape.len() == shape.len() {
            self.dynamic.iter().for_each(|&(axis, source)| shape[axis] = call_shape[source]);
        }
        given.check_shape(&shape)?;
        given.check_strides(own.strides.as_ref())
    }
}

pub(crate) fn check_dtype(given: &View, wanted: DataType) -> Result {
    let own = given.dtype;
    ensure!(own == wanted, FOLDSMITH_ERROR_TYPE, "the type is {}, and must be {}", type_name(own), type_name(wanted));
    Ok(())
}

/// Checks the caller's outputs against the types and shapes that a kernel gives.
pub(crate) fn check_outputs<'a>(given: &[View], wanted: impl ExactSizeIterator<Item = (DType, &'a [usize])>) -> Result {
    let (count, needed) = (given.len(), wanted.len());
    ensure!(count == needed, FOLDSMITH_ERROR_BUFFER, "there must be {needed} output(s), not {count}");
    given.iter().zip(wanted).enumerate().try_for_each(|(at, (view, (dtype, shape)))| {
        let (own, name) = (type_name(view.dtype), format!("output {at}"));
        let suits = parts_of(view.dtype)? == (dtype, 1);
        ensure!(suits, FOLDSMITH_ERROR_TYPE, "{name}: the type is {own}, and must be {dtype}");
        view.check_shape(shape).map_err(|failure| failure.of(name))
    })
}

/// The device that all the tensors are on.
pub(crate) fn common_device<'a>(views: impl IntoIterator<Item = &'a View>) -> Result<Device> {
    let mut devices = views.into_iter().map(|view| view.device);
    let first = devices.next().unwrap_or(Device::Host);
    devices.try_for_each(|other| {
        ensure!(other == first, FOLDSMITH_ERROR_BUFFER, "the tensors are on both {first} and {other}");
        Ok(())
    })?;
    Ok(first)
}

/// # Safety
/// The rule for pointers, except for `data`.
pub(crate) unsafe fn output_views(outputs: *const Tensor, count: usize) -> Result<Vec<View>> {
    // SAFETY: passed on.
    let outputs = unsafe { list(outputs, count, MAX_TENSORS, "outputs") }?;
    ensure!(count > 0, FOLDSMITH_ERROR_BUFFER, "there is no output");
    // SAFETY: likewise.
    outputs.iter().enumerate().map(|(at, output)| unsafe { View::of(Some(output), &format!("output {at}")) }).collect()
}
