//! Makes a `Waker` from the facade's `Arc`.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::sync::Arc;

/// Stands in for [`std::task::Wake`], whose methods take std's `Arc` as `self`. Stable Rust allows
/// no other `Arc` there.
///
/// ```
/// use latchwork_facade::future::{ArcWake, waker};
/// use latchwork_facade::sync::{Arc, AtomicBool, Ordering::SeqCst};
///
/// struct Flag(AtomicBool);
///
/// impl ArcWake for Flag {
///     fn wake_by_ref(this: &Arc<Self>) {
///         this.0.store(true, SeqCst);
///     }
/// }
///
/// let flag = Arc::new(Flag(AtomicBool::new(false)));
/// waker(Arc::clone(&flag)).wake();
/// assert!(flag.0.load(SeqCst));
/// ```
pub trait ArcWake: Send + Sync + 'static {
    /// Wakes the task.
    fn wake_by_ref(this: &Arc<Self>);

    /// Wakes the task, and gives up this reference to it.
    fn wake(this: Arc<Self>) {
        Self::wake_by_ref(&this);
    }
}

/// Makes a waker that owns `task`. Cloning or dropping the waker clones or drops the `Arc`.
pub fn waker<W: ArcWake>(task: Arc<W>) -> Waker {
    // SAFETY: the functions of `raw_waker` keep the contract of `RawWakerVTable`, and may be called
    // on any thread, since `W` is `Send` and `Sync`.
    unsafe { Waker::from_raw(raw_waker(task)) }
}

/// Not inlined, so that a waker and its clones have one table, as `Waker::will_wake` needs.
#[inline(never)]
fn raw_waker<W: ArcWake>(task: Arc<W>) -> RawWaker {
    let table = &const {
        // SAFETY: each function gets the pointer that is made below, which owns one reference. The
        // two that consume the waker take that reference, and the other two only borrow it.
        unsafe {
            RawWakerVTable::new(
                |task| raw_waker(Arc::clone(&ManuallyDrop::new(Arc::<W>::from_raw(task.cast())))),
                |task| W::wake(Arc::from_raw(task.cast())),
                |task| W::wake_by_ref(&ManuallyDrop::new(Arc::from_raw(task.cast()))),
                |task| drop(Arc::<W>::from_raw(task.cast())),
            )
        }
    };
    RawWaker::new(Arc::into_raw(task).cast(), table)
}
