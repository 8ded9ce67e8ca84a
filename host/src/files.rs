//! Files that only their owner may touch, written whole or not at all.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Makes a directory and its parents, closed to other users.
pub(crate) fn make_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.map_err(Error::at(path))
}

/// The directory that holds `path`, made if it is missing.
pub(crate) fn make_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let parent = parent.unwrap_or(Path::new("."));
    make_dir(parent).map(|()| parent)
}

/// Opens a private file for reading and writing, empty if it is new.
pub(crate) fn open_private(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options.open(path).map_err(Error::at(path))
}

/// Takes a lock that lasts until the returned file is dropped or the process dies.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = open_private(path)?;
    file.lock().map_err(Error::at(path))?;
    Ok(file)
}

/// Durably replaces `path`. A crash leaves the old content or the new.
pub(crate) fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write(path, content.as_ref(), true).map(drop)
}

/// Durably creates `path`, or returns false if it exists.
pub(crate) fn create(path: &Path, content: impl AsRef<[u8]>) -> Result<bool> {
    write(path, content.as_ref(), false)
}

fn write(path: &Path, content: &[u8], overwrite: bool) -> Result<bool> {
    let parent = make_parent(path)?;
    let attempt = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        if overwrite { file.persist(path) } else { file.persist_noclobber(path) }?;
        File::open(parent)?.sync_all()
    };
    match attempt() {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(Error::at(path)(error)),
    }
}

/// Reads a file that the user named, refusing one over `limit` bytes.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::unreadable(path))?;
    let size = file.metadata().map_err(Error::unreadable(path))?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve_exact(usize::try_from(size).unwrap_or(0));
        let read = file.take(limit + 1).read_to_end(&mut bytes);
        read.map_err(Error::unreadable(path))?;
    }
    if size.max(bytes.len() as u64) > limit {
        let path = path.display();
        return Err(Error::Config(format!("{path} is oversized: the limit is {limit} bytes")));
    }
    Ok(bytes)
}

/// Like [`read`], for UTF-8 text with or without a byte order mark.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut text = String::from_utf8(read(path, limit)?)
        .map_err(|_| Error::Config(format!("{} is not UTF-8 text; save it as UTF-8", path.display())))?;
    text.drain(..text.len() - crate::json::without_bom(&text).len());
    Ok(text)
}

/// Reads a secret, refusing a file that other users can open.
pub(crate) fn read_secret(path: &Path) -> Result<secrecy::SecretString> {
    if fs::metadata(path).map_err(Error::unreadable(path))?.mode() & 0o077 != 0 {
        let path = path.display();
        let message = format!("other users can read {path}; run `chmod 600 {path}`");
        return Err(Error::refused("key_exposed", message));
    }
    Ok(read_text(path, 4096)?.trim().into())
}

/// Whether this user owns the file and no other user can write it.
pub(crate) fn only_we_write(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// The absolute path with every symlink followed, as far as it exists.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path).map_err(Error::unreadable(path))?;
    let resolved = absolute.ancestors().find_map(|ancestor| {
        let mut real = ancestor.canonicalize().ok()?;
        real.extend(absolute.strip_prefix(ancestor).ok()?);
        Some(real)
    });
    Ok(resolved.unwrap_or(absolute))
}

/// `path` with `suffix` added to its name.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Changes whenever the file is written or replaced. None while it is missing.
pub(crate) fn stamp(path: &Path) -> Option<[i64; 4]> {
    let file = fs::metadata(path).ok()?;
    Some([file.ino().cast_signed(), file.len().cast_signed(), file.ctime(), file.ctime_nsec()])
}
