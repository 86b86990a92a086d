//! Checks that the kernel survives a panic in code that a caller hands to it, such as an iterator
//! of rows or the closure of `Connection::retrying`.
//! It runs in the final check.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use latchwork::{Connection, Error, Query, Transaction};
use latchwork_harness::{Broken, Outcome, ensure};

use super::model::Row;
use super::operations::{NOTE_ID, NOTES};
use super::world::WorldImage;
use crate::fixture::OrBroken;

/// Starts to unwind. Unlike `panic!`, it does not call the panic hook, which would fail the job.
fn unwind() -> ! {
    resume_unwind(Box::new(()))
}

/// Panics twice on the connection `own`, and requires that `other` can then write without waiting.
///
/// The first panic is in the middle of a statement, whose transaction must then refuse to commit.
/// The second is in a retry that has reserved its keys, so the world must be one in which
/// `retrying` reserves them after a single conflict. The rows end as they began.
pub(super) fn require_panics_leave_nothing(
    image: &WorldImage,
    own: &mut Connection,
    other: &mut Connection,
) -> Outcome {
    let note = || image.layout.values_of(Row::new(NOTE_ID));
    let rewrite_notes =
        |it: &mut Transaction<'_>| it.update_where(&Query::new(NOTES), ["value = value"]);

    let mut transaction = own.begin().or_broken()?;
    let rows = (0..100).map(|n| if n < 99 { note() } else { unwind() });
    _ = catch_unwind(AssertUnwindSafe(|| transaction.insert_all(NOTES, rows)));
    let committed = transaction.commit();
    let is_refused = matches!(committed, Err(Error::RolledBack { .. }));
    ensure!(is_refused, "failure-rolls-back", "after a panic in a statement: {committed:?}");

    let mut has_conflicted = false;
    let conflict_and_then_panic = |transaction: &mut Transaction<'_>| {
        transaction.count(&Query::new(NOTES))?;
        transaction.insert(NOTES, note())?;
        if std::mem::replace(&mut has_conflicted, true) {
            unwind();
        }
        other.retrying(|it| {
            let mark = Row::new(NOTE_ID - 1);
            it.insert(NOTES, image.layout.values_of(mark))?;
            it.delete_where(&Query::new(NOTES).filter("id = $1").bind(mark.id))
        })
    };
    let retried = catch_unwind(AssertUnwindSafe(|| own.retrying(conflict_and_then_panic)));
    ensure!(retried.is_err(), "matches-the-model", "a stale count was not retried: {retried:?}");

    let mut transaction = other.begin().or_broken()?;
    transaction.set_lock_timeout(Duration::ZERO);
    let written = transaction.insert(NOTES, note()).and_then(|()| rewrite_notes(&mut transaction));
    written.map(drop).map_err(|error| Broken::new("further-writes-work", error))
}
