//! What the handles of both kinds of index have in common.

use latchwork_facade::seeded_bug;
use latchwork_facade::sync::unmodelled::Arc;

use super::{FileClaim, Shared};
use crate::buffer::Removal;
use crate::error::{Error, Result};
use crate::page::FileId;
use crate::recovery::Engine;

pub(super) struct Handle<Index> {
    pub index: Arc<Index>,
    file: FileId,
    /// `None` for a handle that a standby gave out, which stays read-only.
    claim: Option<FileClaim>,
    removal: Removal,
    pub shared: Arc<Shared>,
}

pub(super) fn not_found(kind: &str, file: FileId) -> Error {
    Error::NotFound(format!("{kind} {}", file.0))
}

impl<Index> Handle<Index> {
    /// `open` returns `None` if the file holds no index of this `kind`.
    pub(super) fn open(
        shared: &Arc<Shared>,
        kind: &str,
        (file, claim): (FileId, Option<FileClaim>),
        open: impl FnOnce(&Engine) -> Result<Option<Index>>,
    ) -> Result<Arc<Self>> {
        let removal = shared.engine.pool.files.watch(file)?.ok_or_else(|| not_found(kind, file))?;
        let index = open(&shared.engine);
        let index =
            if removal.has_begun() { None } else { index? }.ok_or_else(|| not_found(kind, file))?;
        Ok(Arc::new(Self {
            index: Arc::new(index),
            file,
            claim,
            removal,
            shared: Arc::clone(shared),
        }))
    }

    pub(super) fn is_writable(&self) -> bool {
        self.claim.is_some()
    }

    /// On a standby, redo can remove the index under a reader.
    #[inline]
    pub(super) fn unless_removed<T>(&self, read: Result<T>) -> Result<T> {
        let is_removed = !self.is_writable() && self.removal.has_begun();
        if is_removed && !seeded_bug!("standby/removal-unnoticed") {
            Err(not_found("index", self.file))
        } else {
            read
        }
    }

    #[inline]
    pub(super) fn engine_for_write(&self) -> Result<&Engine> {
        self.claim.as_ref().ok_or(Error::IsStandby)?;
        self.shared.engine.before_write().map(|()| &*self.shared.engine)
    }

    pub(super) fn require_no_connection(self: &mut Arc<Self>) -> Result<()> {
        let in_use = Error::InUse(format!("index {}", self.file.0));
        Arc::get_mut(self).map(drop).ok_or(in_use)
    }
}
