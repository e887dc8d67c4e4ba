//! What the host lends to a call: scratch, threads and a stream.

use std::ffi::c_void;
use std::{ptr, slice};

use foldsmith::Pool;
use foldsmith::cuda::Stream;

use crate::status::{Result, ensure};
use crate::tensor::{Device, is_addressable};

/// A piece of work. It takes whatever is left and never waits for another, so any schedule gives the same result.
pub type Task = unsafe extern "C" fn(state: *mut c_void, index: usize);

/// Calls `task(state, i)` for each `i` below `count`, in parallel as far as it can, and returns when all calls have.
pub type ParallelFor = Option<unsafe extern "C" fn(context: *mut c_void, count: usize, task: Task, state: *mut c_void)>;

/// What a call may use. Start from `FOLDSMITH_RESOURCES_INIT`, since later releases may add fields.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// `sizeof(foldsmith_resources)`
    pub size: usize,
    /// Working memory on the tensors' device, with any contents, or NULL for foldsmith's own.
    pub scratch: *mut c_void,
    /// At least `foldsmith_kernel_scratch_bytes`, if there is scratch.
    pub scratch_bytes: usize,
    /// The host's threads, or NULL for foldsmith's own.
    pub parallel_for: ParallelFor,
    /// The first argument of `parallel_for`.
    pub parallel_context: *mut c_void,
    /// For CUDA tensors, a `CUstream` or `cudaStream_t`. NULL is the default stream.
    pub stream: *mut c_void,
}

/// Past this, a size is a mistake and not a later release.
const MAX_SIZE: usize = 4096;

impl Default for Resources {
    fn default() -> Self {
        let (size, null) = (size_of::<Self>(), ptr::null_mut());
        Self { size, scratch: null, scratch_bytes: 0, parallel_for: None, parallel_context: null, stream: null }
    }
}

impl Resources {
    /// # Safety
    /// `given` must be null, or have as many bytes as its first field says.
    pub(crate) unsafe fn read(given: *const Self) -> Result<Self> {
        if given.is_null() {
            return Ok(Self::default());
        }
        // SAFETY: the caller's promise.
        let (size, known) = (unsafe { given.cast::<usize>().read_unaligned() }, size_of::<Self>());
        let is_plausible = (known..=MAX_SIZE).contains(&size);
        ensure!(is_plausible, FOLDSMITH_ERROR_ARGUMENT, "`resources->size` is {size}: use FOLDSMITH_RESOURCES_INIT");
        // SAFETY: likewise, and `size` covers the fields that are known.
        let (own, later) =
            unsafe { (given.read_unaligned(), slice::from_raw_parts(given.add(1).cast::<u8>(), size - known)) };
        let is_known = later.iter().all(|&byte| byte == 0);
        ensure!(is_known, FOLDSMITH_ERROR_ARGUMENT, "`resources` sets a field of a later release than this library");
        let bytes = own.scratch_bytes;
        let is_real = bytes == 0 || is_addressable(own.scratch.addr(), bytes);
        ensure!(is_real, FOLDSMITH_ERROR_BUFFER, "there cannot be {bytes} bytes of scratch at {:p}", own.scratch);
        Ok(own)
    }

    /// The stream for tensors on `device`, in that device's primary context unless the current one is asked for.
    pub(crate) fn cuda_stream(&self, device: Device, in_current_context: bool) -> Stream {
        match device {
            Device::Cuda(ordinal) if !in_current_context => Stream::new(self.stream).on_device(ordinal),
            _ => Stream::new(self.stream),
        }
    }

    /// # Safety
    /// `parallel_for` must do what its type says, with this context.
    pub(crate) unsafe fn pool(&self) -> Option<HostPool> {
        self.parallel_for.map(|function| HostPool { function, context: self.parallel_context.expose_provenance() })
    }
}

pub(crate) struct HostPool {
    function: unsafe extern "C" fn(*mut c_void, usize, Task, *mut c_void),
    context: usize,
}

unsafe extern "C" fn work(state: *mut c_void, _: usize) {
    // SAFETY: the host passes on the task, which lives until its parallel-for returns.
    let task = unsafe { *state.cast::<&(dyn Fn() + Sync)>() };
    // A kernel's task catches its own panics, so none reaches the host's frames.
    task();
}

impl Pool for HostPool {
    fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
        let (context, state) = (ptr::with_exposed_provenance_mut(self.context), ptr::from_ref(&task).cast_mut().cast());
        // SAFETY: whoever made the pool vouched for the function.
        unsafe { (self.function)(context, tasks, work, state) };
    }
}
