//! Files that only their owner may read.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::ensure;

/// Writes a new file and renames it, so that a failure leaves the old file whole, and its mode is not inherited.
pub fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    ensure!(fs::metadata(path).ok().is_none_or(|there| there.is_file()), "it is no regular file");
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&partial)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&partial, path));
    Ok(written.inspect_err(|_| _ = fs::remove_file(&partial))?)
}
