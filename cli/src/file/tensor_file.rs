//! Finding tensors by name, in a file of any kind.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;

use super::{Tensor, contents, is_same, npy, npz, safetensors, sharded};
use crate::print;

/// The most names that a message lists.
const MOST_NAMES: usize = 5;

/// A file whose tensors have names.
pub trait Collection {
    fn names(&self) -> Vec<String>;

    /// Describes the tensor that has one of `names`, and reads none of its elements.
    fn tensor(&self, name: &str) -> Result<Tensor>;

    /// The other files that hold its tensors.
    fn shard_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

pub struct TensorFile {
    path: PathBuf,
    tensors: Tensors,
}

enum Tensors {
    Npy(Bytes),
    Named(Box<dyn Collection>),
}

impl TensorFile {
    /// Opens a .npy, .npz or .safetensors file, the index of a sharded checkpoint, or a checkpoint's folder.
    pub fn open(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { sharded::find_in_folder(path)? } else { path.into() };
        let contents = contents::map_or_read(&path, |start| Format::of(start).map(drop))?;
        let tensors = match Format::of(&contents)? {
            Format::Npy => Tensors::Npy(contents),
            Format::Npz => Tensors::Named(Box::new(npz::Archive::new(contents)?)),
            Format::Safetensors => Tensors::Named(Box::new(safetensors::Checkpoint::new(contents)?)),
            Format::Index => Tensors::Named(Box::new(sharded::Index::new(&path, &contents)?)),
        };
        Ok(Self { path, tensors })
    }

    pub fn has_names(&self) -> bool {
        matches!(self.tensors, Tensors::Named(_))
    }

    /// Every tensor, in the order of their names.
    pub fn all(&self) -> Result<Vec<Tensor>> {
        match &self.tensors {
            Tensors::Npy(contents) => Ok(vec![npy::read(contents.clone())?]),
            Tensors::Named(tensors) => sorted_names(&**tensors).iter().map(|name| tensors.tensor(name)).collect(),
        }
    }

    /// The tensor with the `wanted` name, or else the only one.
    pub fn one(&self, wanted: Option<&str>) -> Result<Tensor> {
        let tensors = match &self.tensors {
            Tensors::Npy(contents) if wanted.is_none() => return npy::read(contents.clone()),
            Tensors::Npy(_) => bail!("a .npy file holds one array without a name: leave out --tensor"),
            Tensors::Named(tensors) => &**tensors,
        };
        let names = sorted_names(tensors);
        ensure!(!names.is_empty(), "the file holds no tensors");
        match (wanted, &names[..]) {
            (Some(wanted), _) => tensors.tensor(find(&names, wanted)?),
            (None, [only]) => tensors.tensor(only),
            (None, _) => bail!("choose one of the {} tensors with --tensor: {}", names.len(), first_few(&names)),
        }
    }

    /// A result may replace the array that it came from, but not a file that has named tensors.
    pub fn ensure_not_replaced_by(&self, output: &Path) -> Result<()> {
        if let Tensors::Named(tensors) = &self.tensors {
            let is_input = tensors.shard_paths().iter().chain([&self.path]).any(|input| is_same(input, output));
            ensure!(!is_input, "a .npy file would replace the checkpoint or archive that is being read");
        }
        Ok(())
    }
}

/// Puts `layers.2` before `layers.10`, and `arr_2` before `arr_10`.
fn sorted_names(tensors: &dyn Collection) -> Vec<String> {
    let part_order = |part: &str| {
        let stem = part.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.is_empty(), stem.to_owned(), part[stem.len()..].parse::<u64>().ok())
    };
    let mut names = tensors.names();
    names.sort_by_cached_key(|name| (name.split('.').map(part_order).collect::<Vec<_>>(), name.clone()));
    names
}

/// Letter case and surrounding spaces do not matter, unless they tell two names apart.
fn find<'a>(names: &'a [String], wanted: &str) -> Result<&'a String> {
    if let Some(name) = names.iter().find(|name| *name == wanted) {
        return Ok(name);
    }
    let loose = wanted.trim().to_lowercase();
    if let [name] = names.iter().filter(|name| name.to_lowercase() == loose).collect::<Vec<_>>()[..] {
        return Ok(name);
    }
    let similar: Vec<_> = names.iter().filter(|name| name.to_lowercase().contains(&loose)).cloned().collect();
    if similar.is_empty() {
        bail!("no tensor is named `{wanted}`; the names are {}", first_few(names));
    }
    bail!("no tensor is named `{wanted}`; similar names: {}", first_few(&similar))
}

pub fn first_few(names: &[String]) -> String {
    print::join(names.iter().take(MOST_NAMES), ", ") + if names.len() > MOST_NAMES { ", ..." } else { "" }
}

enum Format {
    Npy,
    Npz,
    Safetensors,
    Index,
}

impl Format {
    fn of(start: &[u8]) -> Result<Self> {
        Ok(match start {
            _ if start.starts_with(npy::MAGIC) => Self::Npy,
            _ if safetensors::is_safetensors(start) => Self::Safetensors,
            _ if npz::is_zip(start) => Self::Npz,
            _ if sharded::is_json_object(start) => Self::Index,
            _ => bail!("this is not a .npy, .npz or .safetensors file, or the index of a sharded checkpoint"),
        })
    }
}
