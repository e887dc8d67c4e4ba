//! Reading .npz files: zip archives with a .npy file for each array.

use std::collections::HashMap;
use std::io::{self, Cursor, Read};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use zip::{CompressionMethod, ZipArchive};

use super::tensor_file::Collection;
use super::{Tensor, npy};
use crate::memory;

type Zip = ZipArchive<Cursor<Bytes>>;

/// An archive starts with its first member or, if it has none, with its end record.
pub fn is_zip(start: &[u8]) -> bool {
    matches!(start, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

pub struct Archive {
    /// Its clones share the list of members, so each reader takes its own.
    zip: Zip,
    /// The position in the archive of each array.
    members: HashMap<String, usize>,
}

impl Archive {
    pub fn new(contents: Bytes) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(contents))
            .ok()
            .context("the zip archive is truncated or damaged: its list of members cannot be read")?;
        let mut members = HashMap::new();
        for (index, file_name) in zip.file_names().enumerate() {
            if let Some((name, extension)) = file_name?.rsplit_once('.')
                && extension.eq_ignore_ascii_case("npy")
            {
                ensure!(members.insert(name.to_owned(), index).is_none(), "two arrays are named `{name}`");
            }
        }
        ensure!(
            zip.is_empty() || !members.is_empty(),
            "this zip archive holds no .npy files; if PyTorch wrote it, save the tensors as .safetensors"
        );
        Ok(Self { zip, members })
    }

    fn describe(&self, name: &str, index: usize) -> Result<Tensor> {
        let mut zip = self.zip.clone();
        let mut member = zip.by_index(index)?;
        let member_bytes = usize::try_from(member.size())?;
        let header = npy::Header::read(&mut member, member_bytes)?;
        let zip = self.zip.clone();
        Ok(header.into_tensor(Some(name.into()), move || read_member(zip.clone(), index)))
    }
}

impl Collection for Archive {
    fn names(&self) -> Vec<String> {
        self.members.keys().cloned().collect()
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        let &index = self.members.get(name).with_context(|| format!("the archive has no array `{name}`"))?;
        self.describe(name, index).with_context(|| format!("array `{name}`"))
    }
}

/// A stored member stays mapped, and a compressed one is unpacked into memory.
fn read_member(mut zip: Zip, index: usize) -> Result<Bytes> {
    const DAMAGED: &str = "the archive is damaged";
    let archive = zip.clone().into_inner().into_inner();
    let mut member = zip.by_index(index)?;
    let len = usize::try_from(member.size())?;
    let contents = if member.compression() == CompressionMethod::Stored {
        let start = usize::try_from(member.data_start().context(DAMAGED)?)?;
        let stored = archive.get(start..).and_then(|rest| rest.get(..len));
        archive.slice_ref(stored.filter(|_| member.compressed_size() == member.size()).context(DAMAGED)?)
    } else {
        let mut unpacked = memory::zeroed(len).context("unpacking the array")?;
        member.read_exact(&mut unpacked).context(DAMAGED)?;
        Bytes::from_owner(unpacked)
    };
    // The reader compares the checksum when it reaches the member's end.
    io::copy(&mut member, &mut io::sink()).context(DAMAGED)?;
    Ok(contents)
}
