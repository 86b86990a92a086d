//! A sequential model of the whole store. It encodes what the manual promises, and knows nothing of
//! any particular bug.
//!
//! The model keeps the *states* that the database has had, one for each commit that wrote, in
//! commit order. The recorded [`Call`]s are correct if they are linearizable: if each could have
//! taken effect at one moment between its start and its return, under these rules.
//!
//! 1. A transaction reads the state that was latest when it began, and its own writes.
//! 2. It commits only if nobody has since changed a row that it changed, and no unique key is then
//!    held twice. If it is serializable and writes, running it alone at its commit must also give
//!    the same answers and rows. If it is exclusive, nobody may have committed since it began.
//! 3. It may fail with a conflict only if it writes and is not exclusive, and there has been a
//!    commit or a compaction since it began. `transaction.rs` checks the first two conditions.
//! 4. A standby, a backup and a recovered database each show one of the states, and none older than
//!    they were promised. A state that a standby or a backup has shown is durable.
//! 5. After a restart, the states that recovery did not bring back are gone for good.
//! 6. A rollback to a savepoint undoes writes, and every answer since still counts under rule 2.
//! 7. A claim finds the first row, or any row or none if another writer has overlapped its
//!    transaction. Nobody else changes that row until the transaction ends. Under rule 2, only that
//!    row must be the same.
//!
//! # Copies
//!
//! A *copy* is anything that may show an earlier state: a backup, a shipment of log, a copy of a
//! disk, or a transaction on the standby. Rule 4 takes two calls for each. [`Call::Copy`] notes the
//! copy's *floor*, which is the oldest state that it may show, and a later call with the same
//! number says what became of it.
//!
//! For example, suppose that state 1 has been synced, and states 2 and 3 are committed but not
//! synced. A backup that begins now has state 1 as its floor, so it may hold any of the three. If
//! it holds state 2, then state 2 is durable, and a later recovery that brings back state 1 breaks
//! rule 4.

mod contents;
mod display;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use latchwork_harness::linearizability::Model;

use super::operations::{Kind, Read, SavepointStep, Statement};
use contents::IdentitySource;
pub(crate) use contents::{
    Answer, AnsweredStatement, COLUMNS, Contents, Dump, Padding, Row, Schema, UPSERTED,
};
pub(crate) use display::dump_in_words;

/// Identifies a transaction in the model. It is unrelated to the kernel's transaction ids. Copies
/// and syncs take their numbers from the same series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TransactionNumber(pub usize);

impl TransactionNumber {
    /// The writer of the tables and rows that a world starts with.
    const SET_UP: Self = Self(0);
}

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ending {
    Committed(Kind),
    RolledBack,
    Conflicted,
}

/// Names the oldest state that a copy or a recovered database may show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Floor {
    /// The latest committed state.
    Committed,
    /// The latest state that the primary has reported to be durable.
    Synced,
    /// The latest state that is synced, or that a standby or a backup has shown.
    Durable,
    /// The latest state that the standby is known to have replayed.
    Replayed,
}

/// What a copy was found to hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Observation {
    /// The reads of a transaction on the standby, with their answers.
    Reads(Vec<AnsweredStatement>),
    /// The whole contents of a standby or a backup.
    Whole(Dump),
    /// The whole contents of a copy of the primary's disk, after recovery. This does not show that
    /// the state is durable, since the copy may have kept writes that the disk itself could still
    /// lose.
    Recovered(Dump),
}

/// One step of the model, with the result that the kernel gave.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    /// A transaction on the primary takes its snapshot.
    Begin(TransactionNumber),
    /// A transaction ends. Its statements are all checked at this step, against its snapshot.
    End(TransactionNumber, Vec<AnsweredStatement>, Ending),
    /// A compaction changes no contents, but the transactions that overlap it may conflict.
    CompactionBegins,
    CompactionEnds,
    /// A sync has succeeded. All that was committed at the [`Call::Copy`] with this number is
    /// durable.
    Sync(TransactionNumber),
    /// A copy or a sync begins. The model notes which state the floor stands for at this moment.
    Copy(TransactionNumber, Floor),
    /// The standby has replayed the whole shipment of log that has this number.
    Replay(TransactionNumber),
    /// Says what a copy turned out to hold. This step may be ordered after the commits that were in
    /// progress when the copy was made, since a copy can hold a commit that is durable but not yet
    /// visible.
    Show(TransactionNumber, Observation),
    /// The primary holds exactly this, which must be a state no older than the floor. After a crash
    /// it need not be the latest.
    Hold(Floor, Dump),
    /// As `Hold`, for a primary that has restarted and goes on from that state. No transaction with
    /// this number or a lower one can begin or end afterwards.
    Restart(TransactionNumber, Floor, Dump),
}

