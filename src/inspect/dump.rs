//! The files of `FOLDSMITH_DUMP`.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::{fs, process};

use super::{is_first, warn};

static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// Writes one file of a dump. A failure gives a single warning, and never fails the call.
pub(crate) fn dump(folder: &Path, name: &str, extension: &str, contents: &[u8]) {
    let path = folder.join(format!("{}_{name}.{extension}", process::id()));
    if let Err(cause) = fs::create_dir_all(folder).and_then(|()| fs::write(&path, contents))
        && is_first(&HAS_WARNED)
    {
        warn(format_args!("FOLDSMITH_DUMP: cannot write {path:?}: {cause}"));
    }
}
