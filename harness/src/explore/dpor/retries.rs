//! Decides how many spurious failures and wake-ups to explore at one place.
//!
//! A weak compare-and-swap may fail for no reason, and a wait may end for none, any number of times.
//! Nearly always the thread just tries again, and racing every set of retries would multiply the
//! executions. A *streak* is a series of spurious events by one thread at one line. When a streak could
//! have a second event, a *probe* finds out what kind of place that is: it is a run in which every
//! attempt there fails, for as long as the thread keeps trying.
//!
//! | The probe finds that | The search explores |
//! |---|---|
//! | The thread stops trying within a few attempts | Every streak |
//! | It goes on | Each execution that has one spurious event in all, and has it there |

use std::collections::HashMap;

use latchwork_facade::model::Site;

use super::graph::{Event, Graph, Stamp};
use super::view::{ThreadId, Tick};

/// The longest streak that is explored in full.
const MAX_STREAK: u32 = 10;
/// A probe lets an attempt succeed after this many.
const MAX_PROBED_STREAK: u32 = 100;

/// Where a streak starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StreakStart {
    thread: ThreadId,
    site: Site,
    tick: Tick,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Persistence {
    GivesUp,
    Retries,
}

#[derive(Clone, Copy)]
struct Streak {
    start: StreakStart,
    length: u32,
}

struct Probe {
    streak: Streak,
    /// The stamp of the event at which the run became a probe.
    stamp: Stamp,
    is_over: bool,
}

/// What to do about a spurious event that could happen now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spurious {
    /// Explore it as an alternative.
    Offer,
    Omit,
    /// Make it happen, and abandon the run, which is a probe.
    Force,
}

#[derive(Default)]
pub(super) struct Retries {
    known: HashMap<StreakStart, Persistence>,
    /// The streaks of this run that could go on.
    streaks: Vec<Streak>,
    probe: Option<Probe>,
    /// Whether this run has had a spurious event.
    has_had_one: bool,
}

impl Retries {
    /// For an event that is being replayed, or has just been decided.
    pub(super) fn note_attempt(&mut self, event: &Event) {
        let thread = event.id.thread();
        let site = event.site.expect("an attempt has a site");
        self.has_had_one |= event.is_spurious;
        let known =
            self.streaks.iter().position(|it| (it.start.thread, it.start.site) == (thread, site));
        match (known, event.is_spurious) {
            (Some(at), true) => self.streaks[at].length += 1,
            (Some(at), false) => _ = self.streaks.swap_remove(at),
            (None, true) => {
                self.streaks.push(Streak {
                    start: StreakStart { thread, site, tick: event.tick },
                    length: 1,
                });
            }
            (None, false) => {}
        }
    }

    /// For a new event with this tick and stamp, in a run that has not been abandoned.
    pub(super) fn decide(
        &mut self,
        thread: ThreadId,
        site: Site,
        tick: Tick,
        stamp: Stamp,
    ) -> Spurious {
        let streak =
            self.streaks.iter().find(|it| (it.start.thread, it.start.site) == (thread, site));
        let Some(&streak) = streak else {
            let is_spare = self.has_had_one && self.retries_at(StreakStart { thread, site, tick });
            return if is_spare { Spurious::Omit } else { Spurious::Offer };
        };
        match self.known.get(&streak.start) {
            Some(Persistence::GivesUp) if streak.length < MAX_STREAK => Spurious::Offer,
            Some(_) => Spurious::Omit,
            None => {
                let streak = Streak { length: streak.length + 1, ..streak };
                self.probe = Some(Probe { streak, stamp, is_over: false });
                Spurious::Force
            }
        }
    }

    /// For a new event in an abandoned run: whether a probe makes it spurious.
    pub(super) fn continues_probe(&mut self, thread: ThreadId, site: Site) -> bool {
        let is_here =
            |it: &&mut Probe| (it.streak.start.thread, it.streak.start.site) == (thread, site);
        let Some(probe) = self.probe.as_mut().filter(is_here).filter(|it| !it.is_over) else {
            return false;
        };
        probe.streak.length += 1;
        probe.is_over = probe.streak.length == MAX_PROBED_STREAK;
        true
    }

    /// Ends a run. If it was a probe, returns the stamp from which the search should go on after all.
    pub(super) fn end_run(&mut self) -> Option<Stamp> {
        self.streaks.clear();
        self.has_had_one = false;
        let probe = self.probe.take()?;
        let gives_up = probe.streak.length <= MAX_STREAK;
        let persistence = if gives_up { Persistence::GivesUp } else { Persistence::Retries };
        self.known.insert(probe.streak.start, persistence);
        Some(probe.stamp)
    }

    fn retries_at(&self, start: StreakStart) -> bool {
        self.known.get(&start) == Some(&Persistence::Retries)
    }

    /// A line at which some streaks have been left out, if there is one.
    pub(super) fn omitted_at(&self) -> Option<Site> {
        let omitted = self.known.iter().filter(|(_, it)| **it != Persistence::GivesUp);
        omitted.map(|(start, _)| start.site).min()
    }

    /// Whether an alternative that ends with this event is no longer wanted, after what probes have found
    /// since it was noted.
    pub(super) fn is_spare(&self, graph: &Graph, event: &Event) -> bool {
        let start = |site| StreakStart { thread: event.id.thread(), site, tick: event.tick };
        event.is_spurious
            && event.site.is_some_and(|site| self.retries_at(start(site)))
            && graph.events().any(|other| other.is_spurious && other.id != event.id)
    }
}
