//! Rows of unequal length.

mod compile;

use std::ffi::c_void;

pub use compile::*;
use foldsmith::{DType, DeviceSegments};

use crate::arguments::{create, destroy, required};
use crate::dtype::real;
use crate::layout::common_device;
use crate::options::{FOLDSMITH_OPTION_BASE, Options, Setting};
use crate::status::{Result, Status, ensure, failure, guard};
use crate::table::write_table;
use crate::tensor::{Device, Tensor, View};

/// Rows of unequal length. With indices they are bags, or the pattern of a CSR matrix.
pub struct Segments(SegmentLayout);

enum SegmentLayout {
    Analysed(foldsmith::Segments),
    /// Only the layouts: the offsets and the indices come with each call.
    OnDevice(Box<DeviceRows>),
    /// The layout of an index on a device, by which each call groups its entries, and the number of rows.
    Index(Box<View>, usize),
}

struct DeviceRows {
    offsets: View,
    /// With the number of sources.
    indices: Option<(View, usize)>,
    base: usize,
}

fn check_integers(view: &View, name: &str) -> Result {
    ensure!(view.shape.len() == 1, FOLDSMITH_ERROR_SHAPE, "{name}: the rank is {}, and must be 1", view.shape.len());
    let is_index = matches!(real(view.dtype)?, DType::I32 | DType::U32 | DType::I64 | DType::U64);
    ensure!(is_index, FOLDSMITH_ERROR_TYPE, "{name} must be i32, u32, i64 or u64");
    view.check_strides(None).map_err(|failure| failure.of(name))
}

impl Segments {
    fn new(offsets: View, indices: Option<(View, usize)>, base: usize) -> Result<Self> {
        let views = || [&offsets].into_iter().chain(indices.iter().map(|(view, _)| view));
        views().zip(["offsets", "indices"]).try_for_each(|(view, name)| check_integers(view, name))?;
        ensure!(offsets.shape[0] > 0, FOLDSMITH_ERROR_SHAPE, "n rows need n + 1 offsets, and there are none");
        if common_device(views())? != Device::Host {
            return Ok(Self(SegmentLayout::OnDevice(Box::new(DeviceRows { offsets, indices, base }))));
        }
        // SAFETY: the views are of the caller's tensors, on the host, and are not used after this returns.
        let read =
            |view: &View, name| view.memory().map(|memory| unsafe { memory.input() }).map_err(|why| why.of(name));
        let mut rows = foldsmith::Segments::with_base(read(&offsets, "offsets")?, base)?;
        if let Some((indices, sources)) = &indices {
            rows = rows.gathering(read(indices, "indices")?, *sources)?;
        }
        Ok(Self(SegmentLayout::Analysed(rows)))
    }

    fn analysed(&self) -> Result<&foldsmith::Segments> {
        match &self.0 {
            SegmentLayout::Analysed(rows) => Ok(rows),
            SegmentLayout::OnDevice(_) | SegmentLayout::Index(..) => {
                Err(failure!(FOLDSMITH_ERROR_ARGUMENT, "the segments must be made from host tensors"))
            }
        }
    }

    fn rows(&self) -> usize {
        match &self.0 {
            SegmentLayout::Analysed(rows) => rows.len(),
            SegmentLayout::OnDevice(rows) => rows.offsets.shape[0] - 1,
            SegmentLayout::Index(_, rows) => *rows,
        }
    }

    fn sources(&self) -> Option<usize> {
        match &self.0 {
            SegmentLayout::Analysed(rows) => rows.sources(),
            SegmentLayout::OnDevice(rows) => rows.indices.as_ref().map(|&(_, sources)| sources),
            SegmentLayout::Index(index, _) => Some(index.shape[0]),
        }
    }
}

impl DeviceRows {
    /// Without indices, the offsets are into `values` values.
    fn described(&self, values: usize) -> Result<DeviceSegments> {
        let entries = self.indices.as_ref().map_or(values, |(indices, _)| indices.shape[0]);
        let rows =
            DeviceSegments::unanalysed(real(self.offsets.dtype)?, self.offsets.shape[0] - 1, entries).base(self.base);
        let rows = match &self.indices {
            Some((indices, sources)) => rows.gathering(real(indices.dtype)?, *sources),
            None => rows,
        };
        // This checks the limits.
        rows.analysis_bytes()?;
        Ok(rows)
    }
}

