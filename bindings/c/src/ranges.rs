//! Batched copies of ranges.

use std::ffi::c_void;

use foldsmith::CopyRanges;

use crate::arguments::{create, destroy, list, required};
use crate::description::Description;
use crate::dtype::{FOLDSMITH_U8, real};
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::{Layout, check_dtype, common_device};
use crate::options::{
    FOLDSMITH_OPTION_ACCUMULATE, FOLDSMITH_OPTION_NO_COALESCING, FOLDSMITH_OPTION_THREADS, Options, Setting,
};
use crate::status::{Result, Status, ensure, guard};
use crate::table::write_table;
use crate::tensor::{Device, Tensor, View};

const MAX_SOURCES: usize = 1 << 16;
const MAX_REQUESTS: usize = isize::MAX as usize / size_of::<RangeRequest>();

/// One range to move. Offsets and sizes count elements. The layout is final: it will never gain a field.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RangeRequest {
    /// The number of the source to read from.
    pub peer: usize,
    /// The offset of the range in that source.
    pub source: usize,
    /// The offset of the range in the destination.
    pub destination: usize,
    /// The length of the range, which may be 0.
    pub size: usize,
}

/// A checked list of requests.
pub struct Ranges {
    checked: foldsmith::Ranges,
    source_lengths: Vec<usize>,
    destination_length: usize,
}

/// Checks and copies requests, in any order, for 1 to 65,536 sources and a destination with these numbers of elements.
/// Each must lie within its buffers, and no two may write the same element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_ranges_new(
    source_lengths: *const usize,
    source_count: usize,
    destination_length: usize,
    requests: *const RangeRequest,
    request_count: usize,
    ranges: Option<&mut *mut Ranges>,
) -> Status {
    create(ranges, "ranges", || {
        ensure!(source_count > 0, FOLDSMITH_ERROR_ARGUMENT, "there is no source");
        // SAFETY: the rule for pointers.
        let (lengths, requests) = unsafe {
            let lengths = list(source_lengths, source_count, MAX_SOURCES, "source_lengths")?;
            (lengths, list(requests, request_count, MAX_REQUESTS, "requests")?)
        };
        let in_rust = |&RangeRequest { peer, source, destination, size }: &RangeRequest| foldsmith::RangeRequest {
            peer,
            source,
            destination,
            size,
        };
        let checked = foldsmith::Ranges::new(lengths, destination_length, requests.iter().map(in_rust))?;
        Ok(Ranges { checked, source_lengths: lengths.to_vec(), destination_length })
    })
}

/// What a GPU needs to know of the ranges. It is written and used as the table of `foldsmith_segments_table` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_ranges_table(
    ranges: Option<&Ranges>,
    table: *mut c_void,
    capacity: usize,
    bytes: Option<&mut usize>,
) -> Status {
    guard(|| {
        let (whole, bytes) = (required(ranges, "ranges")?.checked.table()?, required(bytes, "bytes")?);
        // SAFETY: the rule for pointers.
        unsafe { write_table(&[whole], table, capacity, bytes) }
    })
}

/// Frees ranges, or nothing for NULL. Their kernels live on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_ranges_free(ranges: *mut Ranges) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(ranges) }
}

/// Compiles the copy of `ranges` from the sources, which are of one type, to the destination. That has their type, or is
/// f32 for narrower floats. All are contiguous, of any shapes, with the numbers of elements that `ranges` was made for.
/// The code serves all ranges, so new ones cost one look-up.
///
/// A call's inputs are the sources; on CUDA, a copy of `foldsmith_ranges_table` comes before them. Its output is the
/// destination, which may overlap no source. Elements that no request names are left alone.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, ACCUMULATE, NO_COALESCING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_copy_ranges(
    ranges: Option<&Ranges>,
    sources: *const Tensor,
    source_count: usize,
    destination: Option<&Tensor>,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe {
        let own = [FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_ACCUMULATE, FOLDSMITH_OPTION_NO_COALESCING];
        let view = |(peer, tensor)| View::new(tensor).map_err(|why| why.of(format_args!("source {peer}")));
        let sources = list(sources, source_count, MAX_SOURCES, "sources")?.iter().enumerate().map(view);
        let (sources, destination) = (sources.collect::<Result<_>>()?, View::of(destination, "destination")?);
        compile(required(ranges, "ranges")?, sources, destination, &Options::of_kernel(options, &own)?)
    })
}

fn compile(ranges: &Ranges, sources: Vec<View>, destination: View, options: &Options) -> Result<Kernel> {
    let (wanted, given) = (ranges.source_lengths.len(), sources.len());
    ensure!(given == wanted, FOLDSMITH_ERROR_BUFFER, "the ranges have {wanted} source(s), and there are {given}");
    let (device, dtype) = (common_device(sources.iter().chain([&destination]))?, sources[0].dtype);
    for (peer, (source, &length)) in sources.iter().zip(&ranges.source_lengths).enumerate() {
        let suits = check_dtype(source, dtype).and_then(|()| check_elements(source, length));
        suits.map_err(|why| why.of(format_args!("source {peer}")))?;
    }
    check_elements(&destination, ranges.destination_length).map_err(|why| why.of("destination"))?;

    let copy = CopyRanges::new(real(dtype)?)
        .output_dtype(real(destination.dtype)?)
        .accumulate(options.flag(FOLDSMITH_OPTION_ACCUMULATE)?)
        .coalesce(!options.flag(FOLDSMITH_OPTION_NO_COALESCING)?)
        .threads(options.threads()?);
    let copy = options.targeted(device, copy, CopyRanges::target)?;
    let code = AnyKernel::Ranges(copy.compile()?, ranges.checked.clone());
    let table = (device != Device::Host).then(|| ranges.checked.table()).transpose()?;
    let table = table.map(|table| View::row_major(FOLDSMITH_U8, device, &[table.len()]));
    let layouts = [table.into_iter().chain(sources).map(Layout::from).collect(), vec![destination.into()]];
    Kernel::new(Description::Ranges(copy, ranges.checked.clone()), code, layouts, device, options)
}

fn check_elements(view: &View, wanted: usize) -> Result {
    let own = view.shape.iter().fold(1usize, |all, &len| all.saturating_mul(len));
    ensure!(own == wanted, FOLDSMITH_ERROR_SHAPE, "it has {own} elements, and the ranges were made for {wanted}");
    view.check_strides(None)
}
