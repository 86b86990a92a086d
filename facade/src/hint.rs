//! Hints to the processor, with the names of [`std::hint`].

/// See [`std::hint::spin_loop`]. Every loop that waits for another thread must call this,
/// [`yield_now`](crate::thread::yield_now) or [`sleep`](crate::thread::sleep). Otherwise a checker
/// cannot tell that the loop is waiting, and never finishes it.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn spin_loop() {
    #[cfg(feature = "model")]
    if let Some(scheduler) = crate::model::incidental_scheduler() {
        return scheduler.spin(std::panic::Location::caller());
    }
    std::hint::spin_loop();
}