/// Row `i` has the entries from `offsets[i]` up to `offsets[i + 1]`. Unless `indices` is NULL, entry `e` stands for the
/// one of `sources` that `indices[e]` names; otherwise `sources` is 0. Both are contiguous vectors of 32 or 64-bit
/// integers.
///
/// Host tensors are checked, analysed and copied now. Of CUDA tensors only the layouts are kept: they are then the
/// first inputs of each call, and its last output is a u32 of rank 0, which gets the first bad row or UINT32_MAX.
///
/// Options: BASE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_segments_new(
    offsets: Option<&Tensor>,
    indices: Option<&Tensor>,
    sources: usize,
    options: *const Setting,
    segments: Option<&mut *mut Segments>,
) -> Status {
    create(segments, "segments", || {
        ensure!(
            indices.is_some() || sources == 0,
            FOLDSMITH_ERROR_ARGUMENT,
            "there are sources, but `indices` is null"
        );
        // SAFETY: the rule for pointers.
        let (offsets, indices, options) = unsafe {
            let indices = indices.map(|indices| View::of(Some(indices), "indices")).transpose()?;
            (View::of(offsets, "offsets")?, indices, Options::read(options, &[FOLDSMITH_OPTION_BASE])?)
        };
        Segments::new(offsets, indices.map(|view| (view, sources)), options.flag(FOLDSMITH_OPTION_BASE)?.into())
    })
}

/// Groups entries by key: row `i` of `rows` has the entries whose `index` is `i`, in their own order. A kernel's values and
/// weights stay in the order of the index, which is a contiguous vector of 32 or 64-bit integers.
///
/// A host tensor is checked and grouped now. Of a CUDA tensor only the layout is kept. It is then the first input of each
/// call, which groups it on the device. That call's last output is a u32 of rank 0, which gets the position of the first
/// index that is out of range, or UINT32_MAX. Such entries are left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_segments_grouping(
    index: Option<&Tensor>,
    rows: usize,
    segments: Option<&mut *mut Segments>,
) -> Status {
    create(segments, "segments", || {
        // SAFETY: the rule for pointers.
        let index = unsafe { View::of(index, "index") }?;
        check_integers(&index, "index")?;
        if index.device != Device::Host {
            // This checks the limits.
            DeviceSegments::grouping(real(index.dtype)?, rows, index.shape[0]).analysis_bytes()?;
            return Ok(Segments(SegmentLayout::Index(Box::new(index), rows)));
        }
        let memory = index.memory().map_err(|failure| failure.of("index"))?;
        // SAFETY: it is the caller's tensor, on the host, and is not used after this returns.
        Ok(Segments(SegmentLayout::Analysed(foldsmith::Segments::grouping(unsafe { memory.input() }, rows)?)))
    })
}

/// The pattern that multiplies by the transpose, with the same values. It sorts all entries, so keep it.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_segments_transposed(
    segments: Option<&Segments>,
    transposed: Option<&mut *mut Segments>,
) -> Status {
    create(transposed, "transposed", || {
        Ok(Segments(SegmentLayout::Analysed(required(segments, "segments")?.analysed()?.transposed()?)))
    })
}

/// What a GPU needs to know of segments that were made from host tensors. It sets `bytes` to the table's size and,
/// unless `table` is NULL, writes it to that host memory, which has room for `capacity` bytes.
///
/// An exact copy on the device, at a multiple of 16 bytes, is the first input of each call on CUDA tensors, as a vector
/// of u8. Its contents change from release to release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_segments_table(
    segments: Option<&Segments>,
    table: *mut c_void,
    capacity: usize,
    bytes: Option<&mut usize>,
) -> Status {
    guard(|| {
        let (rows, bytes) = (required(segments, "segments")?.analysed()?, required(bytes, "bytes")?);
        // SAFETY: the rule for pointers.
        unsafe { write_table(&rows.tables(), table, capacity, bytes) }
    })
}

/// Frees segments, or nothing for NULL. Their kernels live on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_segments_free(segments: *mut Segments) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(segments) }
}
