//! Loads and launches kernels through NVIDIA's driver, which is found at run time.

mod api;
mod capture;
mod host;
mod library;
mod memory;

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{process, ptr, thread};

use api::{Api, Shared};
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUdevice_attribute};
pub(crate) use library::Library;
use library::Retired;
pub use memory::Allocation;
use once_cell::race::OnceBox;
use smallvec::SmallVec;

use crate::ptx::Architecture;
use crate::start::StartedOnce;
use crate::{Failure, Launch, Shader};

/// The first driver version, CUDA 12.3, that can capture overlapping launches in a graph.
const OVERLAPPING_DRIVER: i32 = 12_030;

/// Every GPU with clusters runs those of this many workgroups.
const PORTABLE_CLUSTER: usize = 8;
/// An H100 or a B200 runs larger ones if a kernel asks for that, unless it is cut into smaller instances.
const LARGEST_CLUSTER: usize = 16;
/// More multiprocessors than any such instance has.
const WHOLE_GPU: i32 = 100;

/// The driver, once it is known to work.
pub struct Driver {
    /// The architecture that PTX is written for. It suits every supported GPU of this machine.
    pub architecture: Architecture,
    /// The most workgroups in a cluster that every such GPU can run, which is 1 if some have no clusters.
    pub most_in_cluster: usize,
    api: Api,
    /// Each device, and its primary context from its first use on.
    devices: Vec<(CUdevice, OnceBox<Shared<CUcontext>>)>,
    all_have_pools: bool,
    retired: Retired,
    /// The process that started it.
    process: u32,
}

/// Keeps a context current on this thread.
pub struct Entered<'a>(&'a Api, PhantomData<*const ()>);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed one, on this thread.
        unsafe { (self.0.cuCtxPopCurrent_v2)(&mut ptr::null_mut()) };
    }
}

