//! Random changes of definition, good and bad, against a model of the catalog.

use fastrand::Rng;
use latchwork::{Connection, Index, IndexKind, Query, Table, Transaction, Type};
use latchwork_facade::disk::Disk;
use latchwork_harness::{SimDisk, Survivors};

use crate::generate::types;
use crate::support::{EXISTS, INVALID, Kind, MISMATCH, MISUSE, NOT_FOUND, OK};
use crate::support::{cases, filled, filter, kind, open, pick, quiet_options};

const NAMES: [&str; 7] = ["a", "A", "b", "é", "two words", "c", "d"];
const COLUMNS: [&str; 4] = ["x", "y", "z", "w"];

#[derive(Clone, Debug, Default, PartialEq)]
struct Model(Vec<(Table, Vec<Index>)>);

#[derive(Debug)]
enum Change {
    CreateTable(Table),
    CreateIndex(&'static str, Index),
    AddColumn(&'static str, &'static str, Type),
    Rename(&'static str, &'static str),
    DropTable(&'static str),
    DropIndex(&'static str),
}

fn random_index(rng: &mut Rng, name: &str) -> Index {
    let kind = pick(rng, &[IndexKind::BTree, IndexKind::Hash, IndexKind::Inverted]);
    let mut index = Index::new(name, kind);
    assert_eq!(index.fillfactor, if kind == IndexKind::Hash { 75 } else { 85 });
    for _ in 0..pick(rng, &[0, 1, 1, 1, 1, 1, 2]) {
        index = index.on(pick(rng, &COLUMNS[..2]));
    }
    match rng.u8(..6) {
        0 => index.unique(),
        1 => index.include(pick(rng, &COLUMNS)),
        2 => index.filter(format!("{} IS NULL", pick(rng, &COLUMNS))),
        3 => index.fillfactor(rng.u8(10..=100)),
        _ => index,
    }
}

impl Change {
    fn random(rng: &mut Rng, model: &Model) -> Self {
        let name = pick(rng, &NAMES);
        let other = pick(rng, &NAMES);
        let is_table = |name: &&str| model.0.iter().any(|it| it.0.name == *name);
        let table = (0..8).map(|_| pick(rng, &NAMES)).find(is_table).unwrap_or(other);
        match rng.u8(..12) {
            0 | 1 => {
                let mut table = Table::new(name).fillfactor(rng.u8(10..=100));
                for &column in
                    [&["x"][..], &["x", "y"], &["y", "x", "z"], &["x", "x"]][rng.usize(..4)]
                {
                    let add = pick(rng, &[Table::column, Table::column, Table::required]);
                    table = add(table, column, pick(rng, &types()));
                }
                Self::CreateTable(table)
            }
            2..7 => Self::CreateIndex(table, random_index(rng, name)),
            7 => Self::AddColumn(table, pick(rng, &COLUMNS), pick(rng, &types())),
            8 => Self::Rename(name, other),
            9 => Self::DropTable(name),
            _ => Self::DropIndex(name),
        }
    }

    fn make(&self, it: &mut Connection) -> latchwork::Result<()> {
        match self {
            Self::CreateTable(table) => it.create_table(table),
            Self::CreateIndex(table, index) => it.create_index(table, index),
            Self::AddColumn(table, name, of) => it.add_column(table, name, of.clone()),
            Self::Rename(name, new) => it.rename(name, new),
            Self::DropTable(name) => it.drop_table(name),
            Self::DropIndex(name) => it.drop_index(name),
        }
    }
}

fn index_mistakes(table: Option<&Table>, index: &Index) -> Vec<(bool, Kind)> {
    let type_of = |name: &str| Some(&table?.columns.iter().find(|it| it.name == name)?.of);
    let is_inverted = index.kind == IndexKind::Inverted;
    let mut read =
        index.keys.iter().map(|it| &**it).chain(index.predicate.iter().map(|it| &it[..1]));
    let has_elements = |key: &String| matches!(type_of(key), Some(Type::Json | Type::Array(_)));
    vec![
        (index.keys.is_empty(), MISUSE),
        (is_inverted && (index.is_unique || index.keys.len() > 1), MISUSE),
        (index.kind != IndexKind::BTree && !index.included.is_empty(), MISUSE),
        (read.any(|name| type_of(name).is_none()), INVALID),
        (index.included.iter().any(|name| type_of(name).is_none()), NOT_FOUND),
        (is_inverted && !index.keys.iter().all(has_elements), MISMATCH),
    ]
}

impl Model {
    fn of(it: &Transaction<'_>) -> Self {
        let with_indexes =
            |table: Table| (it.table(&table.name).unwrap(), it.indexes(&table.name).unwrap());
        Self(it.tables().into_iter().map(with_indexes).collect())
    }

    fn names(&mut self) -> impl Iterator<Item = &mut String> {
        self.0.iter_mut().flat_map(|(table, indexes)| {
            indexes.iter_mut().map(|it| &mut it.name).chain([&mut table.name])
        })
    }

    /// Makes the change, and returns each way in which it is wrong.
    fn apply(&mut self, change: &Change) -> Vec<Kind> {
        let before = self.clone();
        let mut mistakes = Vec::new();
        let mut is_found = true;
        match change {
            Change::CreateTable(table) => self.0.push((table.clone(), Vec::new())),
            Change::CreateIndex(name, index) => {
                let table = self.0.iter_mut().find(|it| it.0.name == *name);
                mistakes = index_mistakes(table.as_ref().map(|it| &it.0), index);
                is_found = table.map(|it| it.1.push(index.clone())).is_some();
            }
            Change::AddColumn(name, column, of) => {
                let table = self.0.iter_mut().find(|it| it.0.name == *name);
                is_found =
                    table.map(|it| it.0 = it.0.clone().column(*column, of.clone())).is_some();
            }
            Change::Rename(name, new) => {
                is_found =
                    self.names().find(|it| it == name).map(|it| *it = (*new).into()).is_some();
            }
            Change::DropTable(name) => self.0.retain(|it| it.0.name != *name),
            Change::DropIndex(name) => {
                self.0.iter_mut().for_each(|it| it.1.retain(|it| it.name != *name))
            }
        }
        let is_drop = matches!(change, Change::DropTable(_) | Change::DropIndex(_));
        let repeats =
            |names: Vec<String>| (1..names.len()).any(|at| names[..at].contains(&names[at]));
        mistakes.extend([
            (!is_found || is_drop && *self == before, NOT_FOUND),
            (repeats(self.names().map(|it| it.clone()).collect()), EXISTS),
            (
                self.0
                    .iter()
                    .any(|it| repeats(it.0.columns.iter().map(|it| it.name.clone()).collect())),
                EXISTS,
            ),
        ]);
        let mistakes = Vec::from_iter(mistakes.into_iter().filter(|it| it.0).map(|it| it.1));
        if !mistakes.is_empty() {
            *self = before;
        }
        mistakes
    }
}

#[test]
fn the_catalog_matches_a_model_through_compaction_crashes_and_old_snapshots() {
    let seen = cases(10, |rng, seen| {
        let mut disk = SimDisk::default();
        let mut model = Model::default();
        for _ in 0..3 {
            let database = open(&disk, &quiet_options());
            let mut connection = database.connect();
            let mut reader = database.connect();
            let snapshot = reader.begin().unwrap();
            let at_first = model.clone();
            for _ in 0..20 {
                let change = Change::random(rng, &model);
                let mistakes = model.apply(&change);
                let outcome = kind(&change.make(&mut connection));
                assert!(
                    if outcome == OK { mistakes.is_empty() } else { mistakes.contains(&&*outcome) },
                    "{change:?} gave {outcome}, not {mistakes:?}"
                );
                assert_eq!(Model::of(&connection.begin().unwrap()), model, "{change:?}");
                seen.note(format!(
                    "{} {outcome}",
                    format!("{change:?}").split('(').next().unwrap()
                ));
            }
            assert_eq!(Model::of(&snapshot), at_first);
            snapshot.rollback();
            if rng.bool() { connection.compact() } else { connection.vacuum() }.unwrap();
            assert_eq!(connection.check().unwrap(), []);
            let files = disk.list().unwrap().iter().filter(|it| it.starts_with("data-")).count();
            let owed: usize = model.0.iter().map(|it| 2 + it.1.len()).sum();
            assert!(files == 2 + owed || files + owed == 0, "{files} files for {model:?}");
            database.sync().unwrap();
            disk = disk.after_power_loss(Survivors::Mixed(rng.u64(..)));
        }
    });
    seen.expect(&[
        "CreateTable Ok",
        "CreateIndex Ok",
        "AddColumn Ok",
        "Rename Ok",
        "DropTable Ok",
        "DropIndex Ok",
    ]);
    seen.expect(&[
        "CreateIndex InvalidOption",
        "CreateIndex TypeMismatch",
        "CreateIndex InvalidExpression",
    ]);
    seen.expect(&["CreateTable AlreadyExists", "Rename AlreadyExists", "DropIndex NotFound"]);
}

#[test]
fn a_new_column_is_null_and_may_not_change_what_an_index_means() {
    let mut connection = filled(&[("n", Type::Integer)], &[vec![1.into()]]);
    connection.create_index("t", &Index::btree("i").on("N + 1").filter("ID >= 0")).unwrap();
    for (name, expected) in [("N", MISUSE), ("ID", MISUSE), ("N + 1", MISUSE), ("Id", OK)] {
        assert_eq!(kind(&connection.add_column("t", name, Type::Integer)), expected, "{name}");
    }
    let mut transaction = connection.begin().unwrap();
    assert_eq!(transaction.count(&filter("Id IS NULL AND n = 1")).unwrap(), 1);
    assert_eq!(kind(&transaction.drop_index("i")), MISUSE);
}

#[test]
fn a_missing_name_is_answered_with_the_nearest_of_its_kind() {
    let mut connection = filled(&[], &[]);
    connection.create_index("t", &Index::btree("people_by_id").on("id")).unwrap();
    connection.rename("t", "people").unwrap();
    let transaction = connection.begin().unwrap();
    let errors = [
        transaction.count(&Query::new("people_by")).unwrap_err(),
        transaction.get("peopl", 1).unwrap_err(),
    ];
    for (error, nearest) in errors.iter().zip(["people", "people_by_id"]) {
        assert_eq!(error.to_string().split('"').nth(3), Some(nearest), "{error}");
    }
}

#[test]
fn a_writer_conflicts_only_if_its_table_lost_an_index_or_its_files() {
    type Step = fn(&mut Connection) -> latchwork::Result<()>;
    let changes: [(Step, Kind); 6] = [
        (|it| it.create_index("t", &Index::hash("new").on("id")), OK),
        (|it| it.add_column("t", "new", Type::Text), OK),
        (|it| it.rename("t", "new"), OK),
        (|it| it.drop_index("second"), "Conflict"),
        (|it| it.drop_table("t"), "Conflict"),
        (Connection::compact, "Conflict"),
    ];
    for (place, (change, expected)) in changes.into_iter().enumerate() {
        let database = open(&SimDisk::default(), &quiet_options());
        let mut owner = database.connect();
        let mut writer = database.connect();
        for name in ["other", "t"] {
            owner.create_table(&Table::new(name).required("id", Type::Integer)).unwrap();
        }
        for name in ["first", "second"] {
            owner.create_index("t", &Index::btree(name).on("id")).unwrap();
        }
        let mut transaction = writer.begin().unwrap();
        assert_eq!(kind(&transaction.insert("t", ())), "NullRefused");
        drop(transaction);
        let mut transaction = writer.begin().unwrap();
        change(&mut owner).unwrap();
        assert_eq!(kind(&transaction.insert("t", 1)), expected, "change {place}");
        assert_eq!(kind(&transaction.commit()), if expected == OK { OK } else { "RolledBack" });
        assert_eq!(owner.check().unwrap(), []);
    }
}

#[test]
fn rows_have_a_new_column_at_once_in_the_transaction_that_adds_it() {
    let mut connection = filled(&[], &[Vec::new()]);
    let mut transaction = connection.begin_exclusive().unwrap();
    let new_value = |it: &latchwork::Transaction<'_>| {
        it.query(&Query::new("t"))?.next().unwrap()?.get::<Option<i64>>("new")
    };
    assert_eq!(kind(&new_value(&transaction)), NOT_FOUND);
    transaction.add_column("t", "new", Type::Integer).unwrap();
    assert_eq!(new_value(&transaction).unwrap(), None);
}
