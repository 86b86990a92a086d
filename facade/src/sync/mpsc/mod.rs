//! Channels with the names of [`std::sync::mpsc`], which they are without `model`.

#[cfg(feature = "model")]
mod modelled;

#[cfg(not(feature = "model"))]
use std::sync::mpsc as chosen;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};

#[cfg(feature = "model")]
use modelled as chosen;
#[cfg(feature = "model")]
pub use modelled::{IntoIter, Receiver, Sender, SyncSender};

#[cfg(not(feature = "model"))]
pub type IntoIter<T> = chosen::IntoIter<T>;
#[cfg(not(feature = "model"))]
pub type Receiver<T> = chosen::Receiver<T>;
#[cfg(not(feature = "model"))]
pub type Sender<T> = chosen::Sender<T>;
#[cfg(not(feature = "model"))]
pub type SyncSender<T> = chosen::SyncSender<T>;

#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    chosen::channel()
}

/// With a `bound` of zero, each send waits for its receiver.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    chosen::sync_channel(bound)
}
