//! The classic litmus tests, with their verdicts under RC11, put to the oracle and to the checker.
//!
//! The shapes' names are from "Herding Cats" (Alglave, Maranget and Tautschnig, 2014) and from the
//! RC11 paper. See [`notation`](crate::notation) for how to read them.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};

use crate::interleavings;
use crate::interpreter::{Search, explore};
use crate::notation::{Litmus, Strength};
use crate::oracle::program::{Op, Program};
use crate::oracle::{self, Tally};
use Verdict::{Allowed, Forbidden};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Allowed,
    Forbidden,
}

const STRENGTHS: [Strength; 5] = [
    Strength::Relaxed,
    Strength::ReleaseAcquire,
    Strength::Fenced(AcqRel),
    Strength::SeqCst,
    Strength::Fenced(SeqCst),
];

/// A verdict for each of `STRENGTHS`.
type Verdicts = [Verdict; STRENGTHS.len()];
const NEVER: Verdicts = [Forbidden; STRENGTHS.len()];
const ALWAYS: Verdicts = [Allowed; STRENGTHS.len()];
const IF_RELAXED: Verdicts = [Allowed, Forbidden, Forbidden, Forbidden, Forbidden];
const UNLESS_SC: Verdicts = [Allowed, Allowed, Allowed, Forbidden, Forbidden];

const SB: &str = "Wx1 Ry0 | Wy1 Rx0";
const MP: &str = "Wx1 Wy1 | Ry1 Rx0";
const TWO_PLUS_TWO_W: &str = "Wx1 Wy2 | Wy1 Wx2 ; x1 y1";

/// Shapes that are tried at every strength, and when each outcome is allowed.
pub(crate) const SHAPES: [(&str, &str, Verdicts); 19] = [
    ("SB", SB, UNLESS_SC),
    ("MP", MP, IF_RELAXED),
    // C++20 allows relaxed load buffering. RC11 forbids it, which is a stated limit of the checker.
    ("LB", "Rx1 Wy1 | Ry1 Wx1", NEVER),
    ("IRIW", "Wx1 | Rx1 Ry0 | Ry1 Rx0 | Wy1", UNLESS_SC),
    ("2+2W", TWO_PLUS_TWO_W, UNLESS_SC),
    ("R", "Wx1 Wy1 | Wy2 Rx0 ; y2", UNLESS_SC),
    ("S", "Wx2 Wy1 | Ry1 Wx1 ; x2", IF_RELAXED),
    ("WRC", "Wx1 | Rx1 Wy1 | Ry1 Rx0", IF_RELAXED),
    ("RWC", "Wx1 | Rx1 Ry0 | Wy1 Rx0", UNLESS_SC),
    ("W+RWC", "Wx1 Wz1 | Rz1 Ry0 | Wy1 Rx0", UNLESS_SC),
    ("ISA2", "Wx1 Wy1 | Ry1 Wz1 | Rz1 Rx0", IF_RELAXED),
    ("Z6.U", "Wx1 Wy1 | Uy1 Ry3 | Wy3 Rx0", UNLESS_SC),
    ("CoRR", "Wx1 | Rx1 Rx0", NEVER),
    ("CoWW", "Wx1 Wx2 | Rx0 ; x1", NEVER),
    ("CoRW", "Rx2 Wx1 | Wx2 ; x2", NEVER),
    ("CoWR", "Wx1 Rx2 | Wx2 ; x1", NEVER),
    ("lost update", "Ux0 | Ux0", NEVER),
    ("MP through an update", "Wx1 Wy1 | Uy1 | Ry2 Rx0", IF_RELAXED),
    // The fault in oneshot that docs/loom.md describes. `x` is the state, and `y` says that it is freed.
    ("waiting for one's own write", "Ux0 Ry1 Ux2 | Ux1 Rx2 Wy1", ALWAYS),
];

