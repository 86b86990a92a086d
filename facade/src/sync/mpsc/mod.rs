//! Channels with the names of [`std::sync::mpsc`]. Without `model` they are std's own.

#[cfg(feature = "model")]
mod modelled;

#[cfg(not(feature = "model"))]
use std::sync::mpsc as chosen;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};

#[cfg(feature = "model")]
use modelled as chosen;
#[cfg(feature = "model")]
pub use modelled::{IntoIter, Iter, Receiver, Sender, SyncSender, TryIter};

/// See [`std::sync::mpsc::IntoIter`].
#[cfg(not(feature = "model"))]
pub type IntoIter<T> = chosen::IntoIter<T>;
/// See [`std::sync::mpsc::Iter`].
#[cfg(not(feature = "model"))]
pub type Iter<'a, T> = chosen::Iter<'a, T>;
/// See [`std::sync::mpsc::TryIter`].
#[cfg(not(feature = "model"))]
pub type TryIter<'a, T> = chosen::TryIter<'a, T>;
/// See [`std::sync::mpsc::Receiver`].
#[cfg(not(feature = "model"))]
pub type Receiver<T> = chosen::Receiver<T>;
/// See [`std::sync::mpsc::Sender`].
#[cfg(not(feature = "model"))]
pub type Sender<T> = chosen::Sender<T>;
/// See [`std::sync::mpsc::SyncSender`].
#[cfg(not(feature = "model"))]
pub type SyncSender<T> = chosen::SyncSender<T>;

/// Makes a channel with no bound, so that a send never waits.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    chosen::channel()
}

/// Makes a channel that holds at most `bound` messages. If `bound` is zero, each send waits until
/// its message is received.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    chosen::sync_channel(bound)
}
