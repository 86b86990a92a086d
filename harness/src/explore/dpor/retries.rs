//! Decides how many spurious failures and wake-ups to explore at one place.
//!
//! A weak compare-and-swap may fail for no reason, and a wait may end for none, any number of times.
//! Nearly always the thread just tries again, and racing each retry would multiply the executions for
//! nothing. A *streak* is a series of spurious events by one thread at one line. When a streak could
//! have a second event, a *probe* finds out what kind of place that is: it is a run in which every
//! attempt there fails, for as long as the thread keeps trying.
//!
//! | The probe finds that | The search explores |
//! |---|---|
//! | The thread stops trying within a few attempts | Every streak |
//! | It goes on, and changes an atomic between attempts | One spurious event |
//! | It goes on, and changes none | None. The probe itself has run that path |

use std::collections::HashMap;

use latchwork_facade::model::Site;

use super::graph::{Event, Stamp};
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
    RetriesWithChanges,
    OnlyRetries,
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
    /// Whether the thread has changed an atomic since its last attempt, and between any two attempts.
    has_changed_since: bool,
    has_changed_between: bool,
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
}

impl Retries {
    /// For an event that is being replayed, or has just been decided.
    pub(super) fn note_attempt(&mut self, event: &Event) {
        let thread = event.id.thread();
        let site = event.site.expect("an attempt has a site");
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

    /// The thread has written a new value to an atomic.
    pub(super) fn note_change(&mut self, thread: ThreadId) {
        if let Some(probe) = self.probe.as_mut().filter(|it| it.streak.start.thread == thread) {
            probe.has_changed_since = true;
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
            let is_idle = self.known.get(&StreakStart { thread, site, tick })
                == Some(&Persistence::OnlyRetries);
            return if is_idle { Spurious::Omit } else { Spurious::Offer };
        };
        match self.known.get(&streak.start) {
            Some(Persistence::GivesUp) if streak.length < MAX_STREAK => Spurious::Offer,
            Some(_) => Spurious::Omit,
            None => {
                let streak = Streak { length: streak.length + 1, ..streak };
                let probe = Probe {
                    streak,
                    stamp,
                    has_changed_since: false,
                    has_changed_between: false,
                    is_over: false,
                };
                self.probe = Some(probe);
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
        probe.has_changed_between |= std::mem::take(&mut probe.has_changed_since);
        probe.streak.length += 1;
        probe.is_over = probe.streak.length == MAX_PROBED_STREAK;
        true
    }

    /// Ends a run. If it was a probe, returns the stamp from which the search should go on after all.
    pub(super) fn end_run(&mut self) -> Option<Stamp> {
        self.streaks.clear();
        let probe = self.probe.take()?;
        let persistence = match probe.has_changed_between {
            _ if probe.streak.length <= MAX_STREAK => Persistence::GivesUp,
            true => Persistence::RetriesWithChanges,
            false => Persistence::OnlyRetries,
        };
        self.known.insert(probe.streak.start, persistence);
        (persistence != Persistence::OnlyRetries).then_some(probe.stamp)
    }

    /// A line at which some streaks have been left out, if there is one.
    pub(super) fn omitted_at(&self) -> Option<Site> {
        let omitted = self.known.iter().filter(|(_, it)| **it != Persistence::GivesUp);
        omitted.map(|(start, _)| start.site).min()
    }

    /// Whether the event starts a streak at a place where none is explored.
    pub(super) fn is_pointless(&self, event: &Event) -> bool {
        let start = |site| StreakStart { thread: event.id.thread(), site, tick: event.tick };
        event.is_spurious
            && event
                .site
                .is_some_and(|site| self.known.get(&start(site)) == Some(&Persistence::OnlyRetries))
    }
}
