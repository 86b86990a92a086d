//! The script's slots, and each writer's count of commits, as tables.

use latchwork::{Connection, Index, Query, Table, Transaction, Type};
use latchwork_bench_job::Result;

use super::script::{Action, Occupant, Script, Step};

const COLUMNS: [&str; 5] = ["slot", "key", "keyed", "written", "payload"];

pub(super) fn create(connection: &mut Connection, script: Script) -> Result {
    let [integers @ .., payload] = COLUMNS;
    let slots =
        integers.into_iter().fold(Table::new("slots"), |it, name| it.required(name, Type::Integer));
    connection.create_table(&slots.required(payload, Type::Bytes))?;
    connection.create_index("slots", &Index::btree("by_slot").on("slot").unique())?;
    connection.create_index("slots", &Index::hash("by_key").on("key"))?;
    // Its keys only rise, so it levels off only if emptied pages are reused.
    connection.create_index("slots", &Index::btree("by_age").on("keyed"))?;
    let progress = Table::new("progress").required("writer", Type::Integer);
    connection.create_table(&progress.required("commits", Type::Integer))?;
    connection.create_index("progress", &Index::btree("by_writer").on("writer").unique())?;

    let mut transaction = connection.begin()?;
    for slot in 0..script.slots() {
        if let Some(occupant) = Script::first_occupant(slot) {
            transaction.insert("slots", occupant.values(slot))?;
        }
    }
    for writer in 0..script.writers {
        transaction.insert("progress", (writer.cast_signed(), 0))?;
    }
    Ok(transaction.commit()?)
}

pub(super) fn commits(transaction: &Transaction<'_>, writer: u64) -> Result<u64> {
    let row = transaction.get("by_writer", writer.cast_signed())?;
    Ok(row.ok_or("a writer's count of commits is gone")?.get("commits")?)
}

pub(super) fn set_commits(transaction: &mut Transaction<'_>, writer: u64, commits: u64) -> Result {
    let columns = [("commits", commits.cast_signed())];
    expect_one(transaction.update("by_writer", writer.cast_signed(), columns)?.rows)
}

pub(super) fn all_rows<'t>(transaction: &'t Transaction<'_>) -> Result<latchwork::Rows<'t>> {
    Ok(transaction.query(&Query::new("slots"))?)
}

pub(super) fn perform(transaction: &mut Transaction<'_>, step: Step) -> Result {
    let slot = step.slot;
    let row = transaction.get("by_slot", slot.cast_signed())?;
    let before = row.as_ref().map(|row| occupant(row, slot)).transpose()?;
    match (step.action, before, step.applied_to(before)) {
        (_, None, None) => Ok(()),
        (Action::LookUp, Some(before), _) => match transaction.get("by_key", before.key())? {
            found if found == row => Ok(()),
            found => Err(format!("the B-tree gives {row:?}, and the hash index {found:?}").into()),
        },
        (_, None, Some(after)) => Ok(transaction.insert("slots", after.values(slot))?),
        (_, Some(before), None) => expect_one(transaction.delete("by_key", before.key())?),
        (_, Some(before), Some(after)) => {
            let columns = COLUMNS.into_iter().zip(after.values(slot));
            expect_one(transaction.update("by_key", before.key(), columns)?.rows)
        }
    }
}

fn occupant(row: &latchwork::Row, slot: u64) -> Result<Occupant> {
    let occupant = Occupant { keyed: row.get("keyed")?, written: row.get("written")? };
    if row.values() != occupant.values(slot) {
        return Err(format!("slot {slot} has a row that was never written: {row:?}").into());
    }
    Ok(occupant)
}

fn expect_one(rows: u64) -> Result {
    if rows == 1 { Ok(()) } else { Err(format!("a write by key changed {rows} rows").into()) }
}
