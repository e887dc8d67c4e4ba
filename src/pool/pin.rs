//! Keeps this code mapped. The default pool's threads never end, so a host that unloads foldsmith's shared library, or a
//! plug-in that has foldsmith linked into it, must not take their code away.
//!
//! In a program's own executable these calls have nothing to do, and their failure means nothing.

#[cfg(unix)]
pub(super) fn this_library() {
    // SAFETY: zeros are a valid `Dl_info`, and its name is read only once `dladdr` has written it. Nothing is loaded.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(this_library as *const _, &mut library) != 0 {
            libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

#[cfg(windows)]
pub(super) fn this_library() {
    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
    };

    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the second argument is any address in the library, and is not read.
    unsafe { GetModuleHandleExW(flags, this_library as *const _, &mut std::ptr::null_mut()) };
}

#[cfg(not(any(unix, windows)))]
pub(super) fn this_library() {}
