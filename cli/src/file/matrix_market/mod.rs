//! Reading Matrix Market files. The crates for that refuse some valid files, and give errors without a line.

mod entries;
mod header;
mod lines;

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail};
use flate2::bufread::MultiGzDecoder;

use self::header::{Field, Header};
use self::lines::{DAMAGED_GZIP, Lines};
use super::contents::START_BYTES;
use super::without_byte_order_mark;
use crate::csr::Csr;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// Deflate needs at least two bits for a repeat of 258 bytes.
const MOST_GZIP_EXPANSION: usize = 1032;

pub fn read(contents: &[u8]) -> Result<Csr> {
    if !contents.starts_with(GZIP_MAGIC) {
        check_text_start(contents)?;
        return read_text(&mut without_byte_order_mark(contents), contents.len());
    }
    // The text is parsed as it is unpacked, so only the entries take memory.
    let mut text = BufReader::new(MultiGzDecoder::new(contents));
    let mut start = Vec::new();
    text.by_ref().take(START_BYTES as u64).read_to_end(&mut start).context(DAMAGED_GZIP)?;
    check_text_start(&start)?;
    read_text(&mut without_byte_order_mark(&start).chain(text), contents.len().saturating_mul(MOST_GZIP_EXPANSION))
}

fn read_text(text: &mut dyn BufRead, most_bytes: usize) -> Result<Csr> {
    let mut lines = Lines::new(text);
    let header = Header::read(&mut lines).with_context(|| format!("line {}", lines.number))?;
    let entries = entries::read(&header, &mut lines, most_bytes).with_context(|| format!("line {}", lines.number))?;
    Csr::from_entries(header.shape, header.field == Field::Complex, entries)
}

pub fn check_start(start: &[u8]) -> Result<()> {
    if start.starts_with(GZIP_MAGIC) { Ok(()) } else { check_text_start(start) }
}

fn check_text_start(start: &[u8]) -> Result<()> {
    match without_byte_order_mark(start).trim_ascii_start() {
        _ if start.is_empty() => bail!("the file is empty"),
        [] | [b'%', ..] => Ok(()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => bail!("the file is in UTF-16: save it as UTF-8 or ASCII"),
        // The SuiteSparse collection offers its matrices in this form.
        _ if start.get(257..262) == Some(b"ustar") => bail!("this is a tar archive: unpack it, and name its .mtx file"),
        _ => bail!("line 1: this is not a Matrix Market file, which starts with `%%MatrixMarket`"),
    }
}
