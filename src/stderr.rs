//! Lines for standard error.

use std::fmt;
use std::io::{self, Write};

/// Prints a line with a single write, so that lines from different threads do not mix. Errors are ignored: the host may
/// have closed the stream.
pub(crate) fn print(line: fmt::Arguments<'_>) {
    let _ = standard_error().and_then(|mut stream| stream.write_all(format!("foldsmith: {line}\n").as_bytes()));
}

/// Writing through `io::stderr` takes a lock, which a forked child could inherit while another thread holds it.
#[cfg(unix)]
fn standard_error() -> io::Result<impl Write> {
    std::os::fd::AsFd::as_fd(&io::stderr()).try_clone_to_owned().map(std::fs::File::from)
}

#[cfg(not(unix))]
fn standard_error() -> io::Result<impl Write> {
    Ok(io::stderr())
}
