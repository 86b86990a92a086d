//! Lets a filter with a long run of ORs or of ANDs evaluate only a few of its branches for each row.
//!
//! A branch is *decisive* if it settles the run: true for OR, and false for AND. Most branches of a
//! long run test one expression, the *subject*, against constants, and so can be decisive only if
//! the subject has certain keys. Those keys are the branch's *guard*. The guards are sorted once,
//! and each row looks up its own keys among them.
//!
//! For example, in `(a = 1 AND b = 5) OR (a = 2 AND b = 5) OR ...` the guards are the keys 1, 2, ...
//! of `a`. A row whose `a` is 2 evaluates only the second branch.
//!
//! # Rules
//!
//! 1. If a subject is not null, has no null element and misses a guard, the branch has the opposite
//!    of the decisive value. With a null it may be null instead, but is still not decisive.
//! 2. A filter asks only whether it is true, or under a NOT whether it is false. That value is the
//!    *wanted* one. A dispatched run gives it exactly when the plain run would, and otherwise gives
//!    the opposite, never null.
//! 3. Branches are evaluated in their written order, and none that the plain run would not reach.
//!    So dispatch can skip an error, as an index does by skipping a row, but never adds one. The only
//!    exception is that a subject's value counts once more against the limit on values made.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::elements::Elements;
use super::node::{Constant, ExprNode, Op};
use super::spans::KeyRanges;
use crate::value::Value;

/// A shorter run is quicker to evaluate as it is.
const MIN_BRANCHES: usize = 16;
/// The most subjects in one run. The branches that test only others have no guard.
const MAX_SUBJECTS: usize = 16;

/// The guards of one run's branches.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dispatch {
    /// True for a run of ORs, and false for one of ANDs.
    pub decisive: bool,
    wanted: bool,
    subjects: Vec<Subject>,
    /// The positions of the branches that every row must evaluate.
    unguarded: Vec<usize>,
}

/// Which keys of a subject's value are looked up.
#[derive(Clone, Copy, Debug, PartialEq)]
enum KeyKind {
    Whole,
    Elements,
}

#[derive(Clone, Debug, PartialEq)]
struct Subject {
    node: ExprNode,
    kind: KeyKind,
    /// Sorted by their starts.
    ranges: Vec<GuardRange>,
}

#[derive(Clone, Debug, PartialEq)]
struct GuardRange {
    keys: Range<Vec<u8>>,
    branch: usize,
    /// The position of the range that ends last, among this one and those before it.
    ends_last: usize,
}

struct Guard {
    /// A position in `Dispatch::subjects`.
    subject: usize,
    ranges: Vec<Range<Vec<u8>>>,
}

/// Replaces the long runs at the top of a condition, of which it matters only whether it is
/// `wanted`.
pub(super) fn install(condition: &mut ExprNode, wanted: bool) {
    let wanted = match condition.op {
        Op::Not => !wanted,
        Op::And | Op::Or => wanted,
        _ => return,
    };
    if condition.args.len() >= MIN_BRANCHES {
        let dispatch = Dispatch::new(&condition.args, condition.op == Op::Or, wanted);
        if !dispatch.subjects.is_empty() {
            condition.op = Op::Dispatch(Box::new(dispatch));
        }
    }
    condition.args.iter_mut().for_each(|arg| install(arg, wanted));
}

impl Dispatch {
    fn new(branches: &[ExprNode], decisive: bool, wanted: bool) -> Self {
        let mut this = Self { decisive, wanted, subjects: Vec::new(), unguarded: Vec::new() };
        let choices = Vec::from_iter(branches.iter().map(|branch| this.guards(branch, decisive)));

        // A branch with several guards takes the one that it shares with the fewest others.
        let mut uses = BTreeMap::<_, usize>::new();
        for guard in choices.iter().flatten() {
            guard.starts().for_each(|start| *uses.entry(start).or_default() += 1);
        }
        let sharing = |guard: &&Guard| guard.starts().map(|start| uses[&start]).sum::<usize>();
        for (branch, guards) in choices.iter().enumerate() {
            let Some(guard) = guards.iter().min_by_key(sharing) else {
                this.unguarded.push(branch);
                continue;
            };
            let ranges = guard.ranges.iter().cloned();
            let ranges = ranges.map(|keys| GuardRange { keys, branch, ends_last: 0 });
            this.subjects[guard.subject].ranges.extend(ranges);
        }
        this.subjects.retain(|subject| !subject.ranges.is_empty());
        this.subjects.iter_mut().for_each(Subject::sort);
        this
    }

    /// Returns guards, any one of which must be hit for `branch` to have the value `truth`.
    fn guards(&mut self, branch: &ExprNode, truth: bool) -> Vec<Guard> {
        let mut tests = Vec::new();
        necessary_tests(branch, truth, &mut tests);
        let mut guards = Vec::new();
        let mut by_subject = BTreeMap::<usize, Vec<KeyRanges>>::new();
        for test in &tests {
            let Some(node) = test.args.iter().find(|arg| arg.as_constant().is_none()) else {
                continue;
            };
            if let Some(ranges) = KeyRanges::of(node, test) {
                if let Some(subject) = self.subject(node, KeyKind::Whole) {
                    by_subject.entry(subject).or_default().push(ranges);
                }
            } else if let Some(elements) = Elements::of(node, test)
                && let Some(subject) = self.subject(node, KeyKind::Elements)
            {
                let parts = match elements {
                    Elements::All(parts) => parts,
                    other => vec![other],
                };
                guards.extend(parts.iter().map(|part| Guard::of_elements(subject, part)));
            }
        }
        for (subject, all) in by_subject {
            // A row would hit most of the guards that are open at one end.
            let shared = KeyRanges::intersection(all.into_iter().map(Some));
            let bounded = shared.filter(|it| it.bounds() == 2);
            guards.extend(bounded.map(|it| Guard { subject, ranges: it.ranges }));
        }
        // A subject that is left with no ranges is dropped, and its nulls would go unnoticed.
        guards.retain(|guard| !guard.ranges.is_empty());
        guards
    }