impl Driver {
    /// The driver of this process. The first call loads and starts it.
    ///
    /// # Errors
    /// If there is no driver, or no GPU that is new enough.
    pub fn get() -> Result<&'static Self, Failure> {
        static DRIVER: StartedOnce<Driver> = StartedOnce::new();
        DRIVER.get(Self::open)
    }

    fn open() -> Result<Self, Failure> {
        let api = Api::load()?;
        // SAFETY: each call that is fetched writes its result.
        let (version, devices) = unsafe {
            api.check("start", (api.cuInit)(0))?;
            let version = api.fetch("tell its version", |version| (api.cuDriverGetVersion)(version))?;
            let count = api.fetch("count its devices", |count| (api.cuDeviceGetCount)(count))?;
            let device = |ordinal| api.fetch("find a device", |device| (api.cuDeviceGet)(device, ordinal));
            (version, (0..count).map(device).collect::<Result<Vec<_>, _>>()?)
        };
        let capabilities: Vec<i32> =
            devices.iter().map(|&device| capability(&api, device)).collect::<Result<_, _>>()?;
        let architecture = match capabilities.iter().copied().filter(|&capability| capability >= 75).min() {
            None => return Err(Failure::Device("no NVIDIA GPU has compute capability 7.5 or more".to_owned())),
            Some(90..) if version >= OVERLAPPING_DRIVER => Architecture::Sm90,
            Some(80..) => Architecture::Sm80,
            Some(_) => Architecture::Sm75,
        };
        let processors = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        let is_large = |(&device, capability)| {
            matches!(capability, 90 | 100) && attribute(&api, device, processors).is_ok_and(|count| count >= WHOLE_GPU)
        };
        let most_in_cluster = match architecture {
            Architecture::Sm90 if devices.iter().zip(capabilities).all(is_large) => LARGEST_CLUSTER,
            Architecture::Sm90 => PORTABLE_CLUSTER,
            _ => 1,
        };
        let all_have_pools = devices.iter().all(|&device| attribute(&api, device, memory::HAS_POOLS) == Ok(1));
        let devices = devices.into_iter().map(|device| (device, OnceBox::new())).collect();
        Ok(Self {
            architecture,
            most_in_cluster,
            api,
            devices,
            all_have_pools,
            retired: Retired::default(),
            process: process::id(),
        })
    }

    /// Makes the primary context of a device current. That is the one of CUDA's runtime, and so of PyTorch and CuPy.
    ///
    /// # Errors
    /// If there is no such device, or it cannot be used.
    pub fn enter(&self, ordinal: usize) -> Result<Entered<'_>, Failure> {
        let (api, count) = (&self.api, self.devices.len());
        let absent = || Failure::Device(format!("there is no CUDA device {ordinal}: the machine has {count}"));
        let (device, primary) = self.devices.get(ordinal).ok_or_else(absent)?;
        // SAFETY: the call writes the context, which is never released.
        let retain = || unsafe { api.fetch("open its device", |own| (api.cuDevicePrimaryCtxRetain)(own, *device)) };
        let primary = primary.get_or_try_init(|| retain().map(|context| Box::new(Shared(context))))?;
        // SAFETY: the context is retained.
        api.check("enter its context", unsafe { (api.cuCtxPushCurrent_v2)(primary.0) })?;
        Ok(Entered(api, PhantomData))
    }

    fn current_context(&self) -> Option<Shared<CUcontext>> {
        // SAFETY: the call writes the context, or null.
        let context = unsafe { self.api.fetch("name its context", |context| (self.api.cuCtxGetCurrent)(context)) };
        context.ok().filter(|context| !context.is_null()).map(Shared)
    }

    /// Compiles shaders, side by side, for the current context if there is one, and otherwise when they are launched.
    ///
    /// # Errors
    /// If the driver refuses one.
    pub fn prepare(&'static self, shaders: &[Arc<Shader>]) -> Result<(), Failure> {
        let Some((first, others)) = shaders.split_first().filter(|_| !self.retired.is_full()) else { return Ok(()) };
        let (api, context) = (&self.api, self.current_context());
        let compile = |shader: &Shader| {
            let kernel = Library::of(shader, self)?.kernel.0;
            let Some(Shared(context)) = context else { return Ok(()) };
            // SAFETY: the calling thread keeps the context current, and the shader keeps the kernel loaded.
            unsafe {
                api.check("enter its context", (api.cuCtxSetCurrent)(context))?;
                api.fetch("compile a kernel", |function| (api.cuKernelGetFunction)(function, kernel)).map(drop)
            }
        };
        thread::scope(|scope| {
            // A shader whose thread cannot start is compiled when it is launched.
            let start = |shader| thread::Builder::new().spawn_scoped(scope, move || compile(shader)).ok();
            let helpers: Vec<_> =
                others.iter().filter(|shader| shader.cuda.get().is_none()).map(Arc::as_ref).filter_map(start).collect();
            compile(first)?;
            helpers.into_iter().try_for_each(|helper| helper.join().expect("compiling does not panic"))
        })
    }

    /// Puts `launches` on `stream`, in the context of that stream or, for the null stream, in the current one.
    ///
    /// # Safety
    /// `stream` must be null or a stream. The memories must be valid for the launches' bindings until those have run.
    ///
    /// # Errors
    /// If the driver refuses a kernel or a launch.
    pub unsafe fn launch(
        &'static self,
        launches: &[Launch],
        memories: &[u64],
        stream: *mut c_void,
    ) -> Result<(), Failure> {
        let (api, stream) = (&self.api, stream.cast());
        // SAFETY: the caller vouches for the stream.
        let is_captured = unsafe { capture::is_capturing(api, stream) }?;
        // Unloading may wait for the GPU, as loading does. So only a call that has to load a new kernel anyway unloads
        // old ones.
        let is_new = |launch: &Launch| launch.shader.cuda.get().is_none_or(|library| !library.was_launched());
        if !is_captured && launches.iter().any(is_new) {
            self.retired.unload_finished(api);
        }
        for (number, launch) in launches.iter().enumerate() {
            let library = Library::of(&launch.shader, self)?;
            let addresses = launch.buffers.iter().map(|binding| memories[binding.memory] + binding.offset as u64);
            let mut values: SmallVec<[u64; 32]> = addresses.chain(launch.parameters.iter().copied()).collect();
            // A table is the last argument. The driver reads all of it through the pointer to its first value.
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
                hStream: stream,
                attrs: &mut overlap,
                numAttrs: u32::from(number > 0 && self.architecture >= Architecture::Sm90),
            };
            // SAFETY: the caller's promise. Each argument points at little-endian bits of at least its width, and the
            // driver takes a kernel in place of a function.
            let status = unsafe {
                (api.cuLaunchKernelEx)(&config, library.kernel.0.cast(), arguments.as_mut_ptr(), ptr::null_mut())
            };
            api.check("launch a kernel", status)?;
            // SAFETY: the caller vouches for the stream.
            unsafe { library.note_launch(stream, is_captured) };
        }
        Ok(())
    }
}

fn attribute(api: &Api, device: CUdevice, which: CUdevice_attribute) -> Result<i32, Failure> {
    // SAFETY: the call writes the value.
    unsafe { api.fetch("describe a device", |value| (api.cuDeviceGetAttribute)(value, which, device)) }
}

/// Ten times the compute capability of a device.
fn capability(api: &Api, device: CUdevice) -> Result<i32, Failure> {
    Ok(10 * attribute(api, device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(api, device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}
