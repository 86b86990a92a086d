//! Notes what the audit could weaken in a job, and whether that could make any difference there.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use latchwork_facade::model::{Hold, Site};

use super::grown_to;
use super::trace::{Action, Recorded};
use crate::types::change::{Change, Place, Reached, Surveyed};

/// A bit for each actor.
#[derive(Clone, Copy, Default)]
struct Users {
    all: u32,
    /// Those who wrote the atomic, or held the lock exclusively.
    writers: u32,
}

/// Actors past the 32nd share bits with earlier ones.
fn bit_of(actor: usize) -> u32 {
    1 << (actor % 32)
}

#[derive(Default)]
pub(super) struct Survey {
    /// By the site's address, with whether the change could matter.
    reached: BTreeMap<(usize, Change), (Site, bool)>,
    steps: u64,
    has_lost_power: bool,
}

impl Survey {
    fn note(&mut self, site: Site, change: Change, could_matter: bool) {
        let key = (std::ptr::from_ref(site).addr(), change);
        self.reached.entry(key).or_insert((site, false)).1 |= could_matter;
    }

    pub(super) fn note_sync(&mut self, site: Site) {
        self.note(site, Change::IgnoreSync, true);
    }

    pub(super) fn note_power_loss(&mut self) {
        self.has_lost_power = true;
    }

    /// A lock or an ordering can matter only if another actor uses the object, and one writes.
    pub(super) fn note_execution(&mut self, steps: &[Recorded]) {
        self.steps += steps.len() as u64;
        let mut users = Vec::<Users>::new();
        let uses = || steps.iter().filter_map(|step| Some((step, step.actor?, writes(step)?)));
        for (step, actor, writes) in uses() {
            let users = grown_to(&mut users, step.object.expect("a use has an object"));
            users.all |= bit_of(actor);
            users.writers |= if writes { bit_of(actor) } else { 0 };
        }
        for (step, actor, writes) in uses() {
            let users = users[step.object.expect("a use has an object")];
            let has_rival = if writes { users.all } else { users.writers } & !bit_of(actor) != 0;
            changes(&step.action).iter().for_each(|&it| self.note(step.site, it, has_rival));
        }
        for step in steps.iter().filter(|step| matches!(step.action, Action::Fence(_))) {
            self.note(step.site, Change::DropFence, true);
        }
    }

    pub(super) fn finish(&self) -> Surveyed {
        let reached = self.reached.iter().map(|(&(_, change), &(site, could_matter))| Reached {
            place: Place::from(site),
            change,
            could_matter: could_matter && (change != Change::IgnoreSync || self.has_lost_power),
        });
        Surveyed { reached: reached.collect(), steps: self.steps }
    }
}

/// `None` for a step that neither takes a lock nor uses an atomic.
fn writes(step: &Recorded) -> Option<bool> {
    match step.action {
        Action::Load { .. } => Some(false),
        Action::Store { .. } | Action::Modify { .. } => Some(true),
        Action::Locks(hold) | Action::FailsToLock(hold) => Some(hold != Hold::Shared),
        _ => None,
    }
}

fn changes(action: &Action) -> &'static [Change] {
    let order: Ordering = match *action {
        Action::Load { order, .. } | Action::Store { order, .. } | Action::Modify { order, .. } => {
            order
        }
        Action::Locks(Hold::Exclusive) => return &[Change::SkipLock, Change::ShareLock],
        _ => return &[Change::SkipLock],
    };
    Change::steps_down_from(order)
}
