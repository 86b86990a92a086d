//! Runs a program under sequential consistency, in every schedule within a preemption bound.
//!
//! A preemption is a switch away from a thread that could have taken another step. A weak
//! compare-and-swap never fails spuriously here.

use std::collections::BTreeSet;
use std::mem::replace;

use crate::oracle::program::{ATOMICS, Cursor, MUTEXES, Op, Outcome, Program, Read};

#[derive(Clone)]
struct State {
    cursors: Vec<Cursor>,
    memory: [u32; ATOMICS],
    is_locked: [bool; MUTEXES],
}

impl State {
    /// The state after the thread's next step, or `None` if it has ended or is blocked.
    fn after_step(&self, program: &Program, thread: usize) -> Option<Self> {
        let mut next = self.clone();
        let Self { cursors, memory, is_locked } = &mut next;
        let cursor = &mut cursors[thread];
        match cursor.advance(&program.threads[thread])? {
            Op::Load { at, .. } => cursor.reads.push(Read::Value(memory[at])),
            Op::Store { at, value, .. } => memory[at] = value,
            Op::Swap { at, value, .. } => {
                cursor.reads.push(Read::Value(replace(&mut memory[at], value)));
            }
            Op::Add { at, value, .. } => {
                cursor.reads.push(Read::Value(memory[at]));
                memory[at] += value;
            }
            Op::Cas { at, expected, new, .. } if memory[at] == expected => {
                cursor.reads.push(Read::Cas(Ok(replace(&mut memory[at], new))));
            }
            Op::Cas { at, .. } => cursor.reads.push(Read::Cas(Err(memory[at]))),
            Op::Fence(_) => {}
            Op::Lock(mutex) if is_locked[mutex] => return None,
            Op::Lock(mutex) => is_locked[mutex] = true,
            Op::Unlock(mutex) => is_locked[mutex] = false,
            Op::StoreLast { .. } | Op::OnlyIfLast(_) => unreachable!("the cursor resolves these"),
        }
        Some(next)
    }
}

/// The outcomes of the schedules with at most this many preemptions. The program must not deadlock.
pub(crate) fn outcomes(program: &Program, preemptions: u8) -> BTreeSet<Outcome> {
    let threads = program.threads.len();
    let start = State {
        cursors: vec![Cursor::default(); threads],
        memory: [0; ATOMICS],
        is_locked: [false; MUTEXES],
    };
    let mut outcomes = BTreeSet::new();
    let mut pending = vec![(start, None, preemptions)];
    while let Some((state, running, budget)) = pending.pop() {
        let steps: Vec<(usize, State)> = (0..threads)
            .filter_map(|thread| Some((thread, state.after_step(program, thread)?)))
            .collect();
        if steps.is_empty() {
            let reads = state.cursors.into_iter().map(|cursor| cursor.reads).collect();
            outcomes.insert(Outcome { reads, finals: state.memory });
        }
        let could_continue = steps.iter().any(|&(thread, _)| Some(thread) == running);
        for (thread, next) in steps {
            let is_preemption = could_continue && Some(thread) != running;
            if let Some(budget) = budget.checked_sub(u8::from(is_preemption)) {
                pending.push((next, Some(thread), budget));
            }
        }
    }
    outcomes
}
