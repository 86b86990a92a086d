//! Waits for a lock that give up, which std lacks. A checker tries both ends, whatever the length.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use super::{Hold, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard, Ticket};

macro_rules! timed {
    ($lock:ident, $guard:ident, $hold:ident, $($method:ident($limit:ident: $type:ty)),+) => {
        impl<T: ?Sized> $lock<T> {$(
            /// `None` if the time runs out first. A checker tries both ends, whatever the length.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn $method(&self, $limit: $type) -> Option<$guard<'_, T>> {
                let (label, real) = (self.object.label(), || self.raw.$method($limit));
                let ticket = Ticket::in_time(self.object(), label, Hold::$hold, real)?;
                Some($guard { ticket, lock: self, not_sync: PhantomData })
            }
        )+}
    };
}

timed!(Mutex, MutexGuard, Exclusive, try_lock_for(limit: Duration), try_lock_until(end: Instant));
timed!(RwLock, RwLockReadGuard, Shared, try_read_for(limit: Duration), try_read_until(end: Instant));
timed!(RwLock, RwLockWriteGuard, Exclusive, try_write_for(limit: Duration), try_write_until(end: Instant));
