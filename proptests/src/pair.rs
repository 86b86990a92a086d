//! A primary, its standby and a `BTreeMap`, driven by the same steps. A mismatch panics.

use std::collections::{BTreeMap, BTreeSet};

use latchwork::{Database, Durability, Error, Options, Standby};
use latchwork_harness::{Fault, SimDisk, Survivors};
use latchwork_lab::driver::{self, PageClient};
use latchwork_storage::page::FileId;

use crate::on_disk::{backup, log_end, open_database, open_sender, open_standby};
use crate::steps::{CONNECTIONS, COUNTING, Setting, Step};
use crate::subject::{Connection, INDEX, Index};

/// From row to key. No row number is used twice.
type Model = BTreeMap<u64, u32>;

/// The names of the edits and events that a standby has redone without a page image.
pub type Redone = BTreeSet<String>;

/// The fields drop in this order, so the connections log their counts before the database closes.
struct Primary {
    connections: Vec<Connection>,
    index: Index,
    database: Database,
    disk: SimDisk,
}

impl Primary {
    fn new(disk: SimDisk, database: Database, setting: &Setting) -> Self {
        let index = setting.kind.open(&database).unwrap();
        Self {
            connections: (0..CONNECTIONS).map(|_| index.connect()).collect(),
            index,
            database,
            disk,
        }
    }

    fn open(disk: SimDisk, options: &Options, setting: &Setting) -> Self {
        Self::new(disk.clone(), open_database(disk, options).unwrap(), setting)
    }
}

struct Replica {
    standby: Standby,
    disk: SimDisk,
    crash_seed: u64,
}

pub struct Pair {
    setting: Setting,
    options: Options,
    /// `None` only within a step.
    primary: Option<Primary>,
    replica: Option<Replica>,
    fault_seed: u64,
    /// The model after each write since the standby last caught up. The last is the present.
    states: Vec<Model>,
    /// A crash may go back to this state, and no further.
    durable: usize,
    keys: BTreeSet<u32>,
    next_row: u64,
    pub redone: Redone,
}

impl Pair {
    pub fn new(setting: &Setting, has_standby: bool) -> Self {
        crate::reseed(0);
        let disk = SimDisk::default();
        let retained = if has_standby { u64::MAX } else { 0 };
        let options = setting.options().retained_log_bytes(retained);
        setting.kind.create(&open_database(disk.clone(), &options).unwrap()).unwrap();
        let mut pair = Self {
            setting: setting.clone(),
            primary: Some(Primary::open(disk, &options, setting)),
            options,
            replica: None,
            fault_seed: 0,
            states: vec![Model::new()],
            durable: 0,
            keys: BTreeSet::new(),
            next_row: 0,
            redone: Redone::new(),
        };
        if has_standby {
            pair.start_standby();
        }
        pair
    }

    /// Ends by comparing everything.
    pub fn run(&mut self, steps: &[Step]) {
        for step in steps {
            self.step(step);
        }
        self.calm();
        self.write(self.model().clone(), |primary| primary.connections[0].vacuum(|_| false));
        self.check_primary();
        if self.replica.is_some() {
            self.ship();
        }
    }

    fn primary(&mut self) -> &mut Primary {
        self.primary.as_mut().expect("between steps")
    }

