//! The virtual clock behind the facade's `Instant`.
//!
//! Real time may pass by any amount between two steps. The search tries the amounts that a program
//! is likely to tell apart. A *deadline* is an instant in the future that the program has computed.
//!
//! 1. The clock stands still unless a rule below moves it, so two readings can be equal.
//! 2. A sleep, or a wait that times out, moves it just past the end of that sleep or wait.
//! 3. A reading may first *leap*: just past any deadline, or *far*, years past them all. The far leap
//!    is for limits that the checker cannot see, as in `start.elapsed() > limit`. A sampler also
//!    takes strides of random length, which can land between two such limits.
//! 4. Each line of each actor causes at most two leaps, or a loop that renews its deadline would
//!    make the search endless.
//! 5. A loop that reads the clock needs no spin hint: after a few turns the reading is its hint.
//! 6. A loop that goes on reading the clock gets a far leap in the end, so that it ends.
//! 7. The clock is one shared object, so a checker tries its uses in each order. It orders no memory.
//!    Until the first reading nobody can tell the time, and the clock adds no steps and no choices.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::time::Duration;

use latchwork_facade::model::{Access, Backend, Clock, Nanos, Object, Site, nanos};
use latchwork_facade::sync::Label;

use super::{Enabled, Execution, Lesson, Resource};
use crate::explore::limits::{MAX_TIMEOUTS, line_of};
use crate::explore::trace::Action;
use crate::types::job::Checker;
use crate::types::limit::{Limit, Omission};

const FAR_LEAP: Nanos = nanos(Duration::from_secs(10 * 365 * 24 * 60 * 60));
/// A stride is a power of two, from 2 ns to about 50 days.
const STRIDE_LENGTHS: usize = 52;
/// A function that wraps `Instant::now` is called many times outside any loop, so this many
/// readings at a line are not taken for spin hints.
const READINGS_BEFORE_HINTS: u32 = 6;
/// Even an idle loop may leap at this many readings: its first, those that use up its leaps, and
/// the one that finds them used up.
const READINGS_THAT_MAY_LEAP: u32 = MAX_TIMEOUTS as u32 + 2;
/// As [`Limit::ManyReadings`] says.
const MAX_BUSY_READINGS: u32 = 64;
/// An idle loop gets its far leap after this many turns, before `dpor` takes it to wait for another
/// actor, and well before it would count as a deadlock.
const MAX_IDLE_TURNS: u32 = 1000;

/// A place in the source, as one actor runs it.
type Line = (usize, Site);

#[derive(Clone, Copy, Default)]
struct LineCounts {
    readings: u32,
    /// The readings outside an idle loop, since rule 6 last ended a loop here.
    busy_readings: u32,
    /// The far leaps at this line, and the leaps past deadlines that it computed.
    leaps: usize,
    /// How many spin hints the actor had given at its last reading here.
    hints: u64,
}

pub(super) struct Time {
    object: Object,
    now: Cell<Nanos>,
    has_been_read: Cell<bool>,
    /// Each deadline that is yet to pass, with the line that first computed it.
    deadlines: RefCell<BTreeMap<Nanos, Line>>,
    counts: RefCell<BTreeMap<Line, LineCounts>>,
    /// The readings that rule 4 denied a far leap, each with its place.
    held_back: RefCell<BTreeMap<Nanos, Site>>,
}

impl Time {
    pub(super) fn new() -> Self {
        let object = Object::new(Label::new("clock"));
        object.set_incidental(true);
        Self {
            object,
            now: Cell::new(0),
            has_been_read: Cell::new(false),
            deadlines: RefCell::default(),
            counts: RefCell::default(),
            held_back: RefCell::default(),
        }
    }

    pub(super) fn access_at(&self, site: Site) -> Access<'_> {
        self.object.access_at(site)
    }

    fn advance_to(&self, time: Nanos) {
        let now = self.now.get().max(time);
        self.now.set(now);
        self.deadlines.borrow_mut().retain(|&deadline, _| deadline >= now);
    }

    fn far_future(&self) -> Nanos {
        let last_deadline = self.deadlines.borrow().keys().next_back().copied();
        last_deadline.unwrap_or(self.now.get()) + FAR_LEAP
    }

    fn counts<T>(&self, line: Line, update: impl FnOnce(&mut LineCounts) -> T) -> T {
        update(self.counts.borrow_mut().entry(line).or_default())
    }
}

impl Execution {
    /// Whether anybody has read the clock yet, as rule 7 asks.
    pub(super) fn has_read_clock(&self) -> bool {
        self.reads(Resource::Clock);
        match self.engine.graph_search() {
            Some(search) => search.has_learned(Lesson::ClockIsRead),
            None => self.time.has_been_read.get(),
        }
    }

    /// For a search of graphs, makes a use of the clock that is no step an event.
    #[track_caller]
    fn order_use_of_clock(&self) {
        if self.is_acting() && self.has_learned(Lesson::ClockIsRead) {
            let mut operation =
                self.sync_operation(self.time.access_at(Location::caller()), Enabled::Always);
            operation.is_idle = self.spins.borrow().is_idle(self.actor.get());
            self.engine
                .graph_search()
                .inspect(|search| search.synchronize(self.actor.get(), operation));
        }
    }

