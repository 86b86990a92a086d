//! One sequential model of the whole store. It knows what the manual promises, and no bug.
//!
//! The model keeps the states that the database has had, in the order of the commits. A history of
//! [`Call`]s is right if it is linearizable: if each call could have happened at one moment between
//! its start and its end, with these rules.
//!
//! 1. A transaction reads the state at its beginning, and its own writes.
//! 2. It commits only if no row that it changed has been changed since, and no unique key is then
//!    held twice. A serializable one that writes must also be one that could have run alone at its
//!    commit. An exclusive one must have had no commit since its beginning.
//! 3. It may conflict only if it writes and is not exclusive, and there has been a commit or a compaction since.
//! 4. A standby, a backup and a recovered database each show one of the states, which is no older than
//!    they were promised. Whatever the first two have shown is durable.
//! 5. After a restart, the states that recovery did not bring back are gone for good.

mod contents;
mod words;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use latchwork_harness::linearizability::Model;

use super::operations::{Kind, Read, Statement};
use contents::Author;
pub(crate) use contents::{Answer, Contents, Dump, Padding, Ran, Row, Schema, UPSERTED};
pub(crate) use words::dump_in_words;

/// Also numbers the copies and the transactions on a standby, which look at an earlier state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TransactionNumber(pub usize);

impl TransactionNumber {
    /// The writer of what a world starts with.
    const SET_UP: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ending {
    Committed(Kind),
    RolledBack,
    Conflicted,
}

/// The oldest state that something may show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Floor {
    Committed,
    /// The primary has said that it is durable.
    Synced,
    /// It is synced, or a standby or a backup has shown it.
    Durable,
    Replayed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sight {
    Reads(Vec<Ran>),
    Whole(Dump),
    /// A copy of a disk holds this. It may have kept writes that the disk itself could still lose.
    Recovered(Dump),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    Begin(TransactionNumber),
    End(TransactionNumber, Vec<Ran>, Ending),
    /// Nothing changes, but the transactions that overlap it may conflict.
    CompactionBegins,
    CompactionEnds,
    /// All that was committed at the [`Call::Copy`] of this number is durable.
    Sync(TransactionNumber),
    /// A copy is begun, or a sync, or a transaction on the standby.
    Copy(TransactionNumber, Floor),
    /// The standby has replayed all of that copy of the log.
    Replay(TransactionNumber),
    /// What a copy turned out to hold. It may have to wait for the commits that were in progress,
    /// since a copy may hold one that is durable and not yet visible.
    Show(TransactionNumber, Sight),
    /// Everything that the primary holds, which after a crash may be an earlier state.
    Hold(Floor, Dump),
    /// The same, for a primary that goes on from there. The transactions up to this number are over.
    Restart(TransactionNumber, Floor, Dump),
}

/// How many commits came before a state.
type Place = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Snapshot {
    place: Place,
    overlaps_compaction: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Store {
    is_synced: bool,
    /// Only those that can still matter, so that two orders of commuting commits soon lead to equal
    /// models. Otherwise the search for an order would take exponential time.
    states: BTreeMap<Place, Arc<Contents>>,
    /// These three are lower bounds: more may be synced, durable or replayed than anybody was told.
    synced: Place,
    durable: Place,
    /// `None` if there is no standby.
    replayed: Option<Place>,
    /// Of the open transactions.
    snapshots: BTreeMap<TransactionNumber, Snapshot>,
    /// The floor of each copy that has yet to be shown.
    copies: BTreeMap<TransactionNumber, Place>,
    compactions: usize,
    last_before_restart: TransactionNumber,
}

/// It leaves out the contents, which are costly to hash and seldom the only difference.
impl Hash for Store {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.latest(), self.durable, self.replayed, &self.snapshots, &self.copies).hash(hasher);
    }
}

impl Store {
    /// `is_synced` says that a commit is durable before anybody sees it.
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

    fn latest(&self) -> Place {
        *self.states.keys().next_back().expect("the latest state is kept")
    }

    fn place_of(&self, floor: Floor) -> Place {
        match floor {
            Floor::Committed => self.latest(),
            Floor::Synced => self.synced,
            Floor::Durable => self.durable,
            Floor::Replayed => self.replayed.expect("there is a standby"),
        }
    }

    fn places_from(
        &self,
        start: Place,
        fits: impl Fn(&Contents) -> bool,
    ) -> impl DoubleEndedIterator<Item = Place> {
        self.states.range(start..).filter(move |(_, state)| fits(state)).map(|(&place, _)| place)
    }

