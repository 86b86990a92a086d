//! The channels of builds with `model`.
//!
//! They give a checker only the order that a channel promises, so that it finds code which relies
//! on more:
//!
//! - Sending a message happens before receiving that message, and not before receiving any other.
//! - On a bounded channel, receiving a message happens before the send that takes its place.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use crate::model::{Conditions, Monitor, Object, Site, WaitKind, current_actor, scheduler};

const CAN_SEND: Conditions = 1;
const CAN_RECEIVE: Conditions = 2;

struct Message<T> {
    value: T,
    /// The actor that sent it.
    sender: usize,
    /// Released by the sender, and acquired by the receiver.
    sending: Object,
    /// On a bounded channel, released by the receiver as it takes the message.
    receipt: Option<Arc<Object>>,
}

struct Queue<T> {
    bound: Option<usize>,
    messages: VecDeque<Message<T>>,
    /// The receipt for each place in a bounded channel that has been emptied. The send that fills the
    /// place again acquires it.
    receipts: VecDeque<Arc<Object>>,
    sent: usize,
    received: usize,
    senders: usize,
    has_receiver: bool,
    /// Kept only for a channel with a bound of zero.
    is_receiver_waiting: bool,
}

impl<T> Queue<T> {
    /// How many messages it can hold. A channel with a bound of zero holds one, while its sender
    /// waits for the receiver.
    fn capacity(&self) -> usize {
        self.bound.map_or(usize::MAX, |bound| bound.max(1))
    }

    /// Whether a send would succeed or fail at once.
    fn can_send(&self) -> bool {
        !self.has_receiver || self.messages.len() < self.capacity()
    }

    fn can_receive(&self) -> bool {
        !self.messages.is_empty() || self.senders == 0
    }

    fn conditions(&self) -> Conditions {
        let can_send = if self.can_send() { CAN_SEND } else { 0 };
        can_send | if self.can_receive() { CAN_RECEIVE } else { 0 }
    }
}

struct Channel<T> {
    /// Each sender releases its object as it is dropped.
    queue: Monitor<Queue<T>>,
    /// Released by the receiver as it is dropped.
    closing: Object,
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
        bound,
        messages: VecDeque::new(),
        receipts: VecDeque::new(),
        sent: 0,
        received: 0,
        senders: 1,
        has_receiver: true,
        is_receiver_waiting: false,
    };
    let queue = Monitor::with_conditions(Object::unlabelled("channel"), queue, Queue::conditions);
    let channel = Arc::new(Channel { closing: queue.object.part(), queue, bound });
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

/// A message that has been put in the queue.
struct Sent {
    number: usize,
    receipt: Option<Arc<Object>>,
}

impl<T> Channel<T> {
    /// Adds a message to a queue that [can send](Queue::can_send).
    fn put(&self, queue: &mut Queue<T>, value: T, site: Site) -> Result<Sent, SendError<T>> {
        if !queue.has_receiver {
            self.closing.acquire();
            self.queue.note(site, || "finds no receiver on");
            return Err(SendError(value));
        }
        if queue.sent >= queue.capacity() {
            queue.receipts.pop_front().inspect(|receipt| receipt.acquire());
        }
        let sending = self.queue.object.part();
        sending.release();
        let receipt = self.bound.map(|_| Arc::new(self.queue.object.part()));
        queue.messages.push_back(Message {
            value,
            sender: current_actor(),
            sending,
            receipt: receipt.clone(),
        });
        queue.sent += 1;
        self.queue.note(site, || format!("sends message {} on", queue.sent));
        self.queue.wake();
        Ok(Sent { number: queue.sent, receipt })
    }

    /// Takes a message from a queue that [can receive](Queue::can_receive).
    fn take(&self, queue: &mut Queue<T>, site: Site) -> Result<T, RecvError> {
        let Some(message) = queue.messages.pop_front() else {
            self.queue.object.acquire();
            self.queue.note(site, || "finds no sender on");
            return Err(RecvError);
        };
        message.sending.acquire();
        queue.received += 1;
        self.queue.note(site, || format!("receives message {} from", queue.received));
        if let Some(receipt) = message.receipt {
            receipt.release();
            queue.receipts.push_back(receipt);
            self.queue.wake();
        }
        Ok(message.value)
    }

    /// As `take`, for a receiver that does not wait, or no longer does. Returns `None` if the queue
    /// is empty and still has a sender.
    fn try_take(&self, queue: &mut Queue<T>, site: Site) -> Option<Result<T, RecvError>> {
        if queue.messages.is_empty() {
            self.queue.observe_endings();
        }
        queue.can_receive().then(|| self.take(queue, site))
    }

    /// The line of a drop, which has no caller to name.
    fn site_of_drop(&self) -> Site {
        self.queue.object.access_where_made().site
    }
}