/// Identifies a state by the number of commits that came before it.
type StateNumber = usize;

/// What the model keeps for an open transaction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Snapshot {
    /// The state that the transaction reads.
    place: StateNumber,
    overlaps_compaction: bool,
}

/// The model, at one point in a candidate order of the calls.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct StoreModel {
    /// Whether every commit is durable before anybody sees it.
    is_synced: bool,
    /// The states that a later call could still depend on. The others are dropped, so that two
    /// orders of commuting commits soon lead to equal models. Otherwise the search for an order
    /// would take exponential time.
    states: BTreeMap<StateNumber, Arc<Contents>>,
    /// The state that [`Floor::Synced`] names. This and the next two fields are lower bounds: more
    /// may be synced, durable or replayed than anybody has been told.
    synced: StateNumber,
    durable: StateNumber,
    /// This is `None` if the program has no standby.
    replayed: Option<StateNumber>,
    /// The snapshot of each open transaction.
    snapshots: BTreeMap<TransactionNumber, Snapshot>,
    /// The floor of each copy or sync whose result has not yet been given.
    copies: BTreeMap<TransactionNumber, StateNumber>,
    /// How many compactions are in progress.
    compactions: usize,
    /// No transaction up to this number may begin. That keeps a commit whose outcome was unknown
    /// from being ordered after the restart which settled it.
    last_before_restart: TransactionNumber,
}

/// The hash leaves out the states' contents, which are costly to hash and are seldom the only
/// difference between two models.
impl Hash for StoreModel {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.latest(), self.durable, self.replayed, &self.snapshots, &self.copies).hash(hasher);
    }
}

impl StoreModel {
    /// Returns a model whose only state is `contents`. `is_synced` says that every commit is
    /// durable before anybody sees it.
    pub(crate) fn new(contents: Arc<Contents>, is_synced: bool, has_standby: bool) -> Self {
        Self {
            is_synced,
            states: BTreeMap::from([(0, contents)]),
            synced: 0,
            durable: 0,
            replayed: has_standby.then_some(0),
            snapshots: BTreeMap::new(),
            copies: BTreeMap::new(),
            compactions: 0,
            last_before_restart: TransactionNumber::SET_UP,
        }
    }

    fn latest(&self) -> StateNumber {
        *self.states.keys().next_back().expect("the latest state is kept")
    }

    fn place_of(&self, floor: Floor) -> StateNumber {
        match floor {
            Floor::Committed => self.latest(),
            Floor::Synced => self.synced,
            Floor::Durable => self.durable,
            Floor::Replayed => self.replayed.expect("there is a standby"),
        }
    }

    /// Returns the states from `start` onwards that satisfy `fits`, oldest first.
    fn places_from(
        &self,
        start: StateNumber,
        fits: impl Fn(&Contents) -> bool,
    ) -> impl DoubleEndedIterator<Item = StateNumber> {
        self.states.range(start..).filter(move |(_, state)| fits(state)).map(|(&place, _)| place)
    }

    fn sync_through(&mut self, place: StateNumber) {
        self.synced = self.synced.max(place);
        self.durable = self.durable.max(place);
    }

    /// Drops the states that no later call can depend on. It keeps those that a copy or a recovery
    /// could show, those that open transactions read, and those that changed the indexes or the
    /// defaults, which a writer with an older snapshot must obey.
    fn forget_old_states(&mut self) {
        let floors = self.copies.values().copied().chain(self.replayed);
        let floor = floors.fold(self.synced, StateNumber::min);
        let mut previous: Option<Arc<Contents>> = None;
        self.states.retain(|&place, state| {
            let is_kept = place >= floor
                || self.snapshots.values().any(|snapshot| snapshot.place == place)
                || previous.as_ref().is_some_and(|previous| !previous.binds_writers_as(state));
            if is_kept {
                previous = Some(Arc::clone(state));
            }
            is_kept
        });
    }

    /// Applies rule 5: finds the state that recovery brought back, and drops all later ones.
    /// Returns `None` if no state from the floor onwards matches `dump`.
    ///
    /// If several match, it keeps the latest, since a standby may have shown that one.
    fn restart(&mut self, number: TransactionNumber, floor: Floor, dump: &Dump) -> Option<()> {
        let kept =
            self.places_from(self.place_of(floor), |state| state.dump() == *dump).next_back()?;
        self.states.split_off(&(kept + 1));
        self.sync_through(self.latest());
        self.snapshots.clear();
        self.last_before_restart = number;
        Some(())
    }