    fn sync_through(&mut self, place: Place) {
        self.synced = self.synced.max(place);
        self.durable = self.durable.max(place);
    }

    /// Keeps what a copy could show, each snapshot, and each state that brought new indexes.
    fn forget_old_states(&mut self) {
        let floors = self.copies.values().copied().chain(self.replayed);
        let floor = floors.fold(self.synced, Place::min);
        let mut previous: Option<Arc<Contents>> = None;
        self.states.retain(|&place, state| {
            let is_kept = place >= floor
                || self.snapshots.values().any(|snapshot| snapshot.place == place)
                || previous.as_ref().is_some_and(|previous| !previous.has_same_indexes(state));
            if is_kept {
                previous = Some(Arc::clone(state));
            }
            is_kept
        });
    }

    /// Rule 5. If several states look the same, the last is taken, which a standby may have shown.
    fn restart(&mut self, number: TransactionNumber, floor: Floor, dump: &Dump) -> Option<()> {
        let kept =
            self.places_from(self.place_of(floor), |state| state.dump() == *dump).next_back()?;
        self.states.split_off(&(kept + 1));
        self.sync_through(self.latest());
        self.snapshots.clear();
        self.last_before_restart = number;
        Some(())
    }

    fn end(&mut self, number: TransactionNumber, statements: &[Ran], ending: Ending) -> Option<()> {
        let Snapshot { place: start, overlaps_compaction } = self.snapshots.remove(&number)?;
        let snapshot = &self.states[&start];
        let latest = &self.states[&self.latest()];
        let run_on = |contents: &Contents| contents.after(statements, Author::new(number));
        // A writer obeys a unique index that is newer than its snapshot.
        let mut since = self.states.range(start..).map(|(_, state)| state);
        let written = since.find_map(|state| run_on(&with_indexes_of(state, snapshot)))?;
        let has_written = statements.iter().any(|ran| matches!(ran.answer, Answer::Done(1..)));
        let next = match ending {
            Ending::Conflicted => {
                return (start < self.latest() || overlaps_compaction).then_some(());
            }
            Ending::Committed(Kind::Exclusive) if start < self.latest() => return None,
            Ending::RolledBack => return Some(()),
            Ending::Committed(_) if !has_written => return Some(()),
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
                // It keeps the names of its snapshot, unless it has asked what the names are, or
                // another table has taken one.
                let keeps_its_meaning = |ran: &Ran| {
                    let owner = latest.owner_of(ran.target);
                    !reads_definitions(ran)
                        && (owner.is_none() || owner == snapshot.owner_of(ran.target))
                };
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

fn reads_definitions(ran: &Ran) -> bool {
    ran.statement == Statement::Read(Read::Describe) || ran.answer == Answer::NotFound
}

fn with_indexes_of(latest: &Contents, snapshot: &Contents) -> Contents {
    let mut contents = snapshot.clone();
    for table in &mut contents.tables {
        let indexes = latest.table(table.identity).into_iter().flat_map(|it| &it.indexes);
        let added = Vec::from_iter(indexes.filter(|it| !table.indexes.contains(it)).copied());
        table.indexes.extend(added);
    }
    contents
}

fn with_rows_of(latest: &Contents, snapshot: &Contents) -> Contents {
    let mut contents = with_indexes_of(latest, snapshot);
    for table in &mut contents.tables {
        table.rows = latest.table(table.identity).map(|it| it.rows.clone()).unwrap_or_default();
    }
    contents
}

/// Makes in `latest` the changes that led from `snapshot` to `written`. `None` if rule 2 forbids it.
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

impl Model for Store {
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
            Call::Show(number, sight) => {
                let fits = |state: &Contents| match sight {
                    Sight::Reads(reads) => state.after(reads, Author::new(*number)).is_some(),
                    Sight::Whole(dump) | Sight::Recovered(dump) => state.dump() == *dump,
                };
                let shown = self.places_from(next.copies.remove(number)?, fits).next()?;
                if !matches!(sight, Sight::Recovered(_)) {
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

    fn is_harmless(&self, call: &Call, next: &Self) -> bool {
        let only_looks = match call {
            Call::End(_, _, ending) => !matches!(ending, Ending::Committed(_)),
            call => matches!(call, Call::Show(..)),
        };
        only_looks && next.durable == self.durable
    }
}
