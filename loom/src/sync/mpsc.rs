//! A stand-in for the channel of [`std::sync::mpsc`] that has no bound.

use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError};
use std::time::Duration;

use latchwork_facade::sync::mpsc as facade;

use crate::execution;
use crate::leaks::{Leak, Ticket};

/// See [`std::sync::mpsc::Sender`].
#[derive(Debug)]
pub struct Sender<T>(facade::Sender<(T, Ticket)>);

/// See [`std::sync::mpsc::Receiver`].
#[derive(Debug)]
pub struct Receiver<T>(facade::Receiver<(T, Ticket)>);

/// Makes a channel. Each message must be received or dropped before the execution ends.
#[track_caller]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    execution::require();
    let (sender, receiver) = facade::channel();
    (Sender(sender), Receiver(receiver))
}

impl<T> Sender<T> {
    /// See [`std::sync::mpsc::Sender::send`].
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        let sent = self.0.send((message, Ticket::new(Leak::Message)));
        sent.map_err(|SendError((message, _))| SendError(message))
    }
}

impl<T> Clone for Sender<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Receiver<T> {
    /// See [`std::sync::mpsc::Receiver::recv`].
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        execution::require();
        Ok(self.0.recv()?.0)
    }

    /// See [`std::sync::mpsc::Receiver::recv_timeout`]. The search tries a timeout, whatever the limit.
    #[track_caller]
    pub fn recv_timeout(&self, limit: Duration) -> Result<T, RecvTimeoutError> {
        execution::require();
        Ok(self.0.recv_timeout(limit)?.0)
    }

    /// See [`std::sync::mpsc::Receiver::try_recv`].
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        execution::require();
        Ok(self.0.try_recv()?.0)
    }
}
