//! The driver's functions, and its statuses as failures.
//!
//! cudarc finds the library and describes its types, but its functions return the status as a Rust enum of the values
//! that CUDA 12.0 had. Later drivers return others, which would be undefined behaviour, so here a status is a number.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use cudarc::driver::sys::{
    self, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction, CUfunction_attribute, CUkernel,
    CUlaunchConfig, CUlibrary, CUresult, CUstream,
};

use crate::Failure;

pub(super) type Status = c_uint;

pub(super) const SUCCESS: Status = CUresult::CUDA_SUCCESS as Status;
const OUT_OF_MEMORY: Status = CUresult::CUDA_ERROR_OUT_OF_MEMORY as Status;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// All are in every driver for CUDA 12.0 or later. Enums that the driver writes are numbers too.
        #[allow(non_snake_case, reason = "these are the driver's names")]
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl Api {
            fn find_functions() -> Result<Self, Failure> {
                let lacks = |name| Failure::Device(format!("the NVIDIA driver lacks {name}: one for CUDA 12.0 or later is needed"));
                // SAFETY: the library is present, stays loaded, and declares each function with these types in `cuda.h`.
                unsafe {
                    Ok(Self {
                        $($name: *sys::culib().get(stringify!($name).as_bytes()).map_err(|_| lacks(stringify!($name)))?,)*
                    })
                }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(Status, *mut *const c_char);
    cuGetErrorString(Status, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuCtxGetCurrent(*mut CUcontext);
    cuCtxSetCurrent(CUcontext);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuCtxGetDevice(*mut CUdevice);
    cuCtxGetId(CUcontext, *mut u64);
    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamDestroy_v2(CUstream);
    cuStreamSynchronize(CUstream);
    cuStreamGetId(CUstream, *mut u64);
    cuStreamIsCapturing(CUstream, *mut c_uint);
    cuThreadExchangeStreamCaptureMode(*mut c_uint);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventRecord(CUevent, CUstream);
    cuEventQuery(CUevent);
    cuEventDestroy_v2(CUevent);
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemFree_v2(CUdeviceptr);
    cuMemAllocAsync(*mut CUdeviceptr, usize, CUstream);
    cuMemFreeAsync(CUdeviceptr, CUstream);
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
    cuLibraryLoadData(*mut CUlibrary, *const c_char, *mut c_uint, *mut *mut c_void, c_uint, *mut c_uint, *mut *mut c_void, c_uint);
    cuLibraryGetKernel(*mut CUkernel, CUlibrary, *const c_char);
    cuLibraryUnload(CUlibrary);
    cuKernelGetFunction(*mut CUfunction, CUkernel);
    cuKernelSetAttribute(CUfunction_attribute, c_int, CUkernel, CUdevice);
    cuLaunchKernelEx(*const CUlaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void);
}

/// A handle of the driver.
#[derive(Clone, Copy)]
pub(super) struct Shared<T>(pub T);

// SAFETY: the driver's functions take its handles from any thread.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Shared<T> {}

impl Api {
    pub fn load() -> Result<Self, Failure> {
        // SAFETY: this loads the system's own driver. Without it, `culib` would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err(Failure::Device("target cuda needs an NVIDIA driver, and none is installed".to_owned()));
        }
        Self::find_functions()
    }

    #[inline]
    pub fn check(&self, what: &str, status: Status) -> Result<(), Failure> {
        if status == SUCCESS { Ok(()) } else { Err(self.failure(what, status)) }
    }

    /// What `call` writes to its argument.
    ///
    /// # Safety
    /// `call` must write it whenever it succeeds.
    pub unsafe fn fetch<T>(&self, what: &str, call: impl FnOnce(*mut T) -> Status) -> Result<T, Failure> {
        let mut value = MaybeUninit::uninit();
        self.check(what, call(value.as_mut_ptr()))?;
        // SAFETY: the caller's promise.
        Ok(unsafe { value.assume_init() })
    }

    #[cold]
    fn failure(&self, what: &str, status: Status) -> Failure {
        let [cause, name] = [self.cuGetErrorString, self.cuGetErrorName].map(|describe| {
            let mut text = ptr::null();
            // SAFETY: if it succeeds, the call points `text` at a static string.
            unsafe { (describe(status, &mut text) == SUCCESS).then(|| CStr::from_ptr(text).to_string_lossy()) }
        });
        let (cause, name) =
            (cause.unwrap_or("unknown error".into()), name.unwrap_or(format!("status {status}").into()));
        let message = format!("CUDA could not {what}: {cause} ({name})");
        if status == OUT_OF_MEMORY { Failure::Memory(message) } else { Failure::Device(message) }
    }
}
