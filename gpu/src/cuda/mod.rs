//! Loads and launches kernels through NVIDIA's driver, which is found at run time.

mod host;

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{ptr, thread};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{DriverError, result};
use smallvec::SmallVec;

use crate::ptx::{self, Architecture};
use crate::{Failure, Launch, Shader};

/// The first driver with modules that belong to no context, and the first that captures overlapping launches.
const OLDEST_DRIVER: i32 = 12_000;
const OVERLAPPING_DRIVER: i32 = 12_030;

fn check(what: &str, status: CUresult) -> Result<(), Failure> {
    status.result().map_err(|error| failure(what, error))
}

fn failure(what: &str, error: DriverError) -> Failure {
    let cause = error.error_string().map_or("unknown error".into(), |text| text.to_string_lossy());
    let message = format!("CUDA could not {what}: {cause} ({:?})", error.0);
    if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY { Failure::Memory(message) } else { Failure::Device(message) }
}

/// What `call` writes to its argument.
///
/// # Safety
/// `call` must write it whenever it succeeds.
unsafe fn fetch<T>(what: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T, Failure> {
    let mut value = MaybeUninit::uninit();
    check(what, call(value.as_mut_ptr()))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { value.assume_init() })
}

/// The driver, once it is known to work.
pub struct Driver {
    /// What suits every GPU of the machine that is new enough.
    pub architecture: Architecture,
    /// Each device's primary context, from its first use on.
    primaries: Vec<OnceLock<Shared<sys::CUcontext>>>,
}

/// A handle of the driver.
#[derive(Clone, Copy)]
struct Shared<T>(T);

// SAFETY: the driver's functions take its handles from any thread.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Shared<T> {}

/// A kernel, which the driver loads into each context that launches it.
pub(crate) struct Library {
    library: Shared<sys::CUlibrary>,
    kernel: Shared<sys::CUkernel>,
    threads: u32,
    process: u32,
    /// A graph may replay it at any time, so it is then never unloaded.
    is_captured: AtomicBool,
}

impl Drop for Library {
    fn drop(&mut self) {
        // A forked child must not call its parent's driver.
        if self.process == std::process::id() && !*self.is_captured.get_mut() {
            // SAFETY: nothing else has the handle.
            let _ = unsafe { sys::cuLibraryUnload(self.library.0) };
        }
    }
}

/// Keeps a context current on this thread.
pub struct Entered(std::marker::PhantomData<*const ()>);

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed one, on this thread.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

/// Device memory that is freed in the order of its stream.
pub struct Allocation {
    /// Its start, aligned to 256 bytes.
    pub address: u64,
    stream: sys::CUstream,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `allocate` made it, and its caller keeps the stream valid.
        let _ = unsafe { sys::cuMemFreeAsync(self.address, self.stream) };
    }
}

