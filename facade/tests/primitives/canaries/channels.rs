//! Canaries for channels: what a message orders, bounds, timeouts and hanging up.

use std::time::Duration;

use latchwork_facade::sync::AtomicBool;
use latchwork_facade::sync::Ordering::{Acquire, Release};
use latchwork_facade::sync::mpsc::{RecvTimeoutError, SendError, TryRecvError, TrySendError};
use latchwork_facade::sync::mpsc::{channel, sync_channel};
use latchwork_facade::{mark, seeded_bug, thread};

use super::Mistake::Breaks;
use super::{Data, beside};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[Breaks("sync/sender-kept", "deadlock")];
    canaries.add("sync/channel", two_senders, &["in order", "reversed"], mistakes);
    let mistakes = &[Breaks("sync/read-before-its-message", "data-race")];
    canaries.add("sync/channel-orders", orders, &[], mistakes);
    let mistakes = &[Breaks("sync/buffered-for-rendezvous", "data-race")];
    canaries.add("sync/channel-rendezvous", rendezvous, &[], mistakes);
    canaries.add("sync/channel-bounded", bounded, &["full", "had room"], &[]);
    let mistakes = &[Breaks("sync/late-message-trusted", "assertion")];
    canaries.add("sync/channel-timeout", timeout, &["received", "timed out"], mistakes);
    canaries.add("sync/channel-hang-up", hang_up, &[], &[]);
    let mistakes = &[Breaks("sync/token-trusted-across-recv", "deadlock")];
    canaries.add("sync/channel-park-token", park_token, &[], mistakes);
}

fn two_senders() {
    let (sender, receiver) = channel();
    let _kept = seeded_bug!("sync/sender-kept").then(|| sender.clone());
    for (number, sender) in [(1, sender.clone()), (2, sender)] {
        thread::spawn(move || sender.send(number).unwrap());
    }
    match Vec::from_iter(receiver)[..] {
        [1, 2] => mark!("in order"),
        [2, 1] => mark!("reversed"),
        ref other => panic!("received {other:?}"),
    }
}

/// Receiving the first message does not order the receiver after the work done for the second.
fn orders() {
    let (sender, receiver) = channel();
    let data = [Data::default(), Data::default()];
    let send = || data.iter().for_each(|data| (data.set(1), sender.send(()).unwrap()).1);
    beside(send, || {
        receiver.recv().unwrap();
        assert_eq!(data[0].get(), 1);
        if seeded_bug!("sync/read-before-its-message") {
            data[1].get();
        }
        receiver.recv().unwrap();
        assert_eq!(data[1].get(), 1);
    });
}

/// With a bound of zero, a send returns only after the receiver has arrived.
fn rendezvous() {
    let room = usize::from(seeded_bug!("sync/buffered-for-rendezvous"));
    let (sender, receiver) = sync_channel(room);
    let data = &Data::default();
    assert!(room > 0 || sender.try_send(()) == Err(TrySendError::Full(())));
    let receive = move || (data.set(1), receiver.recv().unwrap());
    let (_, seen) = beside(receive, || (sender.send(()).unwrap(), data.get()).1);
    assert_eq!(seen, 1);
}

fn bounded() {
    let (sender, receiver) = sync_channel(1);
    let send = move || {
        sender.send(1).unwrap();
        if sender.try_send(2).is_ok() {
            return mark!("had room");
        }
        mark!("full");
        sender.send(2).unwrap();
    };
    assert_eq!(beside(send, || Vec::from_iter(&receiver)).1, [1, 2]);
}

fn timeout() {
    let (sender, receiver) = channel();
    let receive = || match receiver.recv_timeout(Duration::from_micros(1)) {
        Err(RecvTimeoutError::Timeout) if !seeded_bug!("sync/late-message-trusted") => {
            mark!("timed out");
        }
        result => {
            result.unwrap();
            mark!("received");
        }
    };
    beside(|| sender.send(()).unwrap(), receive);
}

fn hang_up() {
    let (sender, receiver) = sync_channel(0);
    let leave = move || drop(receiver);
    assert_eq!(beside(leave, || sender.send(1)).1, Err(SendError(1)));
    let (sender, receiver) = channel::<()>();
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    drop(sender);
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));
}

/// A receive may use up the park token, so a later `park` must check its condition first.
fn park_token() {
    let (sender, receiver) = channel();
    let is_ready = AtomicBool::new(false);
    let waiter = thread::current();
    let signal = || (is_ready.store(true, Release), waiter.unpark(), sender.send(()).unwrap());
    beside(signal, || {
        receiver.recv().unwrap();
        if seeded_bug!("sync/token-trusted-across-recv") {
            thread::park();
        }
        assert!(is_ready.load(Acquire));
    });
}
