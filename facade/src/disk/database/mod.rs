//! Chooses the owner and the permissions of a database's new files, on Unix.
//!
//! Several users, root among them, may write to one database. A file that one of them creates must
//! stay usable by the others, and must not be open to anybody else. The rules are:
//!
//! 1. A new file takes the mode and the group of the control file, whatever the umask. It gives no
//!    rights to a class of users (group or other) that may not enter the directory.
//! 2. It takes the directory's owner, if the process may change a file's owner. If root owns the
//!    directory, it takes the control file's owner.
//! 3. A database's first files are made before its control file, so they follow the directory.
//! 4. A backup's files follow the source's control file, and its new directories follow the
//!    source's directory.
//! 5. A new file or directory starts private, and is opened up only once it is in the right group.

mod access;
mod open_directory;

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use super::Mode;
use access::{FileAccess, ROOT};
use open_directory::OpenDirectory;

const CONTROL_FILE: &str = "control";

/// Where a directory's new files get their owner and their permissions from.
#[derive(Debug)]
pub(super) struct Inheritance {
    /// For a backup, its directory and the access that its files get. It is `None` for a database,
    /// which follows its own control file.
    backup: Option<(OpenDirectory, FileAccess)>,
}

impl Inheritance {
    pub(super) const OWN: Self = Self { backup: None };

    /// Prepares `target` to hold a backup of `source`, and creates any missing directories on its
    /// path.
    pub(super) fn for_backup(source: &Path, target: &Path) -> io::Result<Self> {
        let model = model_file(source)?;
        let source = OpenDirectory::at(source)?;
        let mut for_files = access_for_files(&source, &source.open(&model, Mode::Read)?)?;
        let mut for_directories = FileAccess::of(&source.file)?;
        // The source may be read-only, but its owner must be able to write to the backup to restore
        // it.
        for_directories.mode |= 0o700;

        let made = make_private_levels(target)?;
        let directory = OpenDirectory::at(target)?;
        if made.is_empty() && is_unused(target)? {
            // The directory existed already. Keep the owner that its creator chose, and do not make
            // it more open than it was.
            let owner = directory.metadata.uid();
            let mode = for_directories.mode & (directory.metadata.mode() | 0o7000);
            FileAccess { owner, mode, ..for_directories.clone() }.give_to(&directory.file)?;
        }
        for level in made.iter().rev() {
            for_directories.give_to(&level.file)?;
        }
        let owner = directory.file.metadata()?.uid();
        if owner != for_directories.owner {
            for_files.owner = owner;
        }
        Ok(Self { backup: Some((directory, for_files)) })
    }

    pub(super) fn open(&self, path: &Path, name: &str, mode: Mode) -> io::Result<File> {
        let directory = match &self.backup {
            Some((directory, _)) => directory,
            None => &OpenDirectory::at(path)?,
        };
        match directory.open(name, mode) {
            Err(error) if error.kind() == ErrorKind::NotFound && mode == Mode::Create => {}
            opened => return opened,
        }
        match self.create(directory, name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => directory.open(name, mode),
            created => created,
        }
    }

    fn create(&self, directory: &OpenDirectory, name: &str) -> io::Result<File> {
        let access = match &self.backup {
            Some((_, access)) => access.clone(),
            None => {
                // In somebody else's directory, open the control file for writing. A user who may
                // not write to the database then fails here, and leaves no file that its owner
                // cannot use.
                let mode = if directory.is_ours() { Mode::Read } else { Mode::Write };
                match directory.open(CONTROL_FILE, mode) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        return create_first(directory, name);
                    }
                    control => access_for_files(directory, &control?)?,
                }
            }
        };
        let file = directory.create_new(name, 0o600)?;
        keep_if_given(directory, name, file, &access)
    }
}

/// Returns the name of the file that a copy of a database takes after: its control file, or if that
/// is lost, a file of its data or its log.
fn model_file(database: &Path) -> io::Result<String> {
    let mut names =
        database.read_dir()?.flatten().filter_map(|it| it.file_name().into_string().ok());
    let is_lost = !database.join(CONTROL_FILE).exists();
    let other =
        names.find(|name| is_lost && ["data-", "log-"].iter().any(|it| name.starts_with(it)));
    Ok(other.unwrap_or_else(|| CONTROL_FILE.into()))
}

/// Returns the access for a new file in a database that has a control file (rules 1 and 2).
fn access_for_files(directory: &OpenDirectory, control: &File) -> io::Result<FileAccess> {
    let mut access = FileAccess::of(control)?;
    if directory.metadata.uid() != ROOT {
        if access.owner == ROOT {
            // Root has given the directory to a user but not the files in it, so the control file's
            // group is still root's. Use the directory's group.
            access.group = directory.metadata.gid();
        }
        access.owner = directory.metadata.uid();
    }
    // Turn the execute bits of group and other into read and write bits, so that a class keeps its
    // rights only if it may enter the directory.
    let admitted = (directory.metadata.mode() & 0o011) * 0o6;
    access.mode = access.mode & admitted | 0o600;
    Ok(access)
}

/// Creates a file in a database that has no control file yet (rule 3).
///
/// If the directory gives its group more than it gives to others, it was shared on purpose, and the
/// group gets the same rights in the file. Rights that the directory gives to everybody, as `/tmp`
/// does, are still limited by the umask.
fn create_first(directory: &OpenDirectory, name: &str) -> io::Result<File> {
    let mode = directory.metadata.mode();
    let for_everybody = (mode & (mode >> 3) & 0o006) * 0o011;
    let file = directory.create_new(name, 0o600 | for_everybody)?;
    let mut access = FileAccess::of(&file)?;
    access.owner = directory.metadata.uid();
    access.mode |= 0o600;
    let is_shared = mode & 0o060 & !for_everybody != 0;
    if is_shared {
        access.mode |= mode & 0o060;
    }
    if is_shared || !directory.is_ours() {
        access.group = directory.metadata.gid();
    }
    keep_if_given(directory, name, file, &access)
}

/// Applies `access` to a new file, and removes the file if that fails. Otherwise the next attempt
/// would find the file and use it with the wrong owner or permissions.
fn keep_if_given(
    directory: &OpenDirectory,
    name: &str,
    file: File,
    access: &FileAccess,
) -> io::Result<File> {
    access.give_to(&file).map(|()| file).inspect_err(|_| drop(directory.remove(name)))
}

/// Creates each missing directory on `path`, open only to its owner. Returns those that it created,
/// outermost first.
fn make_private_levels(path: &Path) -> io::Result<Vec<OpenDirectory>> {
    let missing = Vec::from_iter(path.ancestors().take_while(|level| !level.exists()));
    let mut made = Vec::new();
    for level in missing.into_iter().rev() {
        match DirBuilder::new().mode(0o700).create(level) {
            Ok(()) => made.push(OpenDirectory::just_made(level)?),
            Err(_) if level.is_dir() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(made)
}

/// Whether the directory is empty, apart from `lost+found` and the lock file. If it holds anything
/// else, its permissions are not ours to change.
fn is_unused(path: &Path) -> io::Result<bool> {
    for entry in path.read_dir()? {
        let name = entry?.file_name();
        if name != "lost+found" && name != super::lock::LOCK_FILE {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Syncs the whole file system, for use when a parent directory cannot be opened to sync it. That
/// can take long, so it is done only if `path` holds no database yet.
pub(super) fn sync_file_system_if_new(path: &Path) -> io::Result<()> {
    if !path.join(CONTROL_FILE).exists() {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(File::open(path)?)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
    }
    Ok(())
}