    /// Rule 5. A loop with a hint of its own, or with a second reading, still gets one hint a turn.
    fn hint_if_looping(&self, line: Line) {
        let (actor, site) = line;
        let hints = || self.spins.borrow().hints(actor);
        let counts = self.time.counts(line, |counts| *counts);
        if counts.readings > READINGS_BEFORE_HINTS && counts.hints == hints() {
            self.take_hint(site);
        }
        self.time.counts(line, |counts| counts.hints = hints());
    }

    /// Rule 6.
    fn must_end_loop(&self, line: Line, is_idle: bool) -> bool {
        let (actor, site) = line;
        if is_idle {
            return self.spins.borrow().repeats(actor) >= MAX_IDLE_TURNS;
        }
        let is_too_long = self.time.counts(line, |counts| {
            counts.busy_readings = (counts.busy_readings + 1) % (MAX_BUSY_READINGS + 1);
            counts.busy_readings == 0
        });
        if is_too_long {
            self.job_state.omit(Omission::Past(Limit::ManyReadings), || line_of(site));
        }
        is_too_long
    }

    /// Whether the clock leaps for `line` now. `None` if rule 4 forbids it.
    fn chances_leap(&self, line: Line) -> Option<bool> {
        if self.time.counts(line, |counts| counts.leaps) >= MAX_TIMEOUTS {
            return None;
        }
        let leaps = self.pick(2) == 1;
        self.time.counts(line, |counts| counts.leaps += usize::from(leaps));
        Some(leaps)
    }

    /// Rule 3.
    fn explore_leaps(&self, line: Line) {
        let (_, site) = line;
        let time = &self.time;
        self.job_state.omit(Omission::OtherTimes, || line_of(site));
        // A copy, since other actors may run during a choice.
        let deadlines = time.deadlines.borrow().clone();
        for (deadline, computed_at) in deadlines {
            match self.chances_leap(computed_at) {
                Some(true) => return time.advance_to(deadline + 1),
                Some(false) => {}
                None => {
                    self.job_state
                        .omit(Omission::Past(Limit::ManyTimeouts), || line_of(computed_at.1));
                }
            }
        }
        match self.chances_leap(line) {
            Some(true) => time.advance_to(time.far_future()),
            Some(false)
                if matches!(self.search.job.checker, Checker::ShuttlePct | Checker::DporRandom) =>
            {
                let power = self.pick(2 * STRIDE_LENGTHS);
                if (1..=STRIDE_LENGTHS).contains(&power) {
                    time.advance_to(time.now.get() + (1 << power));
                }
            }
            Some(false) => {}
            // That is no loss to a mere timestamp, so it exceeds a limit only once it is measured.
            None => _ = time.held_back.borrow_mut().insert(time.now.get(), site),
        }
    }

    /// Orders this use of the clock after those that others have made, and lets nobody else run.
    fn catch_up_with_clock(&self) {
        self.catch_up(self.identify(&self.time.object));
    }
}

impl Clock for Execution {
    fn read(&self, site: Site) -> Nanos {
        let time = &self.time;
        let line = (self.actor.get(), site);
        let readings = time.counts(line, |counts| {
            counts.readings += 1;
            counts.readings
        });
        self.learn(Lesson::ClockIsRead);
        if !self.is_acting() {
            // The set-up and the final check make no choices, but their loops must end too.
            time.has_been_read.set(true);
            if readings.is_multiple_of(MAX_IDLE_TURNS) {
                time.advance_to(time.far_future());
            }
            return time.now.get();
        }

        self.hint_if_looping(line);
        let access = time.access_at(site);
        self.ordered_point(access, false);
        self.writes(Resource::Clock);
        let is_first = !time.has_been_read.replace(true);
        let is_idle = self.is_idling_at(access);
        if self.must_end_loop(line, is_idle) {
            time.advance_to(time.far_future());
        } else if !is_first && (!is_idle || readings <= READINGS_THAT_MAY_LEAP) {
            self.explore_leaps(line);
            self.catch_up_with_clock();
        }
        self.step(Action::ReadsClock(time.now.get()), access);
        time.now.get()
    }

    fn peek(&self) -> Nanos {
        self.order_use_of_clock();
        self.reads(Resource::Clock);
        self.time.now.get()
    }

    fn pass(&self, end: Nanos) {
        self.order_use_of_clock();
        self.writes(Resource::Clock);
        if self.is_acting() && self.has_read_clock() {
            self.catch_up_with_clock();
        }
        self.time.advance_to(end + 1);
    }

    fn note_deadline(&self, deadline: Nanos, site: Site) {
        self.order_use_of_clock();
        self.writes(Resource::Clock);
        if deadline >= self.time.now.get() {
            self.time.deadlines.borrow_mut().entry(deadline).or_insert((self.actor.get(), site));
        }
    }

    fn note_measurement(&self, end: Nanos) {
        self.order_use_of_clock();
        self.reads(Resource::Clock);
        if let Some(&site) = self.time.held_back.borrow().get(&end) {
            self.job_state.omit(Omission::Past(Limit::ManyTimeouts), || line_of(site));
        }
    }
}