impl Driver {
    /// # Errors
    /// If there is no driver, or no GPU that is new enough.
    pub fn get() -> Result<&'static Self, Failure> {
        static DRIVER: OnceLock<Result<Driver, Failure>> = OnceLock::new();
        DRIVER.get_or_init(Self::open).as_ref().map_err(Failure::clone)
    }

    fn open() -> Result<Self, Failure> {
        // SAFETY: this loads the system's own driver. Without it, any other call would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err(Failure::Device("target cuda needs an NVIDIA driver, and none is installed".to_owned()));
        }
        result::init().map_err(|error| failure("start", error))?;
        // SAFETY: the call writes the version.
        let version = unsafe { fetch("tell its version", |version| sys::cuDriverGetVersion(version)) }?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(Failure::Device(format!("the NVIDIA driver is for CUDA {major}.{minor}, and 12.0 is needed")));
        }
        let count = result::device::get_count().map_err(|error| failure("count its devices", error))?;
        let capabilities: Vec<i32> = (0..count).map(capability).collect::<Result<_, _>>()?;
        let architecture = match capabilities.into_iter().filter(|&capability| capability >= 75).min() {
            None => return Err(Failure::Device("no NVIDIA GPU has compute capability 7.5 or more".to_owned())),
            Some(90..) if version >= OVERLAPPING_DRIVER => Architecture::Sm90,
            Some(80..) => Architecture::Sm80,
            Some(_) => Architecture::Sm75,
        };
        Ok(Self { architecture, primaries: (0..count).map(|_| OnceLock::new()).collect() })
    }

    /// Makes the primary context of a device current. That is the one of CUDA's runtime, and so of PyTorch and CuPy.
    ///
    /// # Errors
    /// If there is no such device, or it cannot be used.
    pub fn enter(&self, device: usize) -> Result<Entered, Failure> {
        let count = self.primaries.len();
        let absent = || Failure::Device(format!("there is no CUDA device {device}: the machine has {count}"));
        let primary = self.primaries.get(device).ok_or_else(absent)?;
        if primary.get().is_none() {
            let device = result::device::get(device as i32).map_err(|error| failure("find its device", error))?;
            // SAFETY: the call writes the context, which is never released.
            let _ = primary.set(Shared(unsafe {
                fetch("open its device", |context| sys::cuDevicePrimaryCtxRetain(context, device))
            }?));
        }
        // SAFETY: the context is retained.
        check("enter its context", unsafe { sys::cuCtxPushCurrent_v2(primary.wait().0) })?;
        Ok(Entered(std::marker::PhantomData))
    }

    /// Compiles shaders, side by side, for the current context if there is one, and otherwise when they are launched.
    ///
    /// # Errors
    /// If the driver refuses one.
    pub fn prepare(&self, shaders: &[Arc<Shader>]) -> Result<(), Failure> {
        let context = result::ctx::get_current().ok().flatten().map(Shared);
        let compile = |shader: &Shader| {
            let kernel = self.library(shader)?.kernel.0;
            let Some(Shared(context)) = context else { return Ok(()) };
            // SAFETY: the calling thread keeps the context current, and the shader keeps the kernel loaded.
            unsafe {
                check("enter its context", sys::cuCtxSetCurrent(context))?;
                fetch("compile a kernel", |function| sys::cuKernelGetFunction(function, kernel)).map(drop)
            }
        };
        let Some((first, others)) = shaders.split_first() else { return Ok(()) };
        thread::scope(|scope| {
            // A shader whose thread cannot start is compiled when it is launched.
            let start = |shader| thread::Builder::new().spawn_scoped(scope, move || compile(shader)).ok();
            let helpers: Vec<_> =
                others.iter().filter(|shader| shader.cuda.get().is_none()).map(Arc::as_ref).filter_map(start).collect();
            compile(first)?;
            helpers.into_iter().try_for_each(|helper| helper.join().expect("compiling does not panic"))
        })
    }

    fn library<'a>(&self, shader: &'a Shader) -> Result<&'a Library, Failure> {
        if let Some(library) = shader.cuda.get() {
            return Ok(library);
        }
        let kernel = shader.build(ptx::SUBGROUPS);
        let [text, entry] = [&ptx::print(&kernel, self.architecture), ptx::ENTRY]
            .map(|text| CString::new(text).expect("PTX has no NUL"));
        // SAFETY: both texts end in NUL, and the driver copies them. No options are given. Each call writes its handle.
        let loaded = unsafe {
            let (code, none) = (text.as_ptr().cast(), ptr::null_mut());
            let library = fetch("load a kernel", |library| {
                sys::cuLibraryLoadData(library, code, ptr::null_mut(), none, 0, ptr::null_mut(), none, 0)
            })?;
            let (threads, process) = (kernel.threads as u32, std::process::id());
            let mut loaded = Library {
                library: Shared(library),
                kernel: Shared(ptr::null_mut()),
                threads,
                process,
                is_captured: false.into(),
            };
            loaded.kernel.0 =
                fetch("find a kernel", |kernel| sys::cuLibraryGetKernel(kernel, library, entry.as_ptr()))?;
            loaded
        };
        Ok(shader.cuda.get_or_init(|| loaded))
    }

    /// # Safety
    /// `stream` must be null or a stream, until the allocation is dropped.
    ///
    /// # Errors
    /// If the device has no room.
    pub unsafe fn allocate(&self, bytes: usize, stream: *mut c_void) -> Result<Allocation, Failure> {
        let (what, stream) = (format!("allocate {bytes} bytes"), stream.cast());
        // SAFETY: the caller vouches for the stream, and the call writes the address.
        let address = unsafe { fetch(&what, |address| sys::cuMemAllocAsync(address, bytes.max(1), stream)) }?;
        Ok(Allocation { address, stream })
    }

    /// Puts `launches` on `stream`, in the context of that stream or, for the null stream, in the current one.
    ///
    /// # Safety
    /// `stream` must be null or a stream. The memories must be valid for the launches' bindings until those have run.
    ///
    /// # Errors
    /// If the driver refuses a kernel or a launch.
    pub unsafe fn launch(&self, launches: &[Launch], memories: &[u64], stream: *mut c_void) -> Result<(), Failure> {
        // SAFETY: the caller vouches for the stream, and the call writes the status.
        let capture = unsafe { fetch("use the stream", |status| sys::cuStreamIsCapturing(stream.cast(), status)) }?;
        for (number, launch) in launches.iter().enumerate() {
            let library = self.library(&launch.shader)?;
            if capture != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
                library.is_captured.store(true, Ordering::Relaxed);
            }
            let addresses = launch.buffers.iter().map(|binding| memories[binding.memory] + binding.offset as u64);
            let mut values: SmallVec<[u64; 32]> = addresses.chain(launch.parameters.iter().copied()).collect();
            let mut arguments: SmallVec<[*mut c_void; 32]> =
                values.iter_mut().map(|value| ptr::from_mut(value).cast()).collect();
            // Our own kernels wait for the one before them, so they can be set up while it still runs.
            let mut overlap = sys::CUlaunchAttribute {
                id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                pad: [0; 4],
                value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
            };
            let config = sys::CUlaunchConfig {
                gridDimX: launch.workgroups as u32,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: library.threads,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: 0,
                hStream: stream.cast(),
                attrs: &mut overlap,
                numAttrs: u32::from(number > 0 && self.architecture >= Architecture::Sm90),
            };
            // SAFETY: the caller's promise. Each argument points at little-endian bits of at least its width, and the
            // driver takes a kernel in place of a function.
            let status = unsafe {
                sys::cuLaunchKernelEx(&config, library.kernel.0.cast(), arguments.as_mut_ptr(), ptr::null_mut())
            };
            check("launch a kernel", status)?;
        }
        Ok(())
    }
}

/// Ten times the compute capability of a device.
fn capability(ordinal: i32) -> Result<i32, Failure> {
    let attribute = |which| {
        // SAFETY: the driver has just named the device.
        result::device::get(ordinal)
            .and_then(|device| unsafe { result::device::get_attribute(device, which) })
            .map_err(|error| failure("describe a device", error))
    };
    Ok(10 * attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}