    /// Returns the subject's position, adding it if it is new and there is room.
    fn subject(&mut self, node: &ExprNode, kind: KeyKind) -> Option<usize> {
        let known = self.subjects.iter().position(|it| it.kind == kind && it.node == *node);
        known.or_else(|| {
            (self.subjects.len() < MAX_SUBJECTS).then(|| {
                self.subjects.push(Subject { node: node.clone(), kind, ranges: Vec::new() });
                self.subjects.len() - 1
            })
        })
    }

    /// Returns the positions of the branches that a row must evaluate, in order, or `None` if that
    /// is all of them. `evaluate` gives a subject's value for the row, or `None` if it fails.
    pub(super) fn select<'a>(
        &'a self,
        evaluate: &mut dyn FnMut(&'a ExprNode) -> Option<Cow<'a, Value>>,
    ) -> Option<impl Iterator<Item = usize> + use<'a>> {
        let mut hit = Vec::new();
        for subject in &self.subjects {
            let value = evaluate(&subject.node)?;
            let has_null = match (&*value, subject.kind) {
                (Value::Array(elements), KeyKind::Elements) => elements.iter().any(Value::is_null),
                (value, _) => value.is_null(),
            };
            if has_null && self.is_decided_by(None) {
                return None;
            }
            match subject.kind {
                KeyKind::Whole => subject.find(&value.key(), &mut hit),
                KeyKind::Elements => {
                    value.elements().iter().for_each(|element| subject.find(element, &mut hit));
                }
            }
        }
        hit.sort_unstable();
        hit.dedup();
        // Merge lazily, since an early branch may decide the run.
        let mut hit = hit.into_iter().peekable();
        let mut unguarded = self.unguarded.iter().copied().peekable();
        Some(std::iter::from_fn(move || {
            let is_first = |branch: &usize| unguarded.peek().is_none_or(|other| branch < other);
            hit.next_if(is_first).or_else(|| unguarded.next())
        }))
    }

    /// Whether a branch with this value ends the run. A null counts as the value that is not
    /// wanted (rule 2).
    pub(super) fn is_decided_by(&self, truth: Option<bool>) -> bool {
        truth.unwrap_or(!self.wanted) == self.decisive
    }
}

/// Adds to `tests` some single tests that are all true whenever `node` has the value `truth`. None
/// has a null among its constants, so each is null only if its subject makes it so (rule 1).
fn necessary_tests<'a>(node: &'a ExprNode, truth: bool, tests: &mut Vec<Cow<'a, ExprNode>>) {
    let is_null = |arg: &ExprNode| arg.as_constant().is_some_and(Value::is_null);
    match (&node.op, truth) {
        (Op::Not, _) => necessary_tests(&node.args[0], !truth, tests),
        (Op::And, true) | (Op::Or, false) => {
            node.args.iter().for_each(|arg| necessary_tests(arg, truth, tests));
        }
        _ if node.args.iter().any(is_null) => {}
        (Op::InSorted(Constant(Value::Array(list))), _) if list.iter().any(Value::is_null) => {}
        (Op::Between, _) if node.args[1..].iter().any(|arg| arg.as_constant().is_none()) => {}
        (Op::Compare(how), false) => {
            let mut negated = node.clone();
            negated.op = Op::Compare(how.negated());
            tests.push(Cow::Owned(negated));
        }
        (Op::Compare(_) | Op::Between | Op::InSorted(_) | Op::Any(_) | Op::Call(_), true) => {
            tests.push(Cow::Borrowed(node));
        }
        _ => {}
    }
}

impl Guard {
    fn of_elements(subject: usize, elements: &Elements) -> Self {
        let mut cover = Vec::new();
        elements.cover(&mut cover);
        // Appending a zero gives the smallest byte string that sorts after the element.
        let ranges = cover.into_iter().map(|element| element.to_vec()..[element, &[0]].concat());
        Self { subject, ranges: ranges.collect() }
    }

    fn starts(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.ranges.iter().map(|range| (self.subject, &range.start[..]))
    }
}

impl Subject {
    fn sort(&mut self) {
        self.ranges.sort_by(|left, right| left.keys.start.cmp(&right.keys.start));
        let mut ends_last = 0;
        for at in 0..self.ranges.len() {
            if self.ranges[at].keys.end > self.ranges[ends_last].keys.end {
                ends_last = at;
            }
            self.ranges[at].ends_last = ends_last;
        }
    }

    /// Adds to `hit` the branch of each range that holds `key`.
    fn find(&self, key: &[u8], hit: &mut Vec<usize>) {
        let ends_after = |range: &&GuardRange| *range.keys.end > *key;
        let started = self.ranges.partition_point(|range| *range.keys.start <= *key);
        let earlier = self.ranges[..started].iter().rev();
        let in_reach = earlier.take_while(|range| ends_after(&&self.ranges[range.ends_last]));
        hit.extend(in_reach.filter(ends_after).map(|range| range.branch));
    }
}
