//! A table on a primary, on its standby and in a map, driven by the same steps through the public
//! interface. A mismatch panics.

mod model;
mod steps;

use std::collections::BTreeSet;

use latchwork::{
    Connection, Database, Error, Index, Options, Query, Result, Standby, Transaction, Type,
};
use latchwork_harness::{Fault, SimDisk, Survivors};

use crate::on_disk::{backup, open_database, open_sender, open_standby};
use model::{BY_ID, Model, TABLE, text_of};
pub use model::{Change, FILTERS, Filter, INDEXES, Row};
pub use steps::{Ending, IDS, Setting, Statement, Step};

/// What has happened, to show that the steps reach what they are meant to.
#[derive(Debug, Default)]
pub struct Reached {
    pub indexes_used: BTreeSet<String>,
    pub heap_only_updates: u64,
    pub other_updates: u64,
    pub commits_lost_to_a_crash: u64,
    pub standby_snapshots_served: u64,
    pub standby_snapshots_refused: u64,
}

pub struct Machine<'r> {
    options: Options,
    disk: SimDisk,
    database: Database,
    /// It lasts as long as `database`, so that what it caches gets out of date.
    connection: Option<Connection>,
    standby_disk: SimDisk,
    standby: Standby,
    model: Model,
    /// As of the last shipping.
    shipped: Model,
    /// How often either side has been replaced, which ends the snapshots on it.
    restarts: u32,
    reached: &'r mut Reached,
}

fn standby_of(disk: &SimDisk, options: &Options) -> (SimDisk, Standby) {
    let copy = SimDisk::default();
    backup(disk.clone(), &copy).unwrap();
    (copy.clone(), open_standby(copy, options).unwrap())
}

/// Every query gives the model's rows, by index and by scan.
fn compare(transaction: &Transaction<'_>, model: &Model, reached: &mut Reached) -> Result<()> {
    let rows = transaction.prefix(BY_ID, ())?.rev().map(|row| Ok(row?.values()[..6].to_vec()));
    let is_same =
        rows.collect::<Result<Vec<_>>>()?.into_iter().eq(model.values().rev().map(Row::values));
    assert!(is_same, "the rows are not {model:?}");
    for (filter, passes) in FILTERS {
        let query = Query::new(TABLE).filter(filter);
        let expected = Vec::from_iter(model.values().filter(|row| passes(row)).map(|row| row.id));
        reached.indexes_used.extend(transaction.explain(&query)?.index().map(String::from));
        for query in [query.clone(), query.without_index()] {
            let mut ids = transaction
                .query(&query)?
                .map(|row| row?.get("id"))
                .collect::<Result<Vec<i64>>>()?;
            ids.sort();
            assert_eq!(ids, expected, "{query:?}");
        }
    }
    Ok(())
}

impl<'r> Machine<'r> {
    pub fn new(setting: &Setting, reached: &'r mut Reached) -> Self {
        crate::reseed(0);
        let disk = SimDisk::default();
        let options = setting.options();
        let database = open_database(disk.clone(), &options).unwrap();
        let mut connection = database.connect();
        connection.create_table(&model::table().fillfactor(setting.fillfactor)).unwrap();
        let chosen =
            (0..).zip(INDEXES).filter(|(bit, _)| setting.indexes >> bit & 1 == 1).map(|it| it.1());
        for index in chosen.chain([Index::btree(BY_ID).on("id").unique()]) {
            connection.create_index(TABLE, &index).unwrap();
        }
        let (standby_disk, standby) = standby_of(&disk, &options);
        let connection = Some(connection);
        let model = Model::new();
        let shipped = Model::new();
        Self {
            options,
            disk,
            database,
            connection,
            standby_disk,
            standby,
            model,
            shipped,
            restarts: 0,
            reached,
        }
    }