/// Tests with mixed orderings. An access that names none is relaxed.
const MIXED: [(&str, &str, Verdict); 20] = [
    ("a store inside an update", "Ux0 | Wx2 ; x1", Forbidden),
    ("SB, one fence", "Wx1 F.sc Ry0 | Wy1 Rx0", Allowed),
    ("SB, a fence against SC accesses", "Wx1 F.sc Ry0 | Wy1.sc Rx0.sc", Forbidden),
    ("SB, one load not SC", "Wx1.sc Ry0.acq | Wy1.sc Rx0.sc", Allowed),
    ("SB+rfis", "Wx1.rel Rx1.sc Ry0.sc | Wy1.rel Ry1.sc Rx0.sc", Allowed),
    ("MP, release only", "Wx1 Wy1.rel | Ry1 Rx0", Allowed),
    ("MP, acquire only", "Wx1 Wy1 | Ry1.acq Rx0", Allowed),
    ("MP, release fence", "Wx1 F.rel Wy1 | Ry1.acq Rx0", Forbidden),
    ("MP, acquire fence", "Wx1 Wy1.rel | Ry1 F.acq Rx0", Forbidden),
    ("MP, fences exchanged", "Wx1 F.acq Wy1 | Ry1 F.rel Rx0", Allowed),
    ("IRIW-acq-sc", "Wx1.sc | Rx1.acq Ry0.sc | Ry1.acq Rx0.sc | Wy1.sc", Allowed),
    ("RWC+acq+sc", "Wx1.sc | Rx1.acq Ry0.sc | Wy1.sc Rx0.sc", Allowed),
    ("W+RWC, fences", "Wx1 Wz1.rel | Rz1.acq F.sc Ry0 | Wy1 F.sc Rx0", Forbidden),
    ("W+RWC, SC across hb", "Wx1.sc Wz1.rel | Rz1.acq Ry0.sc | Wy1.sc Rx0.sc", Forbidden),
    ("Z6.U, mixed", "Wx1.sc Wy1.rel | Uy1.sc Ry3 | Wy3.sc Rx0.sc", Allowed),
    ("WWmerge", "Rx2.acq Ry0.sc | Wx1.sc Wx2.sc | Wy1.sc Rx0.sc", Allowed),
    ("release sequence, update", "Wx1 Wy1.rel | Uy1 | Ry2.acq Rx0", Forbidden),
    ("release sequence, own update", "Wx1 Wy1.rel Uy1 | Ry2.acq Rx0", Forbidden),
    ("release sequence, other's store", "Wx1 Wy1.rel | Ry1 Wy2 | Ry2.acq Rx0", Allowed),
    // C++11 and the RC11 paper forbid this one, and C++20 allows it.
    ("release sequence, own store", "Wx1 Wy1.rel Wy2 | Ry2.acq Rx0", Allowed),
];

fn assert_verdicts(outcomes_of: impl Fn(&Program) -> Tally) {
    let uniform = SHAPES.iter().flat_map(|&(name, text, verdicts)| {
        let cases = STRENGTHS.into_iter().zip(verdicts);
        cases.map(move |(strength, verdict)| (name, text, strength, verdict))
    });
    let mixed = MIXED.map(|(name, text, verdict)| (name, text, Strength::Relaxed, verdict));
    let mut wrong = Vec::new();
    for (name, text, strength, expected) in uniform.chain(mixed) {
        let litmus = Litmus::parse(text, strength);
        if litmus.is_shown_in(&outcomes_of(&litmus.program)) != (expected == Allowed) {
            wrong
                .push(format!("{name} ({strength:?}) should be {expected:?}:\n{}", litmus.program));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[test]
fn the_oracle_gives_the_known_verdicts() {
    assert_verdicts(oracle::executions);
}

#[test]
fn the_checker_gives_the_known_verdicts() {
    assert_verdicts(|program| explore(program, Search::Exhaustive).runs);
}

#[test]
fn the_oracle_gives_the_counts_worked_out_by_hand() {
    let count = |threads| oracle::executions(&Program { threads }).values().sum::<u64>();
    let parse = |text, strength| Litmus::parse(text, strength).program.threads;
    assert_eq!(count(parse(SB, Strength::Relaxed)), 4);
    assert_eq!(count(parse(SB, Strength::SeqCst)), 3);
    assert_eq!(count(parse("Wx1 | Wx1 | Wx1", Strength::Relaxed)), 6);
    assert_eq!(count(parse("Ux0 Ux0 | Ux0 Ux0", Strength::Relaxed)), 6);

    // Either one succeeds and the other sees its write. If they are weak, the other may also fail
    // on the initial value, and so may both.
    let cas = |is_weak| Op::Cas {
        at: 0,
        expected: 0,
        new: 1,
        success: Relaxed,
        failure: Relaxed,
        is_weak,
    };
    assert_eq!(count(vec![vec![cas(false)]; 2]), 2);
    assert_eq!(count(vec![vec![cas(true)]; 2]), 5);

    // The order of the critical sections decides everything else.
    let load = Op::Load { at: 0, order: Relaxed };
    let store = Op::Store { at: 0, value: 1, order: Relaxed };
    assert_eq!(count(vec![vec![Op::Lock(0), load, store, Op::Unlock(0)]; 3]), 6);
}

#[test]
fn interleavings_keep_to_their_bound() {
    let program = Litmus::parse(SB, Strength::SeqCst).program;
    assert_eq!(interleavings::outcomes(&program, 0).len(), 2);
    assert_eq!(interleavings::outcomes(&program, 1).len(), 3);
}

#[test]
fn sampling_finds_the_weak_outcomes() {
    for text in [SB, MP, TWO_PLUS_TWO_W] {
        let litmus = Litmus::parse(text, Strength::Relaxed);
        let sampled = explore(&litmus.program, Search::Samples(1000));
        assert!(litmus.is_shown_in(&sampled.runs), "no sample shows {text}");
    }
}
