//! Loaded kernels, and when they may be unloaded.
//!
//! A kernel is dropped wherever a cache evicts it or its user lets go of it, which may be within a graph capture or ahead
//! of its queued launches. So a drop only *retires* it. The first launch of another kernel, on a stream that is not being
//! captured, unloads the retired kernels whose launches have all finished.
//!
//! To tell when launches have finished, an event is recorded after each. That costs time, so it starts only once a
//! launched kernel has been dropped. Kernels that ran before then stay loaded for good, but there are no more of those
//! than the process held at that moment.

use std::ffi::{CString, c_uint};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, process, ptr};

use cudarc::driver::sys::{CUevent, CUevent_flags, CUfunction_attribute, CUkernel, CUlibrary, CUstream};

use super::api::{Api, SUCCESS, Shared};
use super::capture::OutsideCaptures;
use super::{Driver, PORTABLE_CLUSTER};
use crate::{Failure, Shader, ptx};

/// If this many kernels wait to be unloaded, compiling a new one does not load it; its first launch does. So a host
/// that compiles without launching cannot pile up loaded kernels.
const MOST_RETIRED: usize = 64;

/// A kernel, which the driver loads into each context that launches it.
pub(crate) struct Library {
    driver: &'static Driver,
    library: Shared<CUlibrary>,
    pub(super) kernel: Shared<CUkernel>,
    pub(super) threads: u32,
    was_launched: AtomicBool,
    /// Whether the kernel can never be unloaded, because a graph may replay it at any time or one of its launches has
    /// no event.
    is_permanent: AtomicBool,
    last_launches: Mutex<Vec<LastLaunch>>,
}

/// The event after a kernel's last launch on one stream. Unlike handles, the driver's ids are never reused.
struct LastLaunch {
    context_id: u64,
    stream_id: u64,
    event: Shared<CUevent>,
}

/// The kernels that have been dropped and are still loaded. No driver call is made under its lock.
#[derive(Default)]
pub(super) struct Retired {
    libraries: Mutex<Vec<(Shared<CUlibrary>, Vec<LastLaunch>)>>,
    follows_launches: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    /// The shader's library, loaded on first use. No lock is held while the driver compiles, so two threads may load
    /// the same kernel.
    pub(super) fn of<'a>(shader: &'a Shader, driver: &'static Driver) -> Result<&'a Self, Failure> {
        shader.cuda.get_or_try_init(|| Self::load(shader, driver).map(Box::new))
    }

    fn load(shader: &Shader, driver: &'static Driver) -> Result<Self, Failure> {
        let (api, kernel) = (&driver.api, shader.build(ptx::SUBGROUPS));
        let [text, entry] = [&ptx::print(&kernel, driver.architecture), ptx::ENTRY]
            .map(|text| CString::new(text).expect("PTX has no NUL"));
        let (no_options, no_values) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: both texts end in NUL, and the driver copies them. Each call writes its handle.
        unsafe {
            let library = api.fetch("load a kernel", |library| {
                (api.cuLibraryLoadData)(library, text.as_ptr(), no_options, no_values, 0, no_options, no_values, 0)
            })?;
            let mut loaded = Self {
                driver,
                library: Shared(library),
                kernel: Shared(ptr::null_mut()),
                threads: kernel.threads as u32,
                was_launched: false.into(),
                is_permanent: false.into(),
                last_launches: Mutex::default(),
            };
            loaded.kernel.0 =
                api.fetch("find a kernel", |kernel| (api.cuLibraryGetKernel)(kernel, library, entry.as_ptr()))?;
            for (device, _) in driver.devices.iter().filter(|_| kernel.cluster > PORTABLE_CLUSTER) {
                let allowed = CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
                api.check("allow a large cluster", (api.cuKernelSetAttribute)(allowed, 1, loaded.kernel.0, *device))?;
            }
            Ok(loaded)
        }
    }

    pub(super) fn was_launched(&self) -> bool {
        self.was_launched.load(Relaxed)
    }

