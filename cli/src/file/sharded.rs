//! Checkpoints that are split over several .safetensors files, with an index that says which file has each tensor.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use super::safetensors::Checkpoint;
use super::tensor_file::{Collection, first_few};
use super::{Tensor, without_byte_order_mark};

/// The index comes first, because it may list model.safetensors as just one of its shards.
const USUAL_NAMES: [&str; 2] = ["model.safetensors.index.json", "model.safetensors"];

/// The file that stands for the checkpoint in a model's folder.
pub fn find_in_folder(folder: &Path) -> Result<PathBuf> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(entry?.file_name().into_string());
    }
    names.retain(|name| name.to_lowercase().contains(".safetensors"));
    names.sort();
    match USUAL_NAMES.iter().find_map(|usual| names.iter().find(|name| name.eq_ignore_ascii_case(usual))) {
        Some(name) => Ok(folder.join(name)),
        None if names.is_empty() => bail!("the folder has no {}", USUAL_NAMES.join(" or ")),
        None => bail!("the folder has no {}; name one of its files: {}", USUAL_NAMES.join(" or "), first_few(&names)),
    }
}

pub fn is_json_object(start: &[u8]) -> bool {
    without_byte_order_mark(start).trim_ascii_start().starts_with(b"{")
}

pub struct Index {
    folder: PathBuf,
    /// The shard of each tensor, relative to the folder.
    weight_map: HashMap<String, PathBuf>,
    /// A shard is opened when the first of its tensors is asked for.
    open_shards: RefCell<HashMap<PathBuf, Checkpoint>>,
}

impl Index {
    pub fn new(path: &Path, contents: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Fields {
            weight_map: HashMap<String, PathBuf>,
        }
        let Fields { weight_map } = serde_json::from_slice(without_byte_order_mark(contents)).map_err(|error| {
            if error.is_data() {
                anyhow!("this JSON is not a checkpoint's index, which has a `weight_map` from tensors to file names")
            } else {
                anyhow!("the index is truncated or is not valid JSON: {error}")
            }
        })?;
        // Only the names are checked. The files may be links to anywhere, as they are in Hugging Face's cache.
        for (name, shard) in &weight_map {
            ensure!(
                shard.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
                "the index puts `{name}` in {}, which is outside its folder",
                shard.display()
            );
        }
        Ok(Self { folder: path.with_file_name(""), weight_map, open_shards: RefCell::default() })
    }

    fn tensor_in(&self, shard: &Path, name: &str) -> Result<Tensor> {
        match self.open_shards.borrow_mut().entry(shard.into()) {
            Entry::Occupied(open) => open.get().tensor(name),
            Entry::Vacant(closed) => closed.insert(Checkpoint::open(&self.folder.join(shard))?).tensor(name),
        }
    }
}

impl Collection for Index {
    fn names(&self) -> Vec<String> {
        self.weight_map.keys().cloned().collect()
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        let shard = self.weight_map.get(name).with_context(|| format!("the index has no tensor `{name}`"))?;
        self.tensor_in(shard, name).with_context(|| format!("the index puts `{name}` in {}", shard.display()))
    }

    fn shard_paths(&self) -> Vec<PathBuf> {
        let shards: BTreeSet<_> = self.weight_map.values().collect();
        shards.into_iter().map(|shard| self.folder.join(shard)).collect()
    }
}
