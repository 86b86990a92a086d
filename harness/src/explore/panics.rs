//! Turns a panic that nobody handles into a broken rule.
//!
//! The panic hook only records a panic, since the checked code may yet catch it. It is a failure
//! if:
//!
//! - it unwinds out of a set-up, an actor or a final check;
//! - it ends a spawned thread, and is still *unclaimed* when the execution ends, because no join or
//!   scope has handed it on; or
//! - the execution fails in another way while the panic is unwinding or unclaimed. That failure is
//!   most likely its consequence, as when a thread waits for one that has died.
//!
//! In each case the report is of the panic that began it, with the steps up to that panic.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use latchwork_facade::model::PanicId;

use super::execution::{Execution, Moment};
use super::limits;
use super::search::{Failure, Search};
use crate::types::rules::ASSERTION;

/// std raises this panic after two others: the one that was unwinding, and then a destructor's.
const IN_CLEANUP: &str = "panic in a destructor during cleanup";

thread_local! {
    static PANIC_RULE: Cell<&'static str> = const { Cell::new("panic") };
}

/// The reason for which an execution fails.
#[derive(Clone)]
pub(super) struct Cause {
    pub rule: String,
    pub message: String,
    /// Where its steps end, if not at the present.
    pub moment: Option<Moment>,
}

impl Cause {
    pub(super) fn new(rule: &str, message: String) -> Self {
        Self { rule: rule.to_owned(), message, moment: None }
    }

    fn of_panic(search: &Search, message: String) -> Self {
        let (rule, message) = limits::behind_loom_panic(&message)
            .or_else(|| Some((ASSERTION, as_assertion(&message, search.scenario.asserts_in?)?)))
            .unwrap_or((PANIC_RULE.get(), message));
        Self { moment: Execution::current().and_then(|it| it.moment()), ..Self::new(rule, message) }
    }

    pub(super) fn fail(self, search: &Search) -> ! {
        match Execution::current() {
            Some(execution) => execution.fail_because(self),
            None => search.fail(Failure::without_steps(&self.rule, self.message)),
        }
    }
}

/// An OS thread, and an actor on it if it runs several.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Who(ThreadId, Option<usize>);

impl Who {
    fn running() -> Self {
        Self(thread::current().id(), Execution::current().map(|it| it.actor.get()))
    }
}

/// What a panic is recognised by when it is caught. Its address changes after the hook has run.
#[derive(PartialEq, Eq)]
enum Payload {
    Text(String),
    Other(TypeId),
}

impl Payload {
    fn of(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        text.map_or(Self::Other(panic.type_id()), |text| Self::Text(text.to_owned()))
    }

    fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Other(_) => "with no message",
        }
    }

    /// Whether it only passes on another panic, as unwrapping the result of a join does.
    fn is_echo(&self) -> bool {
        self.text().ends_with(": Any { .. }") || self.text() == "a scoped thread panicked"
    }
}

struct Panic {
    payload: Payload,
    cause: Cause,
    /// The panic that this one passes on, or else its own number.
    origin: PanicId,
    is_unclaimed: bool,
}

#[derive(Default)]
struct Records {
    panics: Vec<Panic>,
    /// Each panic that somebody raised or claimed, in that order.
    seen: Vec<(Who, PanicId)>,
    /// Those known to be unwinding, apart from the running actor.
    unwinding: Vec<Who>,
}

impl Records {
    fn seen_by(&self, who: Who) -> impl Iterator<Item = PanicId> {
        self.seen.iter().rev().filter(move |it| it.0 == who).map(|it| it.1)
    }

    fn add(&mut self, payload: Payload, cause: Cause) -> PanicId {
        let who = Who::running();
        let id = self.panics.len();
        let echoed = self.seen_by(who).next().filter(|_| payload.is_echo());
        let origin = echoed.map_or(id, |echoed| self.panics[echoed].origin);
        self.panics.push(Panic { payload, cause, origin, is_unclaimed: false });
        self.seen.push((who, id));
        id
    }

    /// Finds the record of a caught panic. One that passed no hook is recorded now.
    fn identify(&mut self, search: &Search, panic: &(dyn Any + Send)) -> PanicId {
        let payload = Payload::of(panic);
        let known = self.seen_by(Who::running()).find(|&id| self.panics[id].payload == payload);
        known.unwrap_or_else(|| {
            let cause = Cause::of_panic(search, format!("panicked: {}", payload.text()));
            self.add(payload, cause)
        })
    }

    /// The first panic that is unclaimed or unwinding, or is `also`.
    fn first_unhandled(&self, also: Option<PanicId>) -> Option<PanicId> {
        let unclaimed = (0..self.panics.len()).filter(|&id| self.panics[id].is_unclaimed);
        let unwinding = self.unwinding.iter().filter_map(|&who| self.seen_by(who).next());
        unclaimed.chain(unwinding).chain(also).map(|id| self.panics[id].origin).min()
    }

    /// The later failure is named too, since the panic may be one that was meant to be caught.
    fn followed_by(&self, panic: PanicId, later: &Cause) -> Cause {
        let mut cause = self.panics[panic].cause.clone();
        let Cause { rule, message, .. } = later;
        cause.message += &format!("\nBefore anything handled that panic came `{rule}`: {message}");
        cause
    }
}

/// The panics of the execution in progress.
#[derive(Default)]
pub(super) struct PanicLog(Mutex<Records>);

impl PanicLog {
    fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn clear(&self) {
        *self.records() = Records::default();
    }

