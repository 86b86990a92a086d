//! A shared hold that can become exclusive with no other writer in between. It needs parking_lot,
//! since std's `RwLock` has none.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::{Acquisition, Hold, RwLock, RwLockWriteGuard};

type RawUpgradableGuard<'a> = parking_lot::RwLockUpgradableReadGuard<'a, ()>;

guard!(RwLockUpgradableReadGuard, RwLock, RawUpgradableGuard<'a>);

impl<T: ?Sized> RwLock<T> {
    /// Waits for an upgradable hold, which shares the lock with readers but not with another
    /// upgradable hold.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn upgradable_read(&self) -> RwLockUpgradableReadGuard<'_, T> {
        let label = self.object.label();
        let real = || self.raw.upgradable_read();
        let acquisition = Acquisition::wait(self.object(), label, Hold::Upgradable, real);
        RwLockUpgradableReadGuard { acquisition, lock: self, not_sync: PhantomData }
    }

    /// Takes an upgradable hold without waiting. Returns `None` if
    /// [`upgradable_read`](Self::upgradable_read) would wait.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_upgradable_read(&self) -> Option<RwLockUpgradableReadGuard<'_, T>> {
        let label = self.object.label();
        let real = || self.raw.try_upgradable_read();
        let acquisition = Acquisition::attempt(self.object(), label, Hold::Upgradable, real)?;
        Some(RwLockUpgradableReadGuard { acquisition, lock: self, not_sync: PhantomData })
    }
}

impl<'a, T: ?Sized> RwLockUpgradableReadGuard<'a, T> {
    /// Waits for the readers to leave, and makes the hold exclusive.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn upgrade(guard: Self) -> RwLockWriteGuard<'a, T> {
        let acquisition = guard.acquisition.upgraded(RawUpgradableGuard::upgrade);
        RwLockWriteGuard { acquisition, lock: guard.lock, not_sync: PhantomData }
    }
}
