//! A short notation for litmus tests: a program, and the outcome that is in question.
//!
//! In `Wx2 Wy1.rel | Ry1.acq Wx1 ; x2`, bars divide the threads and the final values come last.
//!
//! | Word | Meaning |
//! |---|---|
//! | `Wx1` | Stores 1 in `x` |
//! | `Rx1` | Loads `x`, and sees 1 in the outcome |
//! | `Ux1` | Adds one to `x`, and sees 1 in the outcome |
//! | `F.sc` | A fence |
//! | `.rel`, `.acq`, `.sc` | The ordering, where it is not that of the [`Strength`] |

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use crate::oracle::Tally;
use crate::oracle::program::{NAMES, Op, Outcome, Program};

/// How the accesses that name no ordering are ordered.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Strength {
    Relaxed,
    ReleaseAcquire,
    SeqCst,
    /// They are relaxed, with such a fence between each two of a thread.
    Fenced(Ordering),
}

impl Strength {
    /// `synchronising` is the ordering with which the access would release or acquire.
    fn order(self, synchronising: Ordering) -> Ordering {
        match self {
            Self::Relaxed | Self::Fenced(_) => Relaxed,
            Self::ReleaseAcquire => synchronising,
            Self::SeqCst => SeqCst,
        }
    }
}

pub(crate) struct Litmus {
    pub program: Program,
    reads: Vec<Vec<u32>>,
    finals: Vec<(usize, u32)>,
}

impl Litmus {
    pub(crate) fn parse(text: &str, strength: Strength) -> Self {
        let (threads, finals) = text.split_once(';').unwrap_or((text, ""));
        let (threads, reads) = threads.split('|').map(|text| parse_thread(text, strength)).unzip();
        let finals = finals.split_whitespace().map(parse_atomic_and_value).collect();
        Self { program: Program { threads }, reads, finals }
    }

    /// Whether the outcome in question is among these.
    pub(crate) fn is_shown_in(&self, tally: &Tally) -> bool {
        tally.keys().any(|outcome| self.matches(outcome))
    }

    fn matches(&self, outcome: &Outcome) -> bool {
        let values = outcome.reads.iter().flatten().map(|read| read.value());
        values.eq(self.reads.iter().flatten().copied())
            && self.finals.iter().all(|&(at, value)| outcome.finals[at] == value)
    }
}

/// Returns the thread's operations, and the values that it reads in the outcome.
fn parse_thread(text: &str, strength: Strength) -> (Vec<Op>, Vec<u32>) {
    let mut ops = Vec::new();
    let mut reads = Vec::new();
    for word in text.split_whitespace() {
        if let (Strength::Fenced(order), false) = (strength, ops.is_empty()) {
            ops.push(Op::Fence(order));
        }
        let (action, suffix) = word.split_once('.').unwrap_or((word, ""));
        let order = |synchronising| match suffix {
            "" => strength.order(synchronising),
            "rel" => Release,
            "acq" => Acquire,
            "sc" => SeqCst,
            _ => panic!("{word} has an unknown ordering"),
        };
        if action == "F" {
            ops.push(Op::Fence(order(AcqRel)));
            continue;
        }
        let (kind, operands) = action.split_at(1);
        let (at, value) = parse_atomic_and_value(operands);
        ops.push(match kind {
            "W" => Op::Store { at, value, order: order(Release) },
            "R" => Op::Load { at, order: order(Acquire) },
            "U" => Op::Add { at, value: 1, order: order(AcqRel) },
            _ => panic!("{word} is an unknown operation"),
        });
        if kind != "W" {
            reads.push(value);
        }
    }
    (ops, reads)
}

fn parse_atomic_and_value(text: &str) -> (usize, u32) {
    let at = NAMES.iter().position(|&name| text.starts_with(name)).expect("an atomic's name");
    (at, text[1..].parse().expect("a value"))
}
