//! Reading Matrix Market files. The crates for that refuse some valid files, and give errors without a line.

mod entries;
mod header;
mod lines;

use std::path::Path;

use anyhow::{Context, Result, bail};

use self::header::{Field, Header};
use self::lines::Lines;
use crate::csr::Csr;

pub fn read(path: &Path) -> Result<Csr> {
    let contents = super::map_or_read(path, check_start)?;
    let text = (*contents).as_ref();
    check_start(text)?;
    let mut lines = Lines::new(text);
    let header = Header::read(&mut lines).with_context(|| format!("line {}", lines.number))?;
    let entries = entries::read(&header, &mut lines).with_context(|| format!("line {}", lines.number))?;
    Csr::from_entries(header.shape, header.field == Field::Complex, entries)
}

fn check_start(start: &[u8]) -> Result<()> {
    match start {
        [] => bail!("the file is empty"),
        [0x1f, 0x8b, ..] => bail!("the file is compressed with gzip: unpack it first"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => bail!("the file is in UTF-16: save it as UTF-8 or ASCII"),
        _ => match start.strip_prefix(lines::BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start() {
            [] | [b'%', ..] => Ok(()),
            _ => bail!("line 1: this is not a Matrix Market file, which starts with `%%MatrixMarket`"),
        },
    }
}
