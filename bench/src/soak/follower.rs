//! The standby, and the two threads that ship the primary's log to it over one unbroken stream.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use latchwork::{LogSender, Options, Standby};
use latchwork_bench_job::Result;

use super::settings::Layout;

const POLL: Duration = Duration::from_millis(20);
/// The writer makes far less log in twice this time than the primary retains.
const LONGEST_SENDING: Duration = Duration::from_millis(500);

pub(super) struct Follower {
    /// Dropping it makes the next sending the last.
    keep_sending: Sender<()>,
    sent_at: Arc<Mutex<Instant>>,
    sending: JoinHandle<latchwork::Result<()>>,
    receiving: JoinHandle<latchwork::Result<Standby>>,
}

impl Follower {
    pub fn start(layout: &Layout, options: &Options) -> Result<Self> {
        let mut standby = Standby::open(&layout.standby, options)?;
        let mut sender = LogSender::open(&layout.primary, Some(standby.position()))?;
        let (incoming, mut outgoing) = std::io::pipe()?;
        let (keep_sending, stop) = mpsc::channel();
        let sent_at = Arc::new(Mutex::new(Instant::now()));
        let noted = Arc::clone(&sent_at);
        let sending = thread::spawn(move || {
            while stop.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                sender.send(&mut outgoing)?;
                *noted.lock().expect("nothing panics under it") = Instant::now();
            }
            sender.send(&mut outgoing).map(drop)
        });
        let receiving = thread::spawn(move || standby.receive(incoming).map(|_| standby));
        Ok(Self { keep_sending, sent_at, sending, receiving })
    }

    /// The pipe holds little, so a sending lasts as long as its replay.
    pub fn is_behind(&self) -> bool {
        self.sent_at.lock().expect("nothing panics under it").elapsed() > LONGEST_SENDING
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