    /// Applies rules 1 to 3 to a transaction that ends, and adds a state if it commits a write.
    /// Returns `None` if its answers or its ending are impossible at this point.
    fn end(
        &mut self,
        number: TransactionNumber,
        statements: &[AnsweredStatement],
        ending: Ending,
    ) -> Option<()> {
        let Snapshot { place: start, overlaps_compaction } = self.snapshots.remove(&number)?;
        let snapshot = &self.states[&start];
        let latest = &self.states[&self.latest()];
        let run_on = |contents: &Contents| contents.after(statements, IdentitySource::new(number));
        // A writer obeys a unique index that is newer than its snapshot. So its answers may be
        // explained by its snapshot together with the indexes of any state since.
        let mut since = self.states.range(start..).map(|(_, state)| state);
        let written = since.find_map(|state| run_on(&with_indexes_of(state, snapshot)))?;
        let next = match ending {
            Ending::Conflicted => {
                return (start < self.latest() || overlaps_compaction).then_some(());
            }
            Ending::Committed(Kind::Exclusive) if start < self.latest() => return None,
            Ending::RolledBack => return Some(()),
            Ending::Committed(_) if !keeps_claims(statements, latest) => return None,
            Ending::Committed(_) if !has_written(statements) => return Some(()),
            Ending::Committed(Kind::Exclusive) => written,
            Ending::Committed(kind) => {
                let next = merge(snapshot, &written, latest)?;
                let gives_next = |alone: Contents| {
                    let is_same = |own: &contents::Table| {
                        next.table(own.identity)
                            .is_none_or(|it| it.sorted_rows() == own.sorted_rows())
                    };
                    alone.tables.iter().all(is_same)
                };
                // A table may have been renamed or dropped since the snapshot. The transaction may
                // then be run on the latest rows under its snapshot's names, unless it has asked
                // what the names are, or a name that it used has passed to another table.
                let keeps_its_meaning = |ran: &AnsweredStatement| {
                    let owner = latest.owner_of(ran.target);
                    !reads_definitions(ran)
                        && (owner.is_none() || owner == snapshot.owner_of(ran.target))
                };
                let contested = Vec::from_iter(statements.iter().cloned().map(as_contested));
                let run_on = |it: &Contents| it.after(&contested, IdentitySource::new(number));
                let is_serial = || {
                    run_on(latest).is_some_and(gives_next)
                        || statements.iter().all(keeps_its_meaning)
                            && run_on(&with_rows_of(latest, snapshot)).is_some_and(gives_next)
                };
                (kind != Kind::Serializable || is_serial()).then_some(())?;
                next
            }
        };
        self.states.insert(self.latest() + 1, Arc::new(next));
        if self.is_synced {
            self.sync_through(self.latest());
        }
        Some(())
    }
}

/// Whether the statements have made a change that no rollback to a savepoint has undone.
fn has_written(statements: &[AnsweredStatement]) -> bool {
    let mut has_written = false;
    let mut savepoints = Vec::new();
    for ran in statements {
        match ran.statement {
            Statement::Savepoint(SavepointStep::Open) => savepoints.push(has_written),
            Statement::Savepoint(SavepointStep::Release) => _ = savepoints.pop(),
            Statement::Savepoint(SavepointStep::RollBack) => {
                has_written = savepoints.pop() == Some(true)
            }
            _ => has_written |= ran.answer.is_change(),
        }
    }
    has_written
}

/// Whether `latest` still has the rows that were claimed (rule 7). It leaves out the claims after a
/// write, which may be of the transaction's own rows.
fn keeps_claims(statements: &[AnsweredStatement], latest: &Contents) -> bool {
    statements.iter().take_while(|ran| !ran.answer.is_change()).all(|ran| match ran.answer {
        Answer::Claimed { row: Some(row), .. } => {
            latest.tables.iter().any(|table| table.sorted_rows().contains(&row))
        }
        _ => true,
    })
}

/// Lets a claim have passed over any rows (rule 7).
fn as_contested(mut ran: AnsweredStatement) -> AnsweredStatement {
    if let Answer::Claimed { is_contested, .. } = &mut ran.answer {
        *is_contested = true;
    }
    ran
}