impl<T> Sender<T> {
    /// See [`std::sync::mpsc::Sender::send`].
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.offer(value, Location::caller()).map(drop)
    }

    fn offer(&self, value: T, site: Site) -> Result<Sent, SendError<T>> {
        let wait = ("for room in", WaitKind::Competes(CAN_SEND));
        let put = |queue: &mut Queue<T>| Some(self.0.put(queue, value, site));
        self.0.queue.wait_for(wait, None, site, Queue::can_send, put).expect("it has no limit")
    }
}

impl<T> SyncSender<T> {
    /// See [`std::sync::mpsc::SyncSender::send`].
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let channel = &self.0.0;
        let site = Location::caller();
        let Sent { number, receipt } = self.0.offer(value, site)?;
        if channel.bound != Some(0) {
            return Ok(());
        }
        let is_settled = |queue: &Queue<T>| queue.received >= number || !queue.has_receiver;
        channel.queue.follow("for the receiver of", site, is_settled);
        let mut queue = channel.queue.state();
        if queue.received >= number {
            receipt.inspect(|receipt| receipt.acquire());
            return Ok(());
        }
        channel.closing.acquire();
        Err(SendError(queue.messages.pop_front().expect("the receiver has left it").value))
    }

    /// See [`std::sync::mpsc::SyncSender::try_send`].
    #[track_caller]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        let channel = &self.0.0;
        let site = Location::caller();
        let mut queue = channel.queue.arrive(site);
        let is_unmet = channel.bound == Some(0) && queue.has_receiver && !queue.is_receiver_waiting;
        if is_unmet || !queue.can_send() {
            channel.queue.note(site, || "finds no room in");
            return Err(TrySendError::Full(value));
        }
        Ok(channel.put(&mut queue, value, site).map(drop)?)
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
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self, Location::caller())
    }

    /// See [`std::sync::mpsc::Receiver::try_iter`].
    #[track_caller]
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self, Location::caller())
    }

    fn try_recv_at(&self, site: Site) -> Result<T, TryRecvError> {
        let received = self.0.try_take(&mut self.0.queue.arrive(site), site);
        let Some(received) = received else {
            self.0.queue.note(site, || "finds nothing in");
            return Err(TryRecvError::Empty);
        };
        Ok(received?)
    }

    fn recv_at(&self, limit: Option<Duration>, site: Site) -> Result<T, RecvTimeoutError> {
        let channel = &self.0;
        if channel.bound == Some(0) {
            channel.queue.arrive(site).is_receiver_waiting = true;
        }
        // With no bound, no sender can tell when a message is taken.
        let kind = channel.bound.map_or(WaitKind::Follows, |_| WaitKind::Competes(CAN_RECEIVE));
        let is_own_message = Cell::new(false);
        let take = |queue: &mut Queue<T>| {
            is_own_message
                .set(queue.messages.front().is_some_and(|it| it.sender == current_actor()));
            queue.is_receiver_waiting = false;
            match limit {
                Some(_) => channel.try_take(queue, site),
                None => Some(channel.take(queue, site)),
            }
        };
        let wait = ("to receive from", kind);
        let received = channel.queue.wait_for(wait, limit, site, Queue::can_receive, take);
        // std's receiver parks, unless the message was sure to be there.
        if let Some(scheduler) = scheduler().filter(|_| !is_own_message.get()) {
            scheduler.may_consume_park_token(site);
        }
        Ok(received.ok_or(RecvTimeoutError::Timeout)??)
    }
}

/// See [`std::sync::mpsc::Iter`].
#[derive(Debug)]
pub struct Iter<'a, T>(&'a Receiver<T>, Site);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.recv_at(None, self.1).ok()
    }
}

/// See [`std::sync::mpsc::TryIter`].
#[derive(Debug)]
pub struct TryIter<'a, T>(&'a Receiver<T>, Site);

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.try_recv_at(self.1).ok()
    }
}

/// See [`std::sync::mpsc::IntoIter`].
#[derive(Debug)]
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
    type IntoIter = Iter<'a, T>;

    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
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
        let monitor = &self.0.queue;
        let site = self.0.site_of_drop();
        monitor.arrive_to_end(site).senders -= 1;
        monitor.object.release();
        monitor.note(site, || "drops a sender of");
        monitor.wake();
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let monitor = &self.0.queue;
        let site = self.0.site_of_drop();
        let mut queue = monitor.arrive(site);
        queue.has_receiver = false;
        // With a bound of zero, leave the message for its waiting sender to take back.
        let unread = (self.0.bound != Some(0)).then(|| std::mem::take(&mut queue.messages));
        drop(queue);
        self.0.closing.release();
        monitor.note(site, || "drops the receiver of");
        monitor.wake();
        unread.iter().flatten().for_each(|message| message.sending.acquire());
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
