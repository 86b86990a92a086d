//! Waits for a lock with a timeout. They need parking_lot, since std's locks have none.

use std::marker::PhantomData;

use super::{Acquisition, Hold, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use crate::time::{Deadline, Duration};

macro_rules! timed {
    ($lock:ident, $guard:ident, $hold:ident, $try_for:ident, $try_until:ident) => {
        impl<T: ?Sized> $lock<T> {
            /// Waits for the lock for at most `limit`, and returns `None` if the time runs out. A
            /// checker tries both outcomes, whatever the limit.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn $try_for(&self, limit: Duration) -> Option<$guard<'_, T>> {
                let label = self.object.label();
                let real = || self.raw.$try_for(limit);
                let acquisition =
                    Acquisition::in_time(self.object(), label, Hold::$hold, limit, real)?;
                Some($guard { acquisition, lock: self, not_sync: PhantomData })
            }

            /// Waits for the lock until `deadline`, and returns `None` if that passes first.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn $try_until(&self, deadline: impl Deadline) -> Option<$guard<'_, T>> {
                self.$try_for(deadline.time_left())
            }
        }
    };
}

timed!(Mutex, MutexGuard, Exclusive, try_lock_for, try_lock_until);
timed!(RwLock, RwLockReadGuard, Shared, try_read_for, try_read_until);
timed!(RwLock, RwLockWriteGuard, Exclusive, try_write_for, try_write_until);
