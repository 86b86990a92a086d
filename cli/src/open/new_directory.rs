//! A command that fails leaves no half-made database behind.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use latchwork::Inspector;
use latchwork_facade::disk::{Directory, Disk};

use super::is_database;

/// A place for a new database. Dropping it removes whatever has been made there.
pub(crate) struct NewDirectory {
    path: PathBuf,
    /// How many of the path's last parts were missing.
    missing: usize,
}

impl NewDirectory {
    /// A place for a backup or a salvage, which replaces one that was killed there.
    pub(crate) fn for_copy(path: &Path) -> Result<Self> {
        if Inspector::open(path).and_then(|it| it.is_unfinished_copy()).unwrap_or(false) {
            return Ok(Self { path: path.into(), missing: 0 });
        }
        Self::at(path)
    }

    pub(crate) fn at(path: &Path) -> Result<Self> {
        let shown = path.display();
        if is_database(path) && !path.join("control").exists() {
            bail!(
                "{shown} holds an unfinished backup or a damaged database: remove it, or name another"
            );
        }
        if is_database(path) {
            bail!("there is already a database at {shown}");
        }
        if path.is_file() {
            bail!("{shown} is a file, and a database is a directory");
        }
        // The listing leaves out the name `lock`, but ours is always empty.
        let has_other_lock = path.join("lock").metadata().is_ok_and(|it| it.len() > 0);
        let names = Directory::at(path).list().unwrap_or_default();
        if has_other_lock || !names.iter().all(|it| is_left_by_mkfs(it)) {
            bail!("{shown} holds other files and no database: name a new or an empty directory");
        }
        let path = std::path::absolute(path).with_context(|| format!("cannot create {shown:?}"))?;
        Ok(Self { missing: path.ancestors().take_while(|it| !it.exists()).count(), path })
    }

    pub(crate) fn keep(self) {
        std::mem::forget(self);
    }
}

fn is_left_by_mkfs(name: &str) -> bool {
    name == "lost+found"
}

impl Drop for NewDirectory {
    fn drop(&mut self) {
        // Another process may have made a database here at the same moment.
        let has_tables = Inspector::open(&self.path).and_then(|it| it.owners());
        if has_tables.is_ok_and(|owners| !owners.is_empty()) {
            return;
        }
        let is_ours = |name: &str| {
            ["control", "durable", "log-", "data-", "snapshot"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        let _ = Directory::of_database(&self.path).discard(is_ours, self.missing);
    }
}
