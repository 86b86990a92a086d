//! What an execution does differently for a test that was written for loom.
//!
//! Such a test must keep its verdict, and must not take longer. So it gets loom's limit on branches
//! and its exploration controls, and spurious events only when its rules ask for one. The other modules
//! ask `is_loom_test` where they switch threads less often, or order memory as loom does.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;

use latchwork_facade::model::{AtomicOp, Exploration, Object, Site};

use super::yields::Yielder;
use super::{Creation, Execution, ID_BITS, Resource};
use crate::explore::limits::line_of;
use crate::explore::schedule::Transitions;
use crate::explore::trace::Action;
use crate::types::limit::Omission;
use crate::types::loom_rules::{Behaviours, LoomRules};
use crate::types::ordering_change::{Role, Strength};
use crate::types::rules::TOO_MANY_STEPS;

/// We count branches in another way than loom, and a test that it finishes must not run out of them.
const BRANCH_ALLOWANCE: usize = 2;

/// See [`Object::tag`].
const ONLY_CREATED: u64 = 0b11 << 62;

/// The state of one execution of a loom test.
pub(super) struct LoomExecution {
    exploration: Cell<Exploration>,
    pub branches: Cell<usize>,
    pub has_had_spurious_event: Cell<bool>,
    /// An object that is yet to be used has the index of one of these in its tag.
    creations: RefCell<Vec<Creation>>,
    /// By actor.
    pub yielders: RefCell<Vec<Yielder>>,
}

impl LoomExecution {
    pub(super) fn new(rules: &LoomRules) -> Self {
        let exploration = if rules.starts_exploring { Exploration::On } else { Exploration::Off };
        Self {
            exploration: Cell::new(exploration),
            branches: Cell::new(0),
            has_had_spurious_event: Cell::new(false),
            creations: RefCell::default(),
            yielders: RefCell::default(),
        }
    }
}

impl Execution {
    pub(super) fn loom(&self) -> Option<(&LoomExecution, &LoomRules)> {
        self.loom_test.as_ref().zip(self.search.scenario.loom_rules.as_ref())
    }

    pub(crate) fn is_loom_test(&self) -> bool {
        self.loom_test.is_some()
    }

    /// See [`Behaviours::Loom`].
    pub(crate) fn keeps_to_loom(&self) -> bool {
        self.loom().is_some_and(|(_, rules)| rules.behaviours == Behaviours::Loom)
    }

    /// Whether this is a loom test that has yet to start a second thread.
    pub(super) fn is_lone_loom_thread(&self) -> bool {
        self.is_loom_test() && self.names.borrow().len() == 1
    }

    /// Reports a use that is only the echo of one that the same operation has reported, or that no
    /// call in loom's interface can notice.
    pub(super) fn uses_unless_loom(&self, resource: Resource, writes: bool) {
        if !self.is_loom_test() {
            self.uses(resource, writes);
        }
    }

    /// Tells the automatic focus something that only a loom test's search uses.
    pub(super) fn update_loom_transitions(&self, mut update: impl FnMut(&mut Transitions)) {
        if self.is_loom_test() {
            self.engine.with_transitions(&mut update);
        }
    }

    /// Ends a search of graphs, since the test has done something that only a schedule can describe.
    pub(super) fn require_schedules(&self) {
        self.engine.graph_search().inspect(|search| search.hand_over_to_schedules());
    }

    /// A test may make thousands of atomics and use a few, so an object gets no number until then.
    pub(super) fn tag_creation(&self) -> u64 {
        let Some(test) = &self.loom_test else { return 0 };
        let creations = &mut *test.creations.borrow_mut();
        let creation = self.engine.creation(self.actor.get());
        if creations.last() != Some(&creation) {
            creations.push(creation);
        }
        ONLY_CREATED | self.serial << ID_BITS | (creations.len() as u64 - 1)
    }

    /// For an object that has no number yet.
    pub(super) fn creation_of(&self, object: &Object) -> Option<Creation> {
        let index = object.tag() ^ (ONLY_CREATED | self.serial << ID_BITS);
        self.loom_test.as_ref()?.creations.borrow().get(usize::try_from(index).ok()?).copied()
    }

