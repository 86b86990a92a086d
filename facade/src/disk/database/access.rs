//! Reads the owner, group and permissions of a file or directory, and gives them to another.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

pub(super) const ROOT: u32 = 0;

/// Who may use a file or a directory.
#[derive(Clone, Debug)]
pub(super) struct FileAccess {
    pub owner: u32,
    pub group: u32,
    pub mode: u32,
    /// Linux's access control list, in its stored form. When a file has one, the group bits of
    /// `mode` are only an upper limit on the list's entries. Copying the mode without the list
    /// would therefore give the group too much.
    pub acl: Option<Vec<u8>>,
}

impl FileAccess {
    pub(super) fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            owner: metadata.uid(),
            group: metadata.gid(),
            mode: metadata.mode() & 0o7777,
            acl: acl::read(file)?,
        })
    }

    /// Applies this access to `file`, as far as the process and the file system allow. Where a part
    /// cannot be applied, the file ends up less open than this, and never more.
    ///
    /// The group is set before the mode, so that the mode never applies to the creator's group. The
    /// owner is set last, since a process may be unable to change a file that it has given away.
    pub(super) fn give_to(&self, file: &File) -> io::Result<()> {
        let before = file.metadata()?;
        let has_group =
            before.gid() == self.group || if_allowed(fchown(file, None, Some(self.group)))?;
        let acl = self.acl.as_deref().filter(|_| has_group);
        let has_acl = if_allowed(acl::write(file, acl))?;
        let mode = if has_group && (has_acl || self.acl.is_none()) {
            self.mode
        } else if self.acl.is_some() {
            self.mode & !0o077
        } else {
            // The file stays in a different group, so any user may have moved between the classes
            // "group" and "other". Give both classes only the rights that both had.
            let common = self.mode & (self.mode >> 3) & 0o007;
            self.mode & !0o2077 | common << 3 | common
        };
        if_allowed(file.set_permissions(Permissions::from_mode(mode)))?;
        if before.uid() != self.owner && if_allowed(fchown(file, Some(self.owner), None))? {
            // Make the new owner durable now, since a later `fdatasync` need not.
            file.sync_all()?;
        }
        Ok(())
    }
}

/// Turns the result of a change into whether it was made. It is false, and no error, if the process
/// lacks the right or the file system does not support the change.
fn if_allowed(change: io::Result<()>) -> io::Result<bool> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    let is_refusal = |error: &io::Error| {
        matches!(error.kind(), PermissionDenied | Unsupported | InvalidInput)
            || error.raw_os_error() == Some(rustix::io::Errno::NOTSUP.raw_os_error())
    };
    match change {
        Err(error) if is_refusal(&error) => Ok(false),
        change => change.map(|()| true),
    }
}

#[cfg(target_os = "linux")]
mod acl {
    use std::fs::File;
    use std::io;

    use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
    use rustix::io::Errno;

    const NAME: &str = "system.posix_acl_access";
    const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

    pub(super) fn read(file: &File) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = vec![0; MAX_ATTRIBUTE_BYTES];
        match fgetxattr(file, NAME, &mut bytes[..]) {
            Err(Errno::NODATA | Errno::NOTSUP) => Ok(None),
            length => Ok(Some(bytes[..length?].to_vec())),
        }
    }

    /// Sets the file's list. `None` removes any list that it has inherited from its directory.
    pub(super) fn write(file: &File, acl: Option<&[u8]>) -> io::Result<()> {
        match acl {
            Some(acl) => Ok(fsetxattr(file, NAME, acl, XattrFlags::empty())?),
            None => match fremovexattr(file, NAME) {
                Err(Errno::NODATA) => Ok(()),
                removed => Ok(removed?),
            },
        }
    }
}

/// On other systems the lists are independent of the mode, and a new file inherits its directory's.
/// So there is nothing to copy.
#[cfg(not(target_os = "linux"))]
mod acl {
    use std::fs::File;
    use std::io;

    pub(super) fn read(_: &File) -> io::Result<Option<Vec<u8>>> {
        Ok(None)
    }

    pub(super) fn write(_: &File, _: Option<&[u8]>) -> io::Result<()> {
        Ok(())
    }
}
