//! Things that may or may not happen: timeouts, spurious wake-ups and spurious failures.
//!
//! Each is limited at each line of each actor, since a loop that retries would otherwise make the
//! search endless.

use latchwork_facade::model::{Chance, Site};

use super::{Execution, Resource};
use crate::explore::limits::{MAX_TIMEOUTS, line_of};
use crate::types::limit::{Limit, Omission};

impl Execution {
    /// Whether the chance comes about now. The search tries both answers, within the limit.
    pub(crate) fn takes_chance(&self, chance: Chance, site: Site) -> bool {
        let me = self.actor.get();
        if chance == Chance::Spurious && !self.allows_spurious_event() {
            return false;
        }
        match (self.engine.graph_search(), chance) {
            (Some(search), Chance::Spurious) => {
                return !self.is_idling_at_site(site) && search.wakes_spuriously(me, site);
            }
            // With nobody to end the wait it times out anyway, so there is no choice to explore.
            (None, Chance::Timeout) if self.locks.borrow().runs_alone(me) => {
                self.reads(Resource::Everything);
                return false;
            }
            _ => {}
        }
        let happens = self.is_within_limit(chance, site) && self.pick(2) == 1;
        if happens {
            self.count_chance(chance, site);
        }
        happens
    }

    /// Whether the chance may come about once more. If it may not, the verdict says so.
    pub(crate) fn is_within_limit(&self, chance: Chance, site: Site) -> bool {
        let (max, omission) = match chance {
            Chance::Timeout => (MAX_TIMEOUTS, Omission::Past(Limit::ManyTimeouts)),
            Chance::Spurious | Chance::Stale => (1, Omission::RepeatedChances),
        };
        let here = (self.actor.get(), site, chance);
        if self.chances.borrow().iter().filter(|&&earlier| earlier == here).count() == max {
            self.job_state.omit(omission, || line_of(site));
            return false;
        }
        !self.is_idling_until_deadline(site)
    }

    pub(crate) fn count_chance(&self, chance: Chance, site: Site) {
        if chance == Chance::Spurious {
            self.note_spurious_event();
        }
        self.chances.borrow_mut().push((self.actor.get(), site, chance));
    }
}
