//! Each actor's last two laps, and whether the second repeats the first. See `spins` for the words.

use std::mem::discriminant;
use std::sync::atomic::Ordering::Relaxed;

use latchwork_facade::model::{Hold, Site};

use super::ObjectId;
use crate::explore::trace::{Action, Recorded};

/// What makes two steps the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StepKey {
    pub site: Site,
    pub object: Option<ObjectId>,
    pub kind: std::mem::Discriminant<Action>,
    pub values: [u64; 2],
    pub effect: StepEffect,
}

/// How much a step may change, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StepEffect {
    ReadOnly,
    /// The step shows all that it changes.
    Visible,
    /// It takes a lock exclusively. Even `&T` can change the data, if that holds a `Cell`.
    Locks,
    /// It writes data that no step shows.
    Hidden,
}

impl StepKey {
    /// Whether both write one atomic at one line, whatever the values.
    pub(super) fn writes_like(&self, other: &Self) -> bool {
        let kinds = [
            discriminant(&Action::Store { value: 0, order: Relaxed }),
            discriminant(&Action::Modify { old: 0, new: None, order: Relaxed }),
        ];
        kinds.contains(&self.kind)
            && self.effect == StepEffect::Visible
            && *self == Self { values: self.values, ..*other }
    }

    pub(super) fn of(step: &Recorded) -> Self {
        let (values, is_read_only) = match step.action {
            Action::Load { value, .. } => ([value, 0], true),
            Action::Store { value, .. } => ([value, 0], false),
            Action::Modify { old, new, .. } => {
                ([old, new.unwrap_or(old)], new.is_none_or(|it| it == old))
            }
            Action::Counts(_, change) => ([i64::from(change).cast_unsigned(), 0], false),
            Action::Spawns(name) => ([name.as_ptr().addr() as u64, 0], false),
            Action::Note(ref text) => ([crc32c::crc32c(text.as_bytes()).into(), 0], false),
            Action::FailsToLock(..) | Action::Fence(..) | Action::Reaches(..) => ([0; 2], true),
            // A turn that finds only the time changed has done nothing new.
            Action::ReadsClock(_) | Action::Sleeps => ([0; 2], true),
            _ => ([0; 2], false),
        };
        let kind = discriminant(&step.action);
        let effect = match step.action {
            Action::Locks(hold) if hold != Hold::Shared => StepEffect::Locks,
            Action::Touches { writes: true } | Action::SkipsLock => StepEffect::Hidden,
            _ if step.is_on_disk() && step.writes() == Some(true) => StepEffect::Hidden,
            _ if is_read_only => StepEffect::ReadOnly,
            _ => StepEffect::Visible,
        };
        Self { site: step.site, object: step.object, kind, values, effect }
    }
}

pub(super) struct Spinner {
    pub last_lap: Vec<StepKey>,
    pub lap: Vec<StepKey>,
    /// The most that the last lap may have changed.
    pub last_effect: StepEffect,
    /// Whether this lap has borrowed a lock's data mutably, which is no step.
    pub has_mutated: bool,
    /// How many references this lap has added, less those that it has dropped.
    pub references: i64,
    /// Whether this lap has done nothing new so far.
    pub is_retracing: bool,
    pub repeats: u32,
    /// How many repeats are explored, before the actor is idle.
    pub explored: u32,
    /// Whether this lap is explored although it comes after those, because of a [`LoopEnd`](super::LoopEnd).
    pub is_lap_explored: bool,
    /// Whether a repeat in this loop has written other values than the lap before it.
    pub is_counting: bool,
    /// How many steps had been recorded when it took its first idle step in this loop.
    pub idle_since: Option<usize>,
    /// How many whole laps it has been idle for.
    pub idle_laps: u32,
    /// The hint that ended the last lap.
    pub hint: Site,
    pub hints: u64,
    pub bare_hints: u32,
}

impl Spinner {
    pub(super) fn new(lap: Vec<StepKey>, hint: Site) -> Self {
        Self {
            last_lap: Vec::new(),
            lap,
            last_effect: StepEffect::ReadOnly,
            has_mutated: false,
            references: 0,
            is_retracing: false,
            repeats: 0,
            explored: 1,
            is_lap_explored: false,
            is_counting: false,
            idle_since: None,
            idle_laps: 0,
            hint,
            hints: 0,
            bare_hints: 0,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_retracing && self.repeats >= self.explored && !self.is_lap_explored
    }

    /// Ends a lap that has steps.
    pub(super) fn end_lap(&mut self, hint: Site) {
        let is_repeat = self.is_retracing && std::mem::take(&mut self.references) == 0;
        self.repeats = if is_repeat { self.repeats + 1 } else { 0 };
        self.references = 0;
        self.idle_since.take_if(|_| !is_repeat);
        self.idle_laps = if self.idle_since.is_some() { self.idle_laps + 1 } else { 0 };
        self.is_counting &= is_repeat;
        let mutation = std::mem::take(&mut self.has_mutated).then_some(StepEffect::Hidden);
        let effects = self.lap.iter().map(|key| key.effect).chain(mutation);
        self.last_effect = effects.max().unwrap_or(StepEffect::ReadOnly);
        std::mem::swap(&mut self.last_lap, &mut self.lap);
        self.lap.clear();
        self.is_retracing = true;
        self.bare_hints = 0;
        self.hint = hint;
    }

    pub(super) fn expects(&self, site: Site, object: ObjectId) -> bool {
        let is_alike = |it: &StepKey| it.site == site && it.object.is_none_or(|it| it == object);
        self.last_lap.iter().any(is_alike)
    }
}

/// For each actor that has given a hint.
#[derive(Default)]
pub(super) struct Spins(pub Vec<Option<Spinner>>);

impl Spins {
    pub(super) fn has_any(&self) -> bool {
        !self.0.is_empty()
    }

    /// How many hints the actor has given.
    pub(super) fn hints(&self, actor: usize) -> u64 {
        self.of(actor).map_or(0, |spinner| spinner.hints)
    }

    /// How many of the actor's latest laps were repeats.
    pub(super) fn repeats(&self, actor: usize) -> u32 {
        self.of(actor).map_or(0, |spinner| spinner.repeats)
    }

    pub(super) fn is_idle(&self, actor: usize) -> bool {
        self.of(actor).is_some_and(Spinner::is_idle)
    }

    /// The actor has borrowed a lock's data mutably.
    pub(super) fn note_mutation(&mut self, actor: usize) {
        if let Some(spinner) = self.of_mut(actor) {
            spinner.has_mutated = true;
        }
    }

    pub(super) fn of(&self, actor: usize) -> Option<&Spinner> {
        self.0.get(actor)?.as_ref()
    }

    pub(super) fn of_mut(&mut self, actor: usize) -> Option<&mut Spinner> {
        self.0.get_mut(actor)?.as_mut()
    }
}