    fn model(&self) -> &Model {
        self.states.last().expect("there is always a present")
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Insert { connection, key, stride, count } => {
                (0..count).for_each(|n| self.insert(connection, key + n * stride));
            }
            Step::Delete { connection, pick, is_contended } => {
                self.delete(connection, pick, is_contended)
            }
            Step::Vacuum { connection, keep } => {
                let mut after = self.model().clone();
                after.retain(|row, _| row % keep == 0);
                self.write(after, |primary| {
                    primary.connections[connection].vacuum(|row| row % keep != 0)
                });
            }
            Step::Reconnect { connection } => {
                self.calm();
                let primary = self.primary();
                primary.connections[connection] = primary.index.connect();
            }
            Step::Checkpoint => {
                self.write(self.model().clone(), |primary| primary.database.checkpoint())
            }
            Step::RecreateIndex => self.recreate_index(),
            Step::Reopen => {
                let disk = self.calm();
                self.primary = None;
                self.primary = Some(Primary::open(disk, &self.options, &self.setting));
            }
            Step::Fault { fault, after, seed } => {
                self.calm().inject(fault, after);
                self.fault_seed = seed;
            }
            Step::CrashPrimary { seed } => self.crash_primary(seed),
            Step::CrashStandby { after, seed } => {
                let replica = self.replica.as_mut().expect("this step needs a standby");
                replica.disk.inject(Fault::Stop, after);
                replica.crash_seed = seed;
            }
            Step::Ship => self.ship(),
            Step::Failover => {
                self.ship();
                let Replica { standby, disk, .. } = self.replica.take().expect("just shipped to");
                self.primary = Some(Primary::new(disk, standby.promote().unwrap(), &self.setting));
                self.start_standby();
            }
        }
        if self.replica.is_none() {
            self.check_primary();
        }
    }

    fn insert(&mut self, connection: usize, key: u32) {
        let row = self.next_row;
        self.next_row += 1;
        self.keys.insert(key);
        let insert = |primary: &mut Primary| primary.connections[connection].insert(key, row);
        if self.replica.is_none() {
            // With no standby nothing crashes, so a large model need not be copied.
            insert(self.primary()).unwrap();
            self.states.last_mut().expect("there is always a present").insert(row, key);
        } else {
            self.write(self.model().clone().into_iter().chain([(row, key)]).collect(), insert);
        }
    }

    fn delete(&mut self, connection: usize, pick: usize, is_contended: bool) {
        let mut after = self.model().clone();
        let Some((&row, &key)) = after.iter().cycle().nth(pick) else { return };
        after.remove(&row);
        let is_contended = is_contended && matches!(self.setting.kind, crate::Kind::Hash(_));
        self.write(after, |Primary { connections, database, .. }| {
            let connection = &mut connections[connection];
            // This also finishes any split in the way, which would wait for the metapage.
            assert!(!connection.delete(key, u64::MAX)?);
            let is_below_cap = connection.pending().abs() + 1 < COUNTING.cap.into();
            let mut delete = || connection.delete(key, row);
            let was_there = match is_contended && is_below_cap {
                true => {
                    // Or the delete might take a checkpoint, which waits for every dirty page.
                    database.engine().checkpoint_step()?;
                    PageClient::new(database.engine()).holding_metapage(INDEX, delete)??
                }
                false => delete()?,
            };
            assert!(was_there);
            Ok(())
        });
    }

    /// Does a write that leads to `after`, and copes with a fault that strikes during it.
    fn write(&mut self, after: Model, write: impl FnOnce(&mut Primary) -> latchwork::Result<()>) {
        let is_durable = self.setting.durability == Durability::Synced && after != *self.model();
        let outcome = write(self.primary());
        let fault = self.primary().disk.struck();
        self.states.push(after);
        let present = self.states.len() - 1;
        match &outcome {
            Ok(()) if is_durable => self.durable = present,
            Ok(()) => {}
            Err(
                Error::Io { .. }
                | Error::DiskFull { .. }
                | Error::Halted { .. }
                | Error::OutcomeUnknown { .. },
            ) if fault.is_some() => {}
            Err(error) => panic!("{error}"),
        }
        let Some(fault) = fault else { return };
        if fault != Fault::Stop {
            self.calm().forget_faults();
        }
        if self.primary().database.checkpoint().is_err() {
            assert_ne!(fault, Fault::Full, "a full disk must leave the database usable");
            return self.crash_primary(self.fault_seed);
        }
        // Only a vacuum can fail halfway, but any write may have failed before it began.
        let found = self.contents(&self.primary.as_ref().expect("between steps").index);
        let earliest = if outcome.is_ok() { present } else { present - 1 };
        latest_match(&self.states[earliest..], &found);
        self.states[present] = found;
        self.durable = present;
    }

    /// Cancels a fault that has not struck, for a step that is not about faults.
    fn calm(&mut self) -> SimDisk {
        self.primary().disk.heal();
        self.primary().disk.clone()
    }

    fn crash_primary(&mut self, seed: u64) {
        let disk = self.primary().disk.after_power_loss(Survivors::Mixed(seed));
        let primary = Primary::open(disk, &self.options, &self.setting);
        let found = self.contents(&primary.index);
        self.states.truncate(self.durable + latest_match(&self.states[self.durable..], &found) + 1);
        self.durable = self.states.len();
        self.states.push(found);
        self.primary = Some(primary);
        self.check_primary();
    }

    fn recreate_index(&mut self) {
        self.ship();
        let Primary { disk, database, .. } = { self.primary.take().expect("between steps") };
        database.engine().remove_file(FileId(INDEX)).unwrap();
        self.setting.kind.create(&database).unwrap();
        self.primary = Some(Primary::new(disk, database, &self.setting));
        self.states = vec![Model::new()];
        self.ship();
    }

    fn start_standby(&mut self) {
        let disk = SimDisk::default();
        self.primary().database.sync().unwrap();
        backup(self.calm(), &disk).unwrap();
        let standby = open_standby(disk.clone(), &self.options).unwrap();
        self.replica = Some(Replica { standby, disk, crash_seed: 0 });
    }

    fn ship(&mut self) {
        let source = self.calm();
        let mut replica = self.replica.take().expect("this step needs a standby");
        self.primary().database.sync().unwrap();
        let mut records = Vec::new().into_iter();
        while replica.standby.position() < log_end(&self.primary().database) {
            let start = replica.standby.position();
            let Some(record) = records.next() else {
                records =
                    driver::records(self.primary().database.engine(), start).unwrap().into_iter();
                continue;
            };
            let mut stream = Vec::new();
            let end = open_sender(source.clone(), Some(start)).unwrap().send(&mut stream).unwrap();
            let received =
                replica.standby.receive(&stream[..stream.len() - (end - record.end) as usize]);
            if received.and_then(|_| self.check_standby(&replica.standby)).is_err()
                || replica.disk.struck().is_some()
            {
                assert!(replica.disk.struck().is_some(), "the standby failed at {record:?}");
                replica.disk = replica.disk.after_power_loss(Survivors::Mixed(replica.crash_seed));
                replica.standby = open_standby(replica.disk.clone(), &self.options).unwrap();
                self.check_standby(&replica.standby).unwrap();
                records = Vec::new().into_iter();
                continue;
            }
            let plain = record.edits.iter().filter(|edit| !edit.has_image);
            self.redone.extend(
                plain.flat_map(|edit| edit.description.split(['(', ' ']).next()).map(String::from),
            );
        }
        replica.disk.heal();
        self.states = vec![self.model().clone()];
        self.durable = 0;
        self.check_primary();
        self.check_same_pages(&replica.standby);
        self.replica = Some(replica);
    }

    /// Redo has just compared the record's pages with the primary's. Here is the rest: the standby
    /// shares the primary's mistakes, so it must also be sound and hold a state of the model.
    fn check_standby(&self, standby: &Standby) -> latchwork::Result<()> {
        let index = match self.setting.kind.open(&standby.database()) {
            Err(Error::NotFound(_)) if self.model().is_empty() => return Ok(()),
            opened => opened?,
        };
        assert_eq!(index.check(None)?, []);
        if self.states != [Model::new()] {
            latest_match(&self.states, &self.try_contents(&index)?);
        }
        Ok(())
    }

    fn check_same_pages(&self, standby: &Standby) {
        let primary = self.primary.as_ref().expect("between steps");
        let index = self.setting.kind.open(&standby.database()).unwrap();
        assert_eq!(index.stats().unwrap(), primary.index.stats().unwrap());
        assert_eq!(self.contents(&index), *self.model());
        let sides = [&primary.database, &standby.database()].map(|it| PageClient::new(it.engine()));
        let pages = primary.disk.peek("data-1").expect("the index has a file").len()
            / self.setting.page_size;
        for number in 0..pages as u32 {
            let [ours, theirs] = sides.each_ref().map(|pages| match pages.bytes((INDEX, number)) {
                Err(Error::Damaged(damage)) if damage.rule == latchwork::Rule::PageExists => None,
                read => Some(read.unwrap()),
            });
            assert!(ours == theirs, "page {number} differs");
        }
    }

    fn check_primary(&self) {
        let primary = self.primary.as_ref().expect("between steps");
        let pending = primary.connections.iter().map(Connection::pending).sum();
        assert_eq!(primary.index.check(Some(pending)).unwrap(), []);
        assert_eq!(primary.database.engine().pool.check(), []);
        assert_eq!(self.contents(&primary.index), *self.model());
    }

    fn contents(&self, index: &Index) -> Model {
        self.try_contents(index).unwrap()
    }

    /// The keys are few enough that no two share a hash code.
    fn try_contents(&self, index: &Index) -> latchwork::Result<Model> {
        let mut found = Model::new();
        for (key, row) in index.connect().entries(self.keys.iter().copied())? {
            assert_eq!(found.insert(row, key), None, "row {row} is found twice");
        }
        Ok(found)
    }
}

/// The place of the last state that `found` equals, or lies between it and the next.
#[track_caller]
fn latest_match(states: &[Model], found: &Model) -> usize {
    let within =
        |inner: &Model, outer: &Model| inner.iter().all(|(row, key)| outer.get(row) == Some(key));
    let matches = |&n: &usize| {
        states[n] == *found
            || states
                .get(n + 1)
                .is_some_and(|next| within(next, found) && within(found, &states[n]))
    };
    (0..states.len())
        .rev()
        .find(matches)
        .unwrap_or_else(|| panic!("{found:?} is none of {states:?}"))
}
