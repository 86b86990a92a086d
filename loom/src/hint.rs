//! Stand-ins for [`std::hint`].

/// Says that this thread is waiting for another, as [`yield_now`](crate::thread::yield_now) does.
#[track_caller]
pub fn spin_loop() {
    crate::thread::yield_now();
}

/// Panics, and so fails the test.
///
/// # Safety
///
/// It must never be called, since outside a test it stands for [`std::hint::unreachable_unchecked`].
#[track_caller]
#[expect(unsafe_code)]
pub unsafe fn unreachable_unchecked() -> ! {
    unreachable!("unreachable_unchecked was reached!")
}
