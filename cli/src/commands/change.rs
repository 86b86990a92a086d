//! The commands that change a database.

use std::path::Path;

use anyhow::{Result, bail};
use indicatif::HumanBytes;
use latchwork::{Connection, Index, IndexKind, Query, Table};

use crate::args::{DatabaseArgs, IndexArgs, Method};
use crate::names;
use crate::open::{self, Cache};
use crate::output::{counted, note, progress, say};

pub(super) fn change<T>(
    args: &DatabaseArgs,
    cache: Cache,
    doing: &'static str,
    work: impl FnOnce(&mut Connection) -> Result<T>,
) -> Result<T> {
    let spinner = progress::spinner(doing);
    let database = open::writing(args, cache)?;
    let done = work(&mut database.connect())?;
    drop(spinner);
    open::close(database);
    Ok(done)
}

pub(crate) fn index(args: &IndexArgs) -> Result<()> {
    let (kind, cache) = match args.using {
        Method::Btree => (IndexKind::BTree, Cache::Sequential),
        Method::Inverted => (IndexKind::Inverted, Cache::Sequential),
        Method::Hash => (IndexKind::Hash, Cache::Random),
    };
    change(&args.database, cache, "Indexing", |connection| {
        let table = connection.begin()?.table(&args.table)?;
        Ok(connection.create_index(&args.table, &definition(args, kind, &table))?)
    })?;
    say(format!("Created {} index {:?} on {:?}", kind.name(), args.name, args.table))
}

fn definition(args: &IndexArgs, kind: IndexKind, table: &Table) -> Index {
    let columns = || table.columns.iter().map(|column| column.name.as_str());
    // A column's own name needs no SQL quotes inside the shell's.
    let key = |text: &String| {
        let is_plain = text.chars().all(|it| it.is_alphabetic() || it == '_');
        let needs_quotes = !is_plain && columns().any(|name| name == text);
        if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text.clone() }
    };
    let included = |name: &String| {
        names::find(name, columns()).map_or(name, |at| &table.columns[at].name).clone()
    };
    let mut index = Index::new(&args.name, kind);
    index.keys = args.on.iter().map(key).collect();
    index.included = args.include.iter().map(included).collect();
    index.predicate = args.filter.clone();
    index.is_unique = args.unique;
    index.fillfactor = args.fillfactor.unwrap_or(index.fillfactor);
    index
}

pub(crate) fn update(args: &DatabaseArgs, query: &Query, set: &[String], json: bool) -> Result<()> {
    let updated = change(args, Cache::Random, "Updating", |connection| {
        Ok(connection.retrying(|transaction| transaction.update_where(query, set))?)
    })?;
    let rows = updated.rows;
    let hot = updated.heap_only;
    match json {
        true => say(format!("{{\"updated\": {rows}, \"hot\": {hot}}}")),
        false => say(format!("Updated {}, {hot} heap-only", counted(rows, "row"))),
    }
}

pub(crate) fn delete(args: &DatabaseArgs, query: &Query) -> Result<()> {
    let rows = change(args, Cache::Random, "Deleting", |connection| {
        Ok(connection.retrying(|transaction| transaction.delete_where(query))?)
    })?;
    say(format!("Deleted {}", counted(rows, "row")))
}

pub(crate) fn drop_named(args: &DatabaseArgs, name: &str) -> Result<()> {
    let kind = change(args, Cache::Sequential, "Dropping", |connection| {
        let transaction = connection.begin()?;
        let tables = Vec::from_iter(transaction.tables().into_iter().map(|table| table.name));
        let mut indexes = Vec::new();
        for table in &tables {
            indexes.extend(transaction.indexes(table)?.into_iter().map(|index| index.name));
        }
        drop(transaction);
        if tables.iter().any(|table| table == name) {
            return Ok(connection.drop_table(name).map(|()| "table")?);
        }
        if indexes.iter().any(|index| index == name) {
            return Ok(connection.drop_index(name).map(|()| "index")?);
        }
        let hint = names::nearest(name, tables.iter().chain(&indexes).map(String::as_str));
        bail!("table or index {name:?}{hint} does not exist")
    })?;
    say(format!("Dropped {kind} {name:?}"))
}

pub(crate) fn vacuum(args: &DatabaseArgs) -> Result<()> {
    change(args, Cache::Random, "Vacuuming", |connection| Ok(connection.vacuum()?))?;
    say("Vacuumed every table")
}

pub(crate) fn compact(args: &DatabaseArgs) -> Result<()> {
    let before = bytes_in(&args.path, "data-");
    change(args, Cache::Random, "Compacting", |connection| Ok(connection.compact()?))?;
    let after = bytes_in(&args.path, "data-");
    let log = bytes_in(&args.path, "log-");
    if args.retain_log > 0 && log > after {
        note(format!("the log takes {}: with no standby, pass --retain-log 0", HumanBytes(log)));
    }
    say(format!("Compacted the data from {} to {}", HumanBytes(before), HumanBytes(after)))
}

fn bytes_in(directory: &Path, prefix: &str) -> u64 {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    named.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
}
