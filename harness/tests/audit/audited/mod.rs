//! Code with a site of each fate.

use std::io;

use latchwork_facade::disk::File;
use latchwork_facade::model::Plain;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicBool, Mutex, RwLock, SpinLock, fence};

pub(crate) struct Shared {
    count: RwLock<u32>,
    letter: Plain,
    is_sent: AtomicBool,
    needless: Mutex<()>,
    quick: SpinLock<()>,
}

macro_rules! hidden_from_the_parser {
    ($shared:expr) => {
        drop($shared.quick.lock())
    };
}

impl Shared {
    pub(crate) fn new() -> Self {
        Self {
            count: RwLock::new(0),
            letter: Plain::new("letter", 0),
            is_sent: AtomicBool::new(false),
            needless: Mutex::new(()),
            quick: SpinLock::new(()),
        }
    }

    pub(crate) fn add(&self) {
        *self.count.write() += 1;
    }

    pub(crate) fn send(&self) {
        self.letter.set(1);
        self.is_sent.store(true, Release);
    }

    pub(crate) fn receive(&self) -> Option<u64> {
        let is_sent = self.is_sent.load(Relaxed);
        fence(Acquire);
        is_sent.then(|| self.letter.get())
    }

    pub(crate) fn idle(&self) {
        drop(self.needless.lock());
    }

    pub(crate) fn idle_in_a_macro(&self) {
        hidden_from_the_parser!(self);
    }

    #[expect(dead_code, reason = "the audit must find it in the source")]
    pub(crate) fn forgotten(&self) -> u32 {
        *self.count.read()
    }
}

pub(crate) fn save(file: &dyn File) -> io::Result<()> {
    file.write_at(0, b"x")?;
    file.sync()
}