    /// Whether the search is to try the alternatives to what happens now.
    pub(crate) fn is_exploring(&self) -> bool {
        self.loom_test.as_ref().is_none_or(|test| test.exploration.get() == Exploration::On)
    }

    pub(super) fn change_exploration(&self, exploration: Exploration) {
        let Some((test, _)) = self.loom() else { return };
        if test.exploration.get() != Exploration::OffForGood {
            test.exploration.set(exploration);
        }
        self.job_state.omit(Omission::ExplorationOff, String::new);
        // A graph has no one moment at which that happens.
        self.require_schedules();
    }

    /// Whether a wait may end, or a weak compare-and-swap fail, for no reason.
    pub(super) fn allows_spurious_event(&self) -> bool {
        let Some((test, rules)) = self.loom() else { return true };
        // Until a second thread exists, a test is only checking what each call returns.
        if self.is_lone_loom_thread() || !self.is_exploring() {
            return false;
        }
        if rules.behaviours != Behaviours::Spurious {
            self.job_state.omit(Omission::BeyondLoom, String::new);
        }
        rules.behaviours == Behaviours::Spurious && !test.has_had_spurious_event.get()
    }

    pub(super) fn note_spurious_event(&self) {
        self.loom_test.as_ref().inspect(|test| test.has_had_spurious_event.set(true));
    }

    /// The ordering that is left to an operation under the audit of loom tests.
    pub(super) fn audited_order(&self, site: Site, role: Role, order: Ordering) -> Ordering {
        let Some((_, rules)) = self.loom() else { return order };
        if rules.surveys && order != Ordering::Relaxed {
            self.job_state.orderings().insert((site, role, Strength::of(order)));
        }
        rules.weakened.as_ref().map_or(order, |change| change.applied_to(site, role, order))
    }

    pub(super) fn loom_op<'a>(&self, site: Site, op: AtomicOp<'a>) -> AtomicOp<'a> {
        let audited = |role, order| self.audited_order(site, role, order);
        match op {
            AtomicOp::Load(order) => AtomicOp::Load(audited(Role::Load, order)),
            AtomicOp::Store(value, order) => AtomicOp::Store(value, audited(Role::Store, order)),
            AtomicOp::Modify { success, failure, expected, change, has_failed_spuriously } => {
                AtomicOp::Modify {
                    success: audited(Role::Update, success),
                    failure: expected.map_or(failure, |_| audited(Role::Load, failure)),
                    expected,
                    change,
                    has_failed_spuriously: has_failed_spuriously
                        .filter(|_| self.allows_spurious_event()),
                }
            }
        }
    }

    /// Counts the step that has just been recorded, and notices if it is part of a wait.
    pub(super) fn check_last_loom_step(&self) {
        let steps = self.steps.borrow();
        let step = steps.last().expect("it has just been recorded");
        let (site, is_repeated_read) = (step.site, self.is_repeated_read(step));
        let is_branch = !matches!(
            step.action,
            Action::Touches { .. } | Action::Unlocks | Action::Fence(_) | Action::Reaches(_)
        );
        drop(steps);
        if is_branch {
            self.count_branch(site);
        }
        if is_repeated_read {
            self.follow_repeated_read(site);
        }
    }

    /// Counts a point at which loom would choose the next thread.
    pub(super) fn count_branch(&self, site: Site) {
        let Some((test, rules)) = self.loom() else { return };
        test.branches.set(test.branches.get() + 1);
        if test.branches.get() > rules.max_branches.saturating_mul(BRANCH_ALLOWANCE) {
            let (place, max) = (line_of(site), rules.max_branches);
            let advice = "Make sure that each loop can end, or raise `max_branches`";
            self.fail(
                TOO_MANY_STEPS,
                format!(
                    "an execution passed {max} branches, and was still going at {place}. {advice}"
                ),
            );
        }
    }
}
