//! The log that arrives while replay is waiting for readers.

use std::collections::VecDeque;

use latchwork_facade::sync::{Condvar, Label, Mutex};
use latchwork_facade::time::Instant;
use latchwork_storage::rank;

/// With this much in memory, receiving waits for replay. The log then stays with the sender.
const MAX_BYTES: usize = 256 << 20;

/// What one read of the stream gave, and when.
pub(super) struct Piece {
    pub bytes: Vec<u8>,
    pub at: Instant,
}

/// A queue from the thread that receives to the one that replays. The second closes it on finding
/// it empty, under the same lock, so each piece is either replayed or handed back.
pub(super) struct Backlog {
    queue: Mutex<Queue>,
    has_room: Condvar,
}

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Piece>,
    bytes: usize,
    is_closed: bool,
}

impl Backlog {
    pub(super) fn new() -> Self {
        Self {
            queue: Mutex::new(Queue::default()).labelled(rank::BACKLOG),
            has_room: Condvar::new().labelled(Label::new("room in the backlog")),
        }
    }

    /// Adds the bytes once there is room, or hands them back if the backlog is closed.
    pub(super) fn add(&self, bytes: Vec<u8>) -> Result<(), Vec<u8>> {
        let at = Instant::now();
        let mut queue = self.queue.lock();
        self.has_room.wait_while(&mut queue, |it| it.bytes >= MAX_BYTES && !it.is_closed);
        if queue.is_closed {
            return Err(bytes);
        }
        queue.bytes += size_of::<Piece>() + bytes.len();
        queue.pieces.push_back(Piece { bytes, at });
        Ok(())
    }

    /// Returns the oldest piece, or closes the backlog if there is none.
    pub(super) fn take_or_close(&self) -> Option<Piece> {
        let mut queue = self.queue.lock();
        let piece = queue.pieces.pop_front();
        match &piece {
            Some(piece) => queue.bytes -= size_of::<Piece>() + piece.bytes.len(),
            None => queue.is_closed = true,
        }
        self.has_room.notify_one();
        piece
    }

    pub(super) fn close(&self) {
        self.queue.lock().is_closed = true;
        self.has_room.notify_one();
    }
}
