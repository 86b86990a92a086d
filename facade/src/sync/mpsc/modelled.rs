//! The channels of builds with `model`.
//!
//! They give a checker only the order that a channel promises, so that it finds code which relies
//! on more:
//!
//! - Sending a message happens before receiving that message, and not before receiving any other.
//! - On a bounded channel, receiving a message happens before the send that takes its place.

use std::collections::VecDeque;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use crate::model::{Monitor, Object, Site};

struct Queue<T> {
    /// Each message, with an object that its sender released and its receiver acquires.
    messages: VecDeque<(T, Object)>,
    /// An object for each free place in a bounded channel, which the receiver released when it took
    /// a message. The send that fills the place acquires it.
    receipts: VecDeque<Object>,
    sent: usize,
    received: usize,
    senders: usize,
    has_receiver: bool,
    is_receiver_waiting: bool,
}

struct Channel<T> {
    queue: Monitor<Queue<T>>,
    bound: Option<usize>,
}

/// See [`std::sync::mpsc::Sender`].
pub struct Sender<T>(Arc<Channel<T>>);

/// See [`std::sync::mpsc::SyncSender`].
pub struct SyncSender<T>(Sender<T>);

/// See [`std::sync::mpsc::Receiver`].
pub struct Receiver<T>(Arc<Channel<T>>);

#[track_caller]
fn open<T>(bound: Option<usize>) -> (Sender<T>, Receiver<T>) {
    let queue = Queue {
        messages: VecDeque::new(),
        receipts: VecDeque::new(),
        sent: 0,
        received: 0,
        senders: 1,
        has_receiver: true,
        is_receiver_waiting: false,
    };
    let queue = Monitor::new(Object::unlabelled("channel"), queue);
    let channel = Arc::new(Channel { queue, bound });
    (Sender(Arc::clone(&channel)), Receiver(channel))
}

#[track_caller]
pub(super) fn channel<T>() -> (Sender<T>, Receiver<T>) {
    open(None)
}

#[track_caller]
pub(super) fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let (sender, receiver) = open(Some(bound));
    (SyncSender(sender), receiver)
}

impl<T> Channel<T> {
    /// Makes an object and releases it, so that whoever acquires it is ordered after this point.
    fn released(&self) -> Object {
        let object = Object::made_at("channel", self.queue.object.access_where_made().site);
        object.release();
        object
    }

    /// Adds a message to the queue, and returns its number. A channel with a bound of zero holds
    /// one message here while its sender waits for the receiver.
    fn put(&self, queue: &mut Queue<T>, value: T, site: Site) -> Result<usize, TrySendError<T>> {
        if !queue.has_receiver {
            self.queue.object.acquire();
            self.queue.note(site, || "finds no receiver on".into());
            return Err(TrySendError::Disconnected(value));
        }
        if self.bound.is_some_and(|bound| queue.messages.len() >= bound.max(1)) {
            return Err(TrySendError::Full(value));
        }
        if self.bound.is_some_and(|bound| queue.sent >= bound) {
            queue.receipts.pop_front().inspect(Object::acquire);
        }
        queue.messages.push_back((value, self.released()));
        queue.sent += 1;
        self.queue.note(site, || format!("sends message {} on", queue.sent));
        self.queue.wake();
        Ok(queue.sent)
    }

    fn take(&self, queue: &mut Queue<T>, site: Site) -> Result<T, TryRecvError> {
        let Some((value, sending)) = queue.messages.pop_front() else {
            if queue.senders > 0 {
                return Err(TryRecvError::Empty);
            }
            self.queue.object.acquire();
            self.queue.note(site, || "finds no sender on".into());
            return Err(TryRecvError::Disconnected);
        };
        sending.acquire();
        queue.received += 1;
        self.queue.note(site, || format!("receives message {} from", queue.received));
        if self.bound.is_some() {
            queue.receipts.push_back(self.released());
            self.queue.wake();
        }
        Ok(value)
    }

    /// Drops a sender or the receiver. `close` updates the queue, and returns whether that was the
    /// last handle to its end of the channel.
    fn hang_up(&self, end: &str, close: impl FnOnce(&mut Queue<T>) -> bool) {
        let site = self.queue.object.access_where_made().site;
        let is_gone = close(&mut self.queue.arrive(site));
        self.queue.object.release();
        self.queue.note(site, || format!("drops {end} of"));
        if is_gone {
            self.queue.wake();
        }
    }
}

impl<T> Sender<T> {
    /// See [`std::sync::mpsc::Sender::send`].
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.offer(value, Location::caller()).map(drop)
    }

    fn offer(&self, value: T, site: Site) -> Result<usize, SendError<T>> {
        let mut unsent = Some(value);
        let sent = self.0.queue.wait_for("for room in", None, site, |queue| {
            match self.0.put(queue, unsent.take()?, site) {
                Ok(number) => return Some(Ok(number)),
                Err(TrySendError::Disconnected(value)) => return Some(Err(SendError(value))),
                Err(TrySendError::Full(value)) => unsent = Some(value),
            }
            None
        });
        sent.expect("the wait has no limit")
    }
}