/// Whether the statement's answer tells the transaction which tables or indexes exist.
fn reads_definitions(ran: &AnsweredStatement) -> bool {
    ran.statement == Statement::Read(Read::Describe) || ran.answer == Answer::NotFound
}

/// Returns `snapshot`, with the defaults and any further indexes that its tables have in `latest`.
fn with_indexes_of(latest: &Contents, snapshot: &Contents) -> Contents {
    let mut contents = snapshot.clone();
    for table in &mut contents.tables {
        let indexes = latest.table(table.identity).into_iter().flat_map(|it| &it.indexes);
        let added = Vec::from_iter(indexes.filter(|it| !table.indexes.contains(it)).copied());
        table.indexes.extend(added);
        table.default_for_writes =
            latest.table(table.identity).map_or(table.default, |it| it.default);
    }
    contents
}

/// Returns the tables of `snapshot` under their names there, with the rows and any further indexes
/// that they have in `latest`. A table that has been dropped is empty.
fn with_rows_of(latest: &Contents, snapshot: &Contents) -> Contents {
    let mut contents = with_indexes_of(latest, snapshot);
    for table in &mut contents.tables {
        table.rows = latest.table(table.identity).map(|it| it.rows.clone()).unwrap_or_default();
    }
    contents
}

/// Applies to `latest` the changes of rows that led from `snapshot` to `written`. Returns `None` if
/// rule 2 forbids that: one of those rows has changed since, its table is gone, or a unique key
/// would be held twice.
fn merge(snapshot: &Contents, written: &Contents, latest: &Contents) -> Option<Contents> {
    let mut next = latest.clone();
    for (before, after) in snapshot.tables.iter().zip(&written.tables) {
        let rows =
            before.rows.keys().chain(after.rows.keys().filter(|it| !before.rows.contains_key(it)));
        for row in rows.filter(|row| before.rows.get(row) != after.rows.get(row)) {
            let table = next.tables.iter_mut().find(|it| it.identity == before.identity)?;
            (table.rows.remove(row).as_ref() == before.rows.get(row)).then_some(())?;
            table.rows.extend(after.rows.get(row).map(|version| (*row, *version)));
        }
    }
    (!next.tables.iter().any(contents::Table::has_duplicates)).then_some(next)
}

impl Model for StoreModel {
    type Operation = Call;

    fn step(&self, call: &Call) -> Option<Self> {
        let mut next = self.clone();
        match call {
            Call::Begin(number) if *number <= self.last_before_restart => return None,
            Call::Begin(number) => {
                let overlaps_compaction = self.compactions > 0;
                next.snapshots
                    .insert(*number, Snapshot { place: self.latest(), overlaps_compaction });
            }
            Call::End(number, statements, ending) => next.end(*number, statements, *ending)?,
            Call::CompactionBegins => {
                next.compactions += 1;
                next.snapshots.values_mut().for_each(|it| it.overlaps_compaction = true);
            }
            Call::CompactionEnds => next.compactions -= 1,
            Call::Sync(number) => {
                let place = next.copies.remove(number)?;
                next.sync_through(place);
            }
            Call::Copy(number, floor) => _ = next.copies.insert(*number, self.place_of(*floor)),
            Call::Replay(number) => {
                next.replayed = self.replayed.max(Some(next.copies.remove(number)?));
            }
            Call::Show(number, observation) => {
                let fits = |state: &Contents| match observation {
                    Observation::Reads(reads) => {
                        state.after(reads, IdentitySource::new(*number)).is_some()
                    }
                    Observation::Whole(dump) | Observation::Recovered(dump) => {
                        state.dump() == *dump
                    }
                };
                let shown = self.places_from(next.copies.remove(number)?, fits).next()?;
                if !matches!(observation, Observation::Recovered(_)) {
                    next.durable = self.durable.max(shown);
                }
            }
            Call::Hold(floor, dump) => {
                self.places_from(self.place_of(*floor), |state| state.dump() == *dump).next()?;
            }
            Call::Restart(number, floor, dump) => next.restart(*number, *floor, dump)?,
        }
        next.forget_old_states();
        Some(next)
    }

    /// A rollback, a conflict, or an observation that makes nothing newly durable cannot rule out
    /// any order of the other calls. The search therefore takes such a step as soon as it fits.
    fn is_harmless(&self, call: &Call, next: &Self) -> bool {
        let only_looks = match call {
            Call::End(_, _, ending) => !matches!(ending, Ending::Committed(_)),
            call => matches!(call, Call::Show(..)),
        };
        only_looks && next.durable == self.durable
    }
}
