//! The bytes of a file or a pipe.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use memmap2::Mmap;

use crate::memory;

/// Enough to tell every kind of file from the others, and to reach the signature of a tar archive.
pub const START_BYTES: usize = 512;
/// How much of a pipe is read before asking again whether memory has room.
const PIPE_CHUNK_BYTES: usize = 32 << 20;

/// Maps a file, or reads a pipe whose first bytes pass `check_start`.
pub fn map_or_read(path: &Path, check_start: fn(&[u8]) -> Result<()>) -> Result<Bytes> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        // SAFETY: the map is only read. As with any mapping, other programs must leave the file alone meanwhile.
        let contents = Bytes::from_owner(unsafe { Mmap::map(&file)? });
        ensure!(!contents.is_empty(), "the file is empty");
        return Ok(contents);
    }
    // Looking first keeps an endless stream of something else from filling memory.
    let mut contents = Vec::new();
    file.by_ref().take(START_BYTES as u64).read_to_end(&mut contents)?;
    ensure!(!contents.is_empty(), "the file is empty");
    check_start(&contents)?;
    while file.by_ref().take(PIPE_CHUNK_BYTES as u64).read_to_end(&mut contents)? == PIPE_CHUNK_BYTES {
        memory::ensure_room(PIPE_CHUNK_BYTES).context("reading more of the pipe")?;
    }
    Ok(contents.into())
}