impl<T> SyncSender<T> {
    /// See [`std::sync::mpsc::SyncSender::send`].
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let channel = &self.0.0;
        let site = Location::caller();
        let number = self.0.offer(value, site)?;
        if channel.bound != Some(0) {
            return Ok(());
        }
        let taken = channel.queue.wait_for("for the receiver of", None, site, |queue| {
            if queue.received >= number {
                queue.receipts.pop_front().inspect(Object::acquire);
                return Some(Ok(()));
            }
            let refused = if queue.has_receiver { None } else { queue.messages.pop_front() };
            refused.map(|(value, _)| Err(SendError(value)))
        });
        taken.expect("the wait has no limit")
    }

    /// See [`std::sync::mpsc::SyncSender::try_send`].
    #[track_caller]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        let channel = &self.0.0;
        let site = Location::caller();
        let mut queue = channel.queue.arrive(site);
        let is_unmet = channel.bound == Some(0) && queue.has_receiver && !queue.is_receiver_waiting;
        let sent = match is_unmet {
            true => Err(TrySendError::Full(value)),
            false => channel.put(&mut queue, value, site).map(drop),
        };
        if matches!(sent, Err(TrySendError::Full(_))) {
            channel.queue.note(site, || "finds no room in".into());
        }
        sent
    }
}

impl<T> Receiver<T> {
    /// See [`std::sync::mpsc::Receiver::try_recv`].
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.try_recv_at(Location::caller())
    }

    /// See [`std::sync::mpsc::Receiver::recv`].
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.recv_at(None, Location::caller()).map_err(|_| RecvError)
    }

    /// See [`std::sync::mpsc::Receiver::recv_timeout`].
    #[track_caller]
    pub fn recv_timeout(&self, limit: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_at(Some(limit), Location::caller())
    }

    /// See [`std::sync::mpsc::Receiver::iter`].
    #[track_caller]
    pub fn iter(&self) -> impl Iterator<Item = T> {
        let site = Location::caller();
        std::iter::from_fn(move || self.recv_at(None, site).ok())
    }

    /// See [`std::sync::mpsc::Receiver::try_iter`].
    #[track_caller]
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        let site = Location::caller();
        std::iter::from_fn(move || self.try_recv_at(site).ok())
    }

    fn try_recv_at(&self, site: Site) -> Result<T, TryRecvError> {
        let received = self.0.take(&mut self.0.queue.arrive(site), site);
        if matches!(received, Err(TryRecvError::Empty)) {
            self.0.queue.note(site, || "finds nothing in".into());
        }
        received
    }

    fn recv_at(&self, limit: Option<Duration>, site: Site) -> Result<T, RecvTimeoutError> {
        let attempt = |queue: &mut Queue<T>| {
            let received = self.0.take(queue, site);
            queue.is_receiver_waiting = matches!(received, Err(TryRecvError::Empty));
            (!queue.is_receiver_waiting).then_some(received)
        };
        let received =
            self.0.queue.wait_for("to receive from", limit, site, attempt).or_else(|| {
                // On real threads, a `try_send` may have seen this receiver waiting and left a
                // message just as the wait timed out. That send has succeeded, so look once more.
                let mut queue = self.0.queue.state();
                let late = attempt(&mut queue);
                queue.is_receiver_waiting = false;
                late
            });
        received.ok_or(RecvTimeoutError::Timeout)?.map_err(|_| RecvTimeoutError::Disconnected)
    }
}

/// See [`std::sync::mpsc::IntoIter`].
pub struct IntoIter<T>(Receiver<T>, Site);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.recv_at(None, self.1).ok()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    #[track_caller]
    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self, Location::caller())
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Box<dyn Iterator<Item = T> + 'a>;

    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

/// Cloning is not a step. Others can see only whether any sender exists, and this one already does.
impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.queue.state().senders += 1;
        Self(Arc::clone(&self.0))
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.hang_up("a sender", |queue| {
            queue.senders -= 1;
            queue.senders == 0
        });
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut unread = VecDeque::new();
        self.0.hang_up("the receiver", |queue| {
            queue.has_receiver = false;
            // With a bound of zero, leave the message for its waiting sender to take back.
            if self.0.bound != Some(0) {
                unread = std::mem::take(&mut queue.messages);
            }
            true
        });
        unread.iter().for_each(|(_, sending)| sending.acquire());
    }
}

macro_rules! opaque_debug {
    ($($name:ident),+) => {$(
        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

opaque_debug!(Sender, SyncSender, Receiver);