    /// Implements [`Backend::claim_panics`](latchwork_facade::model::Backend::claim_panics).
    pub(super) fn claim(&self, ids: &[PanicId]) {
        let records = &mut *self.records();
        // A handle may have outlived the execution whose panic it holds.
        let ids = Vec::from_iter(ids.iter().copied().filter(|&id| id < records.panics.len()));
        let Some(first) = ids.iter().map(|&id| records.panics[id].origin).min() else { return };
        for id in ids {
            records.panics[id].is_unclaimed = false;
            records.panics[id].origin = first;
            records.seen.push((Who::running(), id));
        }
    }

    pub(super) fn first_unclaimed(&self) -> Option<Cause> {
        let records = self.records();
        let unclaimed = records.panics.iter().filter(|panic| panic.is_unclaimed);
        Some(records.panics[unclaimed.map(|panic| panic.origin).min()?].cause.clone())
    }

    /// What to report for a failure other than a panic.
    pub(super) fn blame(&self, failure: Cause) -> Cause {
        let records = self.records();
        let own = records.seen_by(Who::running()).next().filter(|_| thread::panicking());
        match records.first_unhandled(own) {
            Some(panic) => records.followed_by(panic, &failure),
            None => failure,
        }
    }
}

/// Marks an actor as unwinding until this is dropped, for a failure that another actor meets.
pub(super) struct Unwinding(Arc<Search>, Who);

impl Unwinding {
    pub(super) fn of_running_actor() -> Option<Self> {
        let search = Search::current()?;
        let who = Who::running();
        search.panics.records().unwinding.push(who);
        Some(Self(search, who))
    }
}

impl Drop for Unwinding {
    fn drop(&mut self) {
        self.0.panics.records().unwinding.retain(|&who| who != self.1);
    }
}

/// Whether the checked code is free to catch this panic. It is not if the panic aborts the process,
/// or comes from a checker, whose state it leaves half changed.
pub(super) fn can_be_caught(panic: &PanicHookInfo<'_>) -> bool {
    let own_folder = file!().strip_suffix("panics.rs").expect("it is this file's name");
    // Stable Rust shows whether a panic can unwind only in this way.
    !format!("{panic:?}").contains("can_unwind: false")
        && !panic.location().is_some_and(|place| place.file().starts_with(own_folder))
        && limits::behind_loom_panic(&panic.to_string()).is_none()
}

/// For a panic hook: records a panic of the running actor.
pub(super) fn record(search: &Search, panic: &PanicHookInfo<'_>) {
    let cause = Cause::of_panic(search, panic.to_string());
    search.panics.records().add(Payload::of(panic.payload()), cause);
}

/// For a panic hook: fails the search before the panic unwinds.
pub(super) fn fail_at_once(search: &Search, panic: &PanicHookInfo<'_>) -> ! {
    let cause = Cause::of_panic(search, panic.to_string());
    let records = search.panics.records();
    let is_third = panic.payload_as_str() == Some(IN_CLEANUP);
    let first = records.seen_by(Who::running()).take(2).last().filter(|_| is_third);
    let blamed = records.first_unhandled(first).map(|first| records.followed_by(first, &cause));
    drop(records);
    blamed.unwrap_or(cause).fail(search)
}

/// Fails the search for the panic that has led to an abort.
#[cfg(unix)]
pub(super) fn fail_before_abort(search: &Search) -> ! {
    let abort = Cause::new("abort", "the process was about to abort".into());
    let records = search.panics.records();
    let own = || records.seen_by(Who::running());
    let last = own().next();
    let is_third = last.is_some_and(|id| records.panics[id].payload.text() == IN_CLEANUP);
    let first = if is_third { own().take(3).last() } else { last };
    let blamed = records.first_unhandled(first).map(|first| records.followed_by(first, &abort));
    drop(records);
    blamed.unwrap_or(abort).fail(search)
}

/// Implements [`Backend::hold_panic`](latchwork_facade::model::Backend::hold_panic).
pub(super) fn hold(search: &Search, panic: &(dyn Any + Send)) -> PanicId {
    let mut records = search.panics.records();
    let id = records.identify(search, panic);
    records.panics[id].is_unclaimed = true;
    id
}

/// Runs `work`, and fails the search if a panic unwinds out of it.
pub(super) fn fail_on_panic<T>(search: &Search, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| fail_by_panic(search, &*panic))
}

pub(super) fn fail_by_panic(search: &Search, panic: &(dyn Any + Send)) -> ! {
    let mut records = search.panics.records();
    let id = records.identify(search, panic);
    let own = records.panics[id].origin;
    let cause = match records.first_unhandled(None).filter(|&earlier| earlier < own) {
        Some(earlier) => records.followed_by(earlier, &records.panics[own].cause),
        None => records.panics[own].cause.clone(),
    };
    drop(records);
    cause.fail(search)
}

/// A panic's text and then its place, if that is in `file`.
fn as_assertion(message: &str, file: &str) -> Option<String> {
    let after_file = message.strip_prefix("panicked at ")?.strip_prefix(file)?.strip_prefix(':')?;
    let line = after_file.split_once(':')?.0;
    let text = after_file.split_once('\n')?.1;
    let text = text.lines().map(str::trim).collect::<Vec<_>>().join("; ");
    Some(format!("{text} ({file}:{line})"))
}

/// For a set-up or a final check: a panic inside `work` breaks `rule`, not the general one.
pub fn panic_breaks<T>(rule: &'static str, work: impl FnOnce() -> T) -> T {
    let outer = PANIC_RULE.replace(rule);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    if let (Err(panic), Some(search)) = (&outcome, Search::current()) {
        // A panic that passed no hook must be recorded while the rule is still in force.
        search.panics.records().identify(&search, &**panic);
    }
    PANIC_RULE.set(outer);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}
