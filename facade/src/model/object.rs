//! The identity by which a checker knows an atomic, a lock, a cell or anything else that is shared.

use std::ops::Deref;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::{Access, Exclusive, Site, backend, statics};
use crate::sync::Label;

/// The identity of something shared. A backend numbers it when an actor first touches it.
#[derive(Debug)]
pub struct Object {
    label: Label,
    /// The line that made it, or `None` if it has been given a label.
    made_at: Option<Site>,
    is_incidental: AtomicBool,
    tag: AtomicU64,
}

impl Object {
    #[inline]
    pub const fn new(label: Label) -> Self {
        let tag = AtomicU64::new(statics::UNTOUCHED);
        Self { label, made_at: None, is_incidental: AtomicBool::new(false), tag }
    }

    /// Makes an object with no label. Steps name it by its kind and the caller's line.
    #[inline]
    #[track_caller]
    pub const fn unlabelled(kind: &'static str) -> Self {
        Self::made_at(kind, Location::caller())
    }

    #[inline]
    pub(crate) const fn made_at(kind: &'static str, site: Site) -> Self {
        Self { made_at: Some(site), ..Self::new(Label::new(kind)) }
    }

    /// Makes an object that stands for a part of this one, such as a message in a channel. It is only
    /// for releasing and acquiring, and goes by the same name.
    pub(crate) const fn part(&self) -> Self {
        Self { made_at: self.made_at, ..Self::new(self.label) }
    }

    /// Makes a second handle to this object, which must have been numbered in this execution.
    pub(super) fn alias(&self) -> Self {
        Self { tag: AtomicU64::new(self.tag()), ..self.part() }
    }

    #[inline]
    pub const fn label(&self) -> Label {
        self.label
    }

    /// Returns the line that made it, unless it has been given a label.
    #[inline]
    pub const fn origin(&self) -> Option<Site> {
        self.made_at
    }

    /// Whether this only stands for a thread's end or an `Arc`'s counts. Sharing such an object
    /// does not count as interaction between actors.
    #[inline]
    pub fn is_incidental(&self) -> bool {
        self.is_incidental.load(Ordering::Relaxed)
    }

    pub fn set_incidental(&self, is_incidental: bool) {
        self.is_incidental.store(is_incidental, Ordering::Relaxed);
    }

    /// Returns the number that a backend has stored in the object. Until a backend stores one, it
    /// is zero or its top two bits are `10`. If they are `11`, the backend has been told of its
    /// creation and of nothing else, and need not be told of its drop.
    #[inline]
    pub fn tag(&self) -> u64 {
        self.tag.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set_tag(&self, tag: u64) {
        self.tag.store(tag, Ordering::Relaxed);
    }

    /// Must be called before each use of `owner`, the value that contains this object. If `owner`
    /// is in a static, the first call saves its bytes, so that it can be reset after the execution.
    #[inline]
    pub(crate) fn belongs_to<T: ?Sized>(&self, owner: &T) {
        if self.tag.load(Ordering::Acquire) == statics::UNTOUCHED {
            let start = std::ptr::from_ref(owner).expose_provenance();
            statics::first_touch(&self.tag, start..start + size_of_val(owner));
        }
    }

    /// Must be called before each use of an object through which a `T` can be stored. If the object
    /// is in a static and a `T` can own an `Arc`, then an `Arc` may rightly outlast the execution.
    #[inline]
    pub(crate) fn holds<T: ?Sized>(&self) {
        if std::mem::needs_drop::<T>() && statics::contains(std::ptr::from_ref(self).addr()) {
            super::memory().inspect(|memory| memory.note_owning_static());
        }
    }

    #[track_caller]
    pub(crate) fn access(&self) -> Access<'_> {
        self.access_at(Location::caller())
    }

    #[inline]
    pub fn access_at(&self, site: Site) -> Access<'_> {
        Access { object: self, label: &self.label, site }
    }

    /// Describes an access at the line that made the object. It is for destructors, which
    /// `#[track_caller]` gives no useful line.
    #[track_caller]
    pub(crate) fn access_where_made(&self) -> Access<'_> {
        self.access_at(self.made_at.unwrap_or(Location::caller()))
    }
}

/// The identity of an atomic or a cell, which reports its owner's drop as a write.
///
/// The destructor is here, and not on the owner, because one on a generic type would forbid its
/// value to hold a reference that dangles by then. std's types allow that.
pub(crate) struct DataObject(Object);

impl DataObject {
    /// See [`Object::unlabelled`].
    #[track_caller]
    pub(crate) const fn unlabelled(kind: &'static str) -> Self {
        Self(Object::unlabelled(kind))
    }

    pub(crate) const fn set_label(&mut self, label: Label) {
        self.0 = Object::new(label);
    }

    /// Reports that the caller has just made the owner.
    #[inline]
    pub(crate) fn report_creation(&self) {
        self.set_tag(super::creation_tag());
    }

    /// Reports that the caller borrows the owner mutably.
    #[track_caller]
    pub(crate) fn borrow_exclusively(&self) {
        report_exclusive(self.access(), Exclusive::Borrow);
    }

    /// Reports that the caller takes the value out of the owner.
    #[track_caller]
    pub(crate) fn consume(self) {
        std::mem::ManuallyDrop::new(self).borrow_exclusively();
    }

    /// Reports that the caller gets a raw pointer to the value, through the method `what`.
    #[track_caller]
    pub(crate) fn report_unchecked(what: &'static str) {
        if let Some(backend) = backend() {
            backend.unchecked_access(what, Location::caller());
        }
    }
}

impl Deref for DataObject {
    type Target = Object;

    #[inline]
    fn deref(&self) -> &Object {
        &self.0
    }
}

impl Drop for DataObject {
    #[inline]
    fn drop(&mut self) {
        if self.tag() >> 62 != 0b11 {
            report_exclusive(self.access_where_made(), Exclusive::Drop);
        }
    }
}

#[inline]
fn report_exclusive(access: Access<'_>, purpose: Exclusive) {
    // A backend of real threads takes a request for its scheduler as a sign that they interact.
    let acting = backend().filter(|backend| backend.is_acting());
    if let Some(scheduler) = acting.and_then(|backend| backend.incidental_scheduler()) {
        scheduler.exclusive_access(access, purpose);
    }
}

/// Returns a type's name without its path or parameters, such as `Node` for `stack::Node<u32>`.
pub(crate) fn short_type_name<T>() -> &'static str {
    let name = std::any::type_name::<T>();
    let is_path = name.starts_with(char::is_alphabetic);
    let short = name.split('<').next().and_then(|path| path.rsplit("::").next());
    short.filter(|_| is_path).unwrap_or("allocation")
}
