//! Writing a file completely or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::Result;

/// Writes beside `path`, then renames. Whatever fails, what was at `path` is as it was.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // Opening also finds a folder or a write-protected file, which a rename would not respect.
    let (destination, permissions) = match File::options().write(true).open(path) {
        Ok(stream) if !stream.metadata()?.is_file() => return buffered(&stream, write),
        Ok(existing) => (fs::canonicalize(path)?, Some(existing.metadata()?.permissions())),
        Err(error) if error.kind() == ErrorKind::NotFound => (std::path::absolute(path)?, None),
        Err(error) => return Err(error.into()),
    };
    let folder = destination.parent().unwrap_or(&destination);
    // `File::create_new` gives the permissions of an ordinary file; a temporary one would be private.
    let draft = tempfile::Builder::new().prefix(".foldsmith").make_in(folder, |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        draft.as_file().set_permissions(permissions)?;
    }
    buffered(draft.as_file(), write)?;
    draft.as_file().sync_all()?;
    draft.persist(&destination).map_err(|failure| failure.error)?;
    Ok(())
}

fn buffered(file: &File, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(file);
    write(&mut out)?;
    Ok(out.flush()?)
}

#[test]
fn a_failure_halfway_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npy");
    fs::write(&path, "old").unwrap();
    let fail_halfway = |out: &mut dyn Write| {
        out.write_all(&[0; 100_000])?;
        anyhow::bail!("disk full")
    };
    assert_eq!(replace(&path, fail_halfway).unwrap_err().to_string(), "disk full");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
