//! Judges a concurrent history against a sequential model.
//!
//! This is Wing and Gong's search with Lowe's cache: extend a legal order by any operation that
//! nothing unplaced must precede, and never visit the same set of operations and state twice.
//! Linearizability is local, so check independent keys one at a time.

use std::collections::HashSet;
use std::hash::Hash;

/// A sequential specification. A value of this type is one state.
pub trait Model: Clone + Eq + Hash {
    /// A call together with what it returned.
    type Operation;

    /// The next state, or `None` if the operation could not have returned that here.
    fn step(&self, operation: &Self::Operation) -> Option<Self>;

    /// Whether the step to `next` can rule out no order of the other operations, as a read cannot.
    /// The search then takes it at once, which spares it every subset of such steps.
    fn is_harmless(&self, _operation: &Self::Operation, _next: &Self) -> bool {
        false
    }
}

/// An operation, with the times between which it took effect.
#[derive(Clone, Debug)]
pub struct Timed<Operation> {
    /// What was done.
    pub operation: Operation,
    /// When it began, on any clock that the whole history shares.
    pub called: u64,
    /// `None` if the outcome is unknown: it may take effect at any later time, or never.
    pub returned: Option<u64>,
}

/// Whether some order of the operations respects both real time and the model.
pub fn is_linearizable<M: Model>(initial: M, history: &[Timed<M::Operation>]) -> bool {
    let mut calls: Vec<_> = history.iter().collect();
    calls.sort_by_key(|call| call.called);
    let start = (vec![0u64; calls.len().div_ceil(64)], initial);
    let mut seen = HashSet::new();
    let mut stack = vec![start];
    while let Some((placed, state)) = stack.pop() {
        let unplaced =
            || calls.iter().enumerate().filter(|(n, _)| placed[n / 64] >> (n % 64) & 1 == 0);
        let Some(deadline) = unplaced().filter_map(|(_, call)| call.returned).min() else {
            return true;
        };
        let mut candidates: Vec<_> =
            unplaced().take_while(|(_, call)| call.called <= deadline).collect();
        // The last pushed is tried first, and the earliest to return is the likeliest to be next.
        candidates.sort_by_key(|(_, call)| std::cmp::Reverse(call.returned.unwrap_or(u64::MAX)));
        let mut steps = Vec::new();
        for (n, call) in candidates {
            let Some(next_state) = state.step(&call.operation) else { continue };
            if state.is_harmless(&call.operation, &next_state) {
                steps = vec![(n, next_state)];
                break;
            }
            steps.push((n, next_state));
        }
        for (n, next_state) in steps {
            let mut next = (placed.clone(), next_state);
            next.0[n / 64] |= 1 << (n % 64);
            if seen.insert(next.clone()) {
                stack.push(next);
            }
        }
    }
    false
}

/// The index of the first call to return that no order of the calls so far can explain.
pub fn first_unexplained<M: Model<Operation: Clone>>(
    initial: &M,
    history: &[Timed<M::Operation>],
) -> Option<usize> {
    let is_explained_at = |now: u64| {
        let begun = history.iter().filter(|call| call.called <= now).cloned();
        let so_far =
            |call: Timed<_>| Timed { returned: call.returned.filter(|&it| it <= now), ..call };
        is_linearizable(initial.clone(), &Vec::from_iter(begun.map(so_far)))
    };
    if is_linearizable(initial.clone(), history) {
        return None;
    }
    let returns = history.iter().enumerate().filter_map(|(n, call)| Some((call.returned?, n)));
    let mut returns: Vec<_> = returns.collect();
    returns.sort_unstable();
    returns.into_iter().find(|&(now, _)| !is_explained_at(now)).map(|(_, n)| n)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Register(u8);

    #[derive(Clone, Copy, Debug)]
    enum Access {
        Write(u8),
        Read(u8),
    }
    use Access::{Read, Write};

    impl Model for Register {
        type Operation = Access;

        fn step(&self, access: &Access) -> Option<Self> {
            match *access {
                Write(value) => Some(Self(value)),
                Read(value) => (value == self.0).then_some(Self(value)),
            }
        }

        fn is_harmless(&self, access: &Access, _: &Self) -> bool {
            matches!(access, Read(_))
        }
    }

    fn culprit(calls: &[(Access, u64, Option<u64>)]) -> Option<usize> {
        let timed = |&(operation, called, returned)| Timed { operation, called, returned };
        first_unexplained(&Register(0), &calls.iter().map(timed).collect::<Vec<_>>())
    }

    fn judge(calls: &[(Access, u64, Option<u64>)]) -> bool {
        culprit(calls).is_none()
    }

    #[test]
    fn the_first_read_that_goes_back_is_blamed() {
        let slow_write = (Write(1), 0, Some(9));
        let fresh = (Read(1), 1, Some(2));
        let calls = [(Read(0), 5, Some(6)), slow_write, (Read(0), 3, Some(4)), fresh];
        assert_eq!(culprit(&calls), Some(2));
    }

    #[test]
    fn a_read_may_be_stale_only_while_the_write_is_in_progress() {
        assert!(judge(&[(Write(1), 0, Some(3)), (Read(0), 1, Some(2))]));
        assert!(!judge(&[(Write(1), 0, Some(1)), (Read(0), 2, Some(3))]));
    }

    #[test]
    fn a_value_once_seen_does_not_go_back() {
        assert!(!judge(&[(Write(1), 0, Some(9)), (Read(1), 1, Some(2)), (Read(0), 3, Some(4))]));
    }

    #[test]
    fn an_unknown_write_may_happen_late_or_never_but_not_early() {
        assert!(judge(&[(Write(1), 0, None), (Read(0), 1, Some(2))]));
        assert!(judge(&[(Write(1), 0, None), (Read(0), 1, Some(2)), (Read(1), 3, Some(4))]));
        assert!(!judge(&[(Read(1), 0, Some(1)), (Write(1), 2, None)]));
    }

    #[test]
    fn many_overlapping_reads_are_not_tried_in_every_subset() {
        let mut calls = vec![(Read(0), 0, Some(9)); 64];
        calls.push((Read(1), 1, Some(2)));
        assert_eq!(culprit(&calls), Some(64));
    }

    /// Tries every order, with no cache and no pruning.
    fn by_brute_force(state: &Register, calls: &[(Access, u64, Option<u64>)]) -> bool {
        calls.iter().all(|call| call.2.is_none())
            || (0..calls.len()).any(|n| {
                let mut rest = calls.to_vec();
                let (access, called, _) = rest.remove(n);
                rest.iter().all(|other| other.2.is_none_or(|returned| returned >= called))
                    && state.step(&access).is_some_and(|next| by_brute_force(&next, &rest))
            })
    }

    #[test]
    fn agrees_with_brute_force() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut verdicts = [0, 0];
        for _ in 0..3000 {
            let call = |_| {
                let value = random.u8(..2);
                let called = random.u64(..12);
                let returned = (random.u8(..8) > 0).then(|| called + random.u64(..4));
                (if random.bool() { Write(value) } else { Read(value) }, called, returned)
            };
            let calls: Vec<_> = (0..7).map(call).collect();
            assert_eq!(judge(&calls), by_brute_force(&Register(0), &calls), "{calls:?}");
            verdicts[usize::from(judge(&calls))] += 1;
        }
        assert!(verdicts.iter().all(|&count| count > 500), "{verdicts:?}");
    }
}
