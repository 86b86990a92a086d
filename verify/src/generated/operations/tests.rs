//! Checks that the operations cover the public interface.
//!
//! The test finds the public methods in the kernel's source. Each must be listed here, either with
//! an operation that calls it or with the reason why none does.

use std::collections::BTreeSet;
use std::path::Path;

use latchwork_mutants::tree::{KERNEL_FOLDERS, checkout};

use super::*;

/// The types whose methods act on a database. The other public types only describe a table, a query
/// or a value.
const HANDLES: [&str; 5] = ["Database", "Connection", "Transaction", "Standby", "LogSender"];

const fn read(read: Read) -> Op {
    Op::Run(Statement::Read(read))
}

const fn write(write: Write) -> Op {
    Op::Run(Statement::Write(write))
}

const fn define(definition: Definition) -> Op {
    Op::Run(Statement::Define(definition))
}

/// Each public method, with an operation that calls it. A method that takes a path counts as called
/// if the operation calls the function to which that method passes its opened directory.
const CALLED: &[(&str, Op)] = &[
    ("backup", Op::Do(Task::Backup)),
    ("Database::open", Op::Do(Task::Reopen)),
    ("Database::on_disk", Op::Do(Task::Reopen)),
    ("Database::connect", Op::Begin(Kind::Serializable)),
    ("Database::sync", Op::Do(Task::Sync)),
    ("Database::checkpoint", Op::Do(Task::Checkpoint)),
    ("Database::oldest_snapshot", Op::Do(Task::Stats)),
    ("Database::close", Op::Do(Task::Reopen)),
    ("Connection::begin", Op::Begin(Kind::Serializable)),
    ("Connection::begin_snapshot", Op::Begin(Kind::Snapshot)),
    ("Connection::begin_exclusive", Op::Begin(Kind::Exclusive)),
    ("Connection::retrying", Op::Retrying),
    ("Connection::create_table", define(Definition::CreateTable(TABLE))),
    ("Connection::create_index", define(Definition::CreateIndex(IndexShape::BTree))),
    ("Connection::add_column", define(Definition::AddColumn)),
    ("Connection::rename_column", define(Definition::RenameColumn)),
    ("Connection::drop_column", define(Definition::DropColumn(ADDED))),
    ("Connection::set_default", define(Definition::SetDefault(7))),
    ("Connection::rename", define(Definition::Rename(TABLE, RENAMED))),
    ("Connection::drop_table", define(Definition::DropTable(TABLE))),
    ("Connection::drop_index", define(Definition::DropIndex(BY_KEY))),
    ("Connection::vacuum", Op::Do(Task::Vacuum)),
    ("Connection::compact", Op::Do(Task::Compact)),
    ("Connection::check", Op::Do(Task::Check)),
    ("Connection::stats", Op::Do(Task::Stats)),
    ("Connection::stats_and_damage", Op::Do(Task::Stats)),
    ("Transaction::commit", Op::Commit),
    ("Transaction::rollback", Op::Rollback),
    ("Transaction::set_lock_timeout", Op::NoWait),
    ("Transaction::savepoint", Op::Run(Statement::Savepoint(SavepointStep::Open))),
    ("Transaction::get", read(Read::Get(50))),
    ("Transaction::prefix", read(Read::Find(50))),
    ("Transaction::starts_with", read(Read::StartsWith(6))),
    ("Transaction::range", read(Read::FirstFrom(51))),
    ("Transaction::query", read(Read::Query(Filter::All))),
    ("Transaction::count", read(Read::Count(Filter::Ids(50, 60)))),
    ("Transaction::tables", read(Read::Describe)),
    ("Transaction::table", read(Read::Describe)),
    ("Transaction::indexes", read(Read::Describe)),
    ("Transaction::insert", write(Write::Insert(60))),
    ("Transaction::insert_all", write(Write::InsertAll(59, 61))),
    ("Transaction::insert_named", write(Write::Enqueue)),
    ("Transaction::insert_struct", write(Write::EnqueueStruct)),
    ("Transaction::claim", write(Write::Claim(Filter::All))),
    ("Transaction::upsert", write(Write::Upsert(60))),
    ("Transaction::update", write(Write::Set(50, Change::Padding))),
    ("Transaction::update_where", write(Write::Increment(Filter::All))),
    ("Transaction::delete", write(Write::Delete(50))),
    ("Transaction::delete_where", write(Write::DeleteWhere(Filter::HasKey(60)))),
    ("Transaction::create_table", define(Definition::CreateTable(TABLE))),
    ("Transaction::create_index", define(Definition::CreateIndex(IndexShape::BTree))),
    ("Transaction::add_column", define(Definition::AddColumn)),
    ("Transaction::rename_column", define(Definition::RenameColumn)),
    ("Transaction::drop_column", define(Definition::DropColumn(ADDED))),
    ("Transaction::set_default", define(Definition::SetDefault(7))),
    ("Transaction::rename", define(Definition::Rename(TABLE, RENAMED))),
    ("Transaction::drop_table", define(Definition::DropTable(TABLE))),
    ("Transaction::drop_index", define(Definition::DropIndex(BY_KEY))),
    ("Standby::open", Op::Do(Task::Ship)),
    ("Standby::on_disk", Op::Do(Task::Ship)),
    ("Standby::database", Op::Begin(Kind::OnStandby)),
    ("Standby::position", Op::Do(Task::Ship)),
    ("Standby::receive", Op::Do(Task::Ship)),
    ("Standby::promote", Op::Do(Task::Promote)),
    ("Standby::close", Op::Restart(Machine::Standby, Exit::Close)),
    ("LogSender::open", Op::Do(Task::Ship)),
    ("LogSender::on_disk", Op::Do(Task::Ship)),
    ("LogSender::position", Op::Do(Task::Ship)),
    ("LogSender::announce", Op::Do(Task::Ship)),
    ("LogSender::send", Op::Do(Task::Ship)),
];

