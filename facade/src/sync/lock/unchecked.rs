//! Stand-ins for the `model` module's types of the same names, for builds without that feature.
//! They do nothing and take no space, so that the locks can be written once for both builds.

use super::Label;

pub(super) enum Hold {
    Shared,
    #[cfg(feature = "parking_lot")]
    Upgradable,
    Exclusive,
    Spinning,
}

pub(super) struct LockObject;

impl LockObject {
    pub(super) const fn new(_: Label) -> Self {
        Self
    }

    pub(super) const fn unlabelled(_: &'static str) -> Self {
        Self
    }

    #[inline]
    pub(super) fn belongs_to<T: ?Sized>(&self, _: &T) {}

    #[inline]
    pub(super) fn bypass(&self) {}

    #[inline]
    pub(super) fn holds<T: ?Sized>(&self) {}

    pub(super) const fn label(&self) -> Label {
        Label::new("")
    }
}

pub(super) struct Acquisition<'a, G>(G, std::marker::PhantomData<&'a ()>);

impl<'a, G> Acquisition<'a, G> {
    #[inline]
    pub(super) fn wait(_: &'a LockObject, _: Label, _: Hold, lock: impl FnOnce() -> G) -> Self {
        Self(lock(), std::marker::PhantomData)
    }

    #[inline]
    pub(super) fn attempt(
        _: &'a LockObject,
        _: Label,
        _: Hold,
        try_lock: impl FnOnce() -> Option<G>,
    ) -> Option<Self> {
        try_lock().map(|guard| Self(guard, std::marker::PhantomData))
    }

    #[cfg(feature = "parking_lot")]
    #[inline]
    pub(super) fn in_time(
        object: &'a LockObject,
        label: Label,
        hold: Hold,
        _: std::time::Duration,
        timed_lock: impl FnOnce() -> Option<G>,
    ) -> Option<Self> {
        Self::attempt(object, label, hold, timed_lock)
    }

    #[cfg(feature = "parking_lot")]
    #[inline]
    pub(super) fn upgraded<H>(self, upgrade: impl FnOnce(G) -> H) -> Acquisition<'a, H> {
        Acquisition(upgrade(self.0), self.1)
    }

    #[inline]
    pub(super) fn real(&mut self) -> Option<&mut G> {
        Some(&mut self.0)
    }

    #[inline]
    pub(super) fn reads(&self) {}

    #[inline]
    pub(super) fn writes(&self) {}
}
