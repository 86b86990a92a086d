//! A brute-force oracle for RC11, with the release sequences of C++20. It uses only std.
//!
//! RC11 is defined in "Repairing Sequential Consistency in C/C++11" (Lahav, Vafeiadis, Kang, Hur
//! and Dreyer, PLDI 2017). The oracle builds every graph of a program's events, with every choice
//! of the write that each read sees and of the modification order. It keeps those that satisfy the
//! paper's axioms.

mod axioms;
mod candidates;
pub(crate) mod program;
mod relation;

use std::collections::BTreeMap;

use axioms::Graph;
use program::{Outcome, Program};

/// How many executions end in each outcome.
pub(crate) type Tally = BTreeMap<Outcome, u64>;

/// Counts the consistent executions of `program` in which every thread ends.
pub(crate) fn executions(program: &Program) -> Tally {
    let mut tally = Tally::new();
    for candidate in candidates::of(program) {
        let graph = Graph::new(&candidate.events);
        graph.for_each_modification_order(&mut |mo| {
            if graph.is_consistent(mo) {
                let outcome = Outcome {
                    reads: candidate.reads.clone(),
                    finals: std::array::from_fn(|atomic| graph.final_value(atomic, mo)),
                };
                *tally.entry(outcome).or_default() += 1;
            }
        });
    }
    tally
}