    /// Ends by checking both sides.
    pub fn run(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.step(step));
        self.audit(&self.database.clone());
        self.ship();
    }

    fn audit(&mut self, database: &Database) {
        let mut connection = database.connect();
        compare(&connection.begin().unwrap(), &self.model, self.reached).unwrap();
        assert_eq!(connection.check().unwrap(), []);
    }

    fn connection(&mut self) -> &mut Connection {
        self.connection.get_or_insert_with(|| self.database.connect())
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Transaction(ref body, ending) => self.transaction(body, ending),
            Step::ToggleIndex(number) => {
                match self.connection().create_index(TABLE, &INDEXES[number]()) {
                    Err(Error::AlreadyExists(_)) => {
                        self.connection().drop_index(&INDEXES[number]().name).unwrap()
                    }
                    created => created.unwrap(),
                }
            }
            Step::AddColumn => {
                let count = self.connection().begin().unwrap().table(TABLE).unwrap().columns.len();
                self.connection().add_column(TABLE, &format!("extra{count}"), Type::Text).unwrap();
            }
            Step::Vacuum => self.connection().vacuum().unwrap(),
            Step::BackgroundStep => self.database.table_layer().vacuum_step(&|| false).unwrap(),
            Step::Compact => self.connection().compact().unwrap(),
            // It is closed, unless a held snapshot keeps it open.
            Step::Reopen => self.restart(SimDisk::after_restart),
            Step::Ship => self.ship(),
            Step::CrashStandby(seed) => {
                self.standby_disk = self.standby_disk.after_power_loss(Survivors::Mixed(seed));
                self.standby = open_standby(self.standby_disk.clone(), &self.options).unwrap();
                self.restarts += 1;
            }
            Step::Failover => self.fail_over(),
            Step::Holding(ref steps) => self.holding(steps),
        }
    }

    /// Drops the primary, and opens what `next` makes of its disk.
    fn restart(&mut self, next: impl FnOnce(&SimDisk) -> SimDisk) {
        self.connection = None;
        self.database = self.standby.database();
        self.disk = next(&self.disk);
        self.database = open_database(self.disk.clone(), &self.options).unwrap();
        self.restarts += 1;
    }

    fn fail_over(&mut self) {
        self.ship();
        let (standby_disk, standby) = standby_of(&self.standby_disk, &self.options);
        self.connection = None;
        self.database = std::mem::replace(&mut self.standby, standby).promote().unwrap();
        self.disk = std::mem::replace(&mut self.standby_disk, standby_disk);
        self.restarts += 1;
    }

    fn ship(&mut self) {
        let mut stream = Vec::new();
        self.database.sync().unwrap();
        open_sender(self.disk.clone(), Some(self.standby.position()))
            .unwrap()
            .send(&mut stream)
            .unwrap();
        self.standby.receive(&stream[..]).unwrap();
        self.shipped = self.model.clone();
        self.audit(&self.standby.database());
    }

    fn holding(&mut self, steps: &[Step]) {
        let mut here = self.database.connect();
        let mut there = self.standby.database().connect();
        let on_primary = here.begin().unwrap();
        let on_standby = there.begin().unwrap();
        let model = self.model.clone();
        let shipped = self.shipped.clone();
        let restarts = self.restarts;
        steps.iter().for_each(|step| self.step(step));
        if self.restarts != restarts {
            return;
        }
        compare(&on_primary, &model, self.reached).unwrap();
        drop(on_primary);
        self.ship();
        match compare(&on_standby, &shipped, self.reached) {
            Err(Error::ReadTooOld) => self.reached.standby_snapshots_refused += 1,
            compared => self.reached.standby_snapshots_served += compared.map(|()| 1).unwrap(),
        }
    }

    fn transaction(&mut self, body: &[Statement], ending: Ending) {
        let mut connection = self.connection.take().unwrap_or_else(|| self.database.connect());
        let mut after = self.model.clone();
        if let Ending::Crash { after, .. } = ending {
            self.disk.inject(Fault::Stop, after);
        }
        let may_ship = !matches!(ending, Ending::Crash { .. });
        let outcome = connection.begin().and_then(|mut transaction| {
            for statement in body.iter().filter(|it| may_ship || !matches!(it, Statement::Ship)) {
                self.statement(&mut transaction, statement, &mut after)?;
            }
            if matches!(ending, Ending::RollBack) {
                return compare(&transaction, &after, self.reached).map(|()| false);
            }
            transaction.commit().map(|()| true)
        });
        let Ending::Crash { seed, .. } = ending else {
            self.connection = Some(connection);
            if outcome.unwrap() {
                self.model = after;
            }
            return;
        };
        assert!(outcome.is_ok() || self.disk.struck().is_some(), "{outcome:?}");
        let survivors = self.disk.after_power_loss(Survivors::Mixed(seed));
        drop(connection);
        self.restart(|_| survivors);
        let rows = self
            .connection()
            .begin()
            .and_then(|it| it.prefix(BY_ID, ())?.collect::<Result<Vec<_>>>())
            .unwrap();
        let is_there =
            rows.iter().map(|row| row.values()[..6].to_vec()).eq(after.values().map(Row::values));
        match outcome {
            Ok(_) => self.model = after,
            Err(Error::OutcomeUnknown { .. }) if is_there => self.model = after,
            Err(_) => self.reached.commits_lost_to_a_crash += 1,
        }
        self.audit(&self.database.clone());
    }

    fn statement(
        &mut self,
        transaction: &mut Transaction<'_>,
        statement: &Statement,
        model: &mut Model,
    ) -> Result<()> {
        match *statement {
            Statement::Insert(ref row) => match transaction.insert(TABLE, row.values()) {
                Err(Error::DuplicateKey { .. }) => assert!(model.contains_key(&row.id)),
                inserted => {
                    inserted.map(|()| assert!(model.insert(row.id, row.clone()).is_none()))?
                }
            },
            Statement::InsertAll(ref rows) => {
                let is_new = |row: &&Row| {
                    !model.contains_key(&row.id) && model.insert(row.id, (*row).clone()).is_none()
                };
                transaction.insert_all(TABLE, rows.iter().filter(is_new).map(Row::values))?
            }
            Statement::UpsertRun(ref first, count) => {
                for row in (0..count).map(|n| Row {
                    id: first.id + n,
                    b: (first.b + n) % 10,
                    ..first.clone()
                }) {
                    assert_eq!(
                        transaction.upsert(BY_ID, row.values())?,
                        model.insert(row.id, row).is_none()
                    );
                }
            }
            Statement::Update(filter, change) => {
                let (filter, passes) = FILTERS[filter];
                let step = model.keys().last().map_or(0, |last| last + 1);
                let query = Query::new(TABLE).filter(filter);
                let query = match change {
                    Change::SetText(length, is_noise) => query.bind(text_of((length, is_noise))),
                    Change::MoveId => query.bind(step),
                    _ => query,
                };
                let updated = transaction.update_where(&query, [change.sql()])?;
                let mut rows =
                    Vec::from_iter(model.extract_if(.., |_, row| passes(row)).map(|it| it.1));
                assert_eq!(updated.rows, rows.len() as u64);
                rows.iter_mut().for_each(|row| change.apply(row, step));
                model.extend(rows.into_iter().map(|row| (row.id, row)));
                self.reached.heap_only_updates += updated.heap_only;
                self.reached.other_updates += updated.rows - updated.heap_only;
            }
            Statement::Delete(filter) => {
                let (filter, passes) = FILTERS[filter];
                let deleted = transaction.delete_where(&Query::new(TABLE).filter(filter))?;
                assert_eq!(deleted, model.extract_if(.., |_, row| passes(row)).count() as u64);
            }
            Statement::DeleteId(id) => {
                assert_eq!(transaction.delete(BY_ID, id)?, u64::from(model.remove(&id).is_some()));
            }
            Statement::Vacuum => self.database.connect().vacuum()?,
            Statement::Checkpoint => self.database.checkpoint()?,
            Statement::Ship => self.ship(),
        }
        Ok(())
    }
}
