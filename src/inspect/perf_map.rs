//! The file from which Linux's `perf` takes the names of generated code: a line of start, size and name for each.

use std::fs::OpenOptions;
use std::io::Write;
use std::process;
use std::sync::atomic::AtomicBool;

use super::{is_first, warn};

static HAS_WARNED: AtomicBool = AtomicBool::new(false);

pub(crate) fn add<'a>(kernels: impl Iterator<Item = (&'a [u8], String)>) {
    let lines: String =
        kernels.map(|(code, name)| format!("{:x} {:x} {name}\n", code.as_ptr().addr(), code.len())).collect();
    // `perf` looks nowhere else. Other compilers in this process append to the same file.
    let path = format!("/tmp/perf-{}.map", process::id());
    let mut options = OpenOptions::new();
    // Anyone may leave a link there.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW);
    if let Err(cause) =
        options.create(true).append(true).open(&path).and_then(|mut map| map.write_all(lines.as_bytes()))
        && is_first(&HAS_WARNED)
    {
        warn(format_args!("FOLDSMITH_PERF_MAP: cannot write {path}: {cause}"));
    }
}
