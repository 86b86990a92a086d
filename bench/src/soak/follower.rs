//! The standby, and the two threads that ship the primary's log to it over one unbroken stream.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use latchwork::{LogSender, Options, Standby};
use latchwork_bench_job::Result;

use super::settings::Layout;

const POLL: Duration = Duration::from_millis(20);

pub(super) struct Follower {
    /// Dropping it makes the next sending the last.
    keep_sending: Sender<()>,
    sending: JoinHandle<latchwork::Result<()>>,
    receiving: JoinHandle<latchwork::Result<Standby>>,
}

impl Follower {
    pub fn start(layout: &Layout, options: &Options) -> Result<Self> {
        let mut standby = Standby::open(&layout.standby, options)?;
        let mut sender = LogSender::open(&layout.primary, Some(standby.position()))?;
        let (incoming, mut outgoing) = std::io::pipe()?;
        let (keep_sending, stop) = mpsc::channel();
        let sending = thread::spawn(move || {
            while stop.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                sender.send(&mut outgoing)?;
            }
            sender.send(&mut outgoing).map(drop)
        });
        let receiving = thread::spawn(move || standby.receive(incoming).map(|()| standby));
        Ok(Self { keep_sending, sending, receiving })
    }

    pub fn still_following(self) -> Result<Self> {
        if self.sending.is_finished() || self.receiving.is_finished() {
            return self.finish().and(Err("the standby has stopped following".into()));
        }
        Ok(self)
    }

    /// Ships and replays the rest of the log.
    pub fn finish(self) -> Result<Standby> {
        drop(self.keep_sending);
        let sent = self.sending.join().map_err(|_| "the sender panicked")?;
        let received = self.receiving.join().map_err(|_| "the standby panicked")?;
        // The standby's error comes first, since it breaks the sender's pipe.
        let standby = received.map_err(|error| format!("the standby: {error}"))?;
        sent.map_err(|error| format!("the sender: {error}"))?;
        Ok(standby)
    }
}
