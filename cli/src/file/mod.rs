//! Tensor and matrix files. Their kind is told from their first bytes, whatever their name.

mod checkpoint;
pub mod matrix_market;
pub mod npy;
pub mod replace;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use foldsmith::DType;
use memmap2::Mmap;

pub type Contents = Box<dyn AsRef<[u8]>>;

pub struct Tensor<'a> {
    /// The one array of a .npy file has none.
    pub name: Option<String>,
    /// Or the file's name for a type that foldsmith lacks.
    pub dtype: Result<DType, String>,
    pub shape: Vec<usize>,
    pub column_major: bool,
    pub big_endian: bool,
    pub data: &'a [u8],
}

/// Opens a file of tensors.
pub fn open(path: &Path) -> Result<Contents> {
    map_or_read(path, |start| Format::of(start).map(drop))
}

/// Maps a file, or reads a pipe whose first bytes pass `check_start`.
fn map_or_read(path: &Path, check_start: fn(&[u8]) -> Result<()>) -> Result<Contents> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        // SAFETY: the map is only read. As with any mapping, other programs must leave the file alone meanwhile.
        return Ok(Box::new(unsafe { Mmap::map(&file)? }));
    }
    // Looking first keeps an endless stream of something else from filling memory.
    let mut contents = Vec::new();
    file.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut contents)?;
    check_start(&contents)?;
    file.read_to_end(&mut contents)?;
    Ok(Box::new(contents))
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b))
}

pub fn tensors(contents: &[u8]) -> Result<Vec<Tensor<'_>>> {
    match Format::of(contents)? {
        Format::Npy => Ok(vec![npy::read(contents)?]),
        Format::Safetensors => checkpoint::read(contents),
    }
}

const SIGNATURE_BYTES: u64 = 9;

enum Format {
    Npy,
    Safetensors,
}

impl Format {
    fn of(contents: &[u8]) -> Result<Self> {
        match contents {
            [] => bail!("the file is empty"),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Ok(Self::Npy),
            // A 64-bit length, far below 2^32, then JSON.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Ok(Self::Safetensors),
            [b'P', b'K', 3, 4, ..] => bail!("this is a zip archive (.npz or .pt), not a .npy or .safetensors file"),
            _ => bail!("this is not a .npy or .safetensors file"),
        }
    }
}