    /// Notes that the kernel has just been put on `stream`.
    ///
    /// # Safety
    /// `stream` must be null or a stream.
    #[inline]
    pub(super) unsafe fn note_launch(&self, stream: CUstream, is_captured: bool) {
        if !self.is_permanent.load(Relaxed) {
            self.was_launched.store(true, Relaxed);
            let may_follow = !is_captured && self.driver.retired.follows_launches.load(Relaxed);
            // SAFETY: passed on.
            if !may_follow || unsafe { self.follow_with_event(stream) }.is_err() {
                self.is_permanent.store(true, Relaxed);
            }
        }
    }

    /// # Safety
    /// `stream` must be null or a stream.
    unsafe fn follow_with_event(&self, stream: CUstream) -> Result<(), Failure> {
        const WHAT: &str = "record an event";
        let api = &self.driver.api;
        // SAFETY: the caller vouches for the stream, and the call writes its id.
        let stream_id = unsafe { api.fetch(WHAT, |id| (api.cuStreamGetId)(stream, id)) }?;
        let context_id = current_context_id(api)?;
        let mut launches = lock(&self.last_launches);
        let is_here = |launch: &&LastLaunch| (launch.context_id, launch.stream_id) == (context_id, stream_id);
        let event = if let Some(launch) = launches.iter().find(is_here) {
            launch.event.0
        } else {
            // A host may make a new stream for every call.
            let _outside = OutsideCaptures::enter(api)?;
            forget_finished(api, &mut launches, context_id);
            let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as c_uint;
            // SAFETY: the call writes the event.
            let event = unsafe { api.fetch(WHAT, |event| (api.cuEventCreate)(event, flags)) }?;
            launches.push(LastLaunch { context_id, stream_id, event: Shared(event) });
            event
        };
        // SAFETY: the event is of the current context, and the lock keeps it from being destroyed.
        api.check(WHAT, unsafe { (api.cuEventRecord)(event, stream) })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let retired = &self.driver.retired;
        if *self.was_launched.get_mut() {
            retired.follows_launches.store(true, Relaxed);
        }
        // A forked child has no use of its parent's driver, and may have inherited the lock.
        if !*self.is_permanent.get_mut() && self.driver.process == process::id() {
            let last_launches = mem::take(&mut *lock(&self.last_launches));
            lock(&retired.libraries).push((self.library, last_launches));
        }
    }
}

impl Retired {
    pub fn is_full(&self) -> bool {
        self.libraries.try_lock().is_ok_and(|libraries| libraries.len() >= MOST_RETIRED)
    }

    /// Unloads those whose launches have finished. The caller must just have seen that its stream is not being captured.
    pub fn unload_finished(&self, api: &Api) {
        if lock(&self.libraries).is_empty() {
            return;
        }
        let (Ok(context_id), Ok(_outside)) = (current_context_id(api), OutsideCaptures::enter(api)) else { return };
        let mut libraries = mem::take(&mut *lock(&self.libraries));
        libraries.retain_mut(|(library, last_launches)| {
            forget_finished(api, last_launches, context_id);
            if last_launches.is_empty() {
                // SAFETY: nothing else has the handle, and neither a stream nor a graph will run the kernel.
                unsafe { (api.cuLibraryUnload)(library.0) };
            }
            !last_launches.is_empty()
        });
        lock(&self.libraries).append(&mut libraries);
    }
}

fn current_context_id(api: &Api) -> Result<u64, Failure> {
    // SAFETY: null stands for the current context, and the call writes its id.
    unsafe { api.fetch("name its context", |id| (api.cuCtxGetId)(ptr::null_mut(), id)) }
}

/// Looks only at the events of the current context: the host may have destroyed any other, and its events with it.
fn forget_finished(api: &Api, launches: &mut Vec<LastLaunch>, context_id: u64) {
    // SAFETY: an event lives as long as its context, and nothing else has its handle.
    let has_finished = |launch: &mut LastLaunch| unsafe {
        launch.context_id == context_id && (api.cuEventQuery)(launch.event.0) == SUCCESS
    };
    for launch in launches.extract_if(.., has_finished) {
        // SAFETY: as above.
        unsafe { (api.cuEventDestroy_v2)(launch.event.0) };
    }
}