/// The public methods that no operation calls, each with the reason.
const EXCUSED: &[(&str, &str)] = &[
    ("Database::open_read_only", "It cannot run beside an owner, and it writes nothing"),
    ("Database::engine", "It is hidden, and only returns a field"),
    ("Database::table_layer", "It is hidden, and only returns a field"),
    ("Transaction::explain", "It makes only the estimates that a query starts with"),
];

/// Adds to `found` the public methods of [`HANDLES`] in the sources under `path`, and the public
/// free functions of `store`. It relies on rustfmt, which starts an `impl` at the margin and
/// indents its methods once.
fn public_methods(path: &Path, found: &mut BTreeSet<String>) {
    if path.is_dir() {
        let entries = std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries.for_each(|path| public_methods(&path, found));
    }
    let name_in = |text: &str| {
        String::from_iter(text.chars().take_while(|c| c.is_alphanumeric() || *c == '_'))
    };
    let mut handle = None;
    for line in std::fs::read_to_string(path).unwrap().lines() {
        if line.starts_with("impl") {
            handle = line.split(' ').map(name_in).find(|word| HANDLES.contains(&word.as_str()));
        } else if let (Some(rest), Some(handle)) = (line.strip_prefix("    pub fn "), &handle) {
            found.insert(format!("{handle}::{}", name_in(rest)));
        } else if let (Some(rest), true) =
            (line.strip_prefix("pub fn "), path.parent().unwrap().ends_with("store"))
        {
            found.insert(name_in(rest));
        }
    }
}

#[test]
fn every_public_method_is_an_operation_or_is_excused() {
    let mut found = BTreeSet::new();
    for folder in KERNEL_FOLDERS {
        public_methods(&checkout().unwrap().join(folder), &mut found);
    }
    let listed = CALLED.iter().map(|it| it.0).chain(EXCUSED.iter().map(|it| it.0));
    let listed = BTreeSet::from_iter(listed.map(str::to_owned));
    assert_eq!(
        Vec::from_iter(found.difference(&listed)),
        [""; 0],
        "no generated program calls these"
    );
    assert_eq!(Vec::from_iter(listed.difference(&found)), [""; 0], "these are gone");
    assert_eq!(Vec::from_iter(CALLED.iter().filter(|it| !all().contains(&it.1))), [&CALLED[0]; 0]);
}
