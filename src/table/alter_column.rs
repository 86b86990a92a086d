//! The statements that add, change and drop a table's columns.

use latchwork_storage::error::{Details, Error, Result};

use super::alter::{invalidate_reads_of, lock_table, redefine, rewrite_as};
use super::catalog::{IndexDef, TableDef};
use super::definition::{Column, ColumnDefault};
use super::executor::Executor;
use super::schema::StoredTable;
use crate::expr::rename_column as rename_in_expression;
use crate::value::{Type, Value};

pub(crate) fn add_column(executor: &mut Executor, table: &str, name: &str, of: Type) -> Result<()> {
    let before = lock_table(executor, |catalog| catalog.table(table))?;
    let mut stored = before.stored.clone();
    stored.table.columns.push(Column::new(name, of, true));
    redefine_with_name(executor, &before, stored, name)
}

pub(crate) fn rename_column(
    executor: &mut Executor,
    table: &str,
    name: &str,
    new_name: &str,
) -> Result<()> {
    let before = lock_table(executor, |catalog| catalog.table(table))?;
    let place = before.place_of(name)?;
    before.all_indexes().try_for_each(IndexDef::require_parsed)?;
    let mut stored = before.stored.clone();
    stored.table.columns[place].name = new_name.into();
    for (_, index, _) in &mut stored.indexes {
        for text in index.keys.iter_mut().chain(&mut index.predicate) {
            *text = rename_in_expression(text, &before.scope(&[]), place, new_name)?;
        }
        index.included.iter_mut().filter(|it| *it == name).for_each(|it| *it = new_name.into());
    }
    // Two renames can swap columns, after which what was read by name is no longer so.
    invalidate_reads_of(executor, stored.id);
    redefine_with_name(executor, &before, stored, new_name)
}

/// Stores a definition that has a new column name.
///
/// An index's expressions are stored as text and parsed again at each opening. The name must not
/// change what they mean, as it would by matching a name in them more exactly.
fn redefine_with_name(
    executor: &mut Executor,
    before: &TableDef,
    stored: StoredTable,
    name: &str,
) -> Result<()> {
    stored.table.validate()?;
    let after = TableDef::compile(stored.clone())?;
    for old in before.all_indexes() {
        let new = after.all_indexes().find(|new| new.file == old.file);
        if new.is_none_or(|new| old.keys != new.keys || old.predicate != new.predicate) {
            let mistake =
                format!("a column {name:?} would change what index {:?} means", old.index.name);
            return Err(Error::InvalidOption(
                Details::new(mistake).in_index(&old.index.name).in_column(name),
            ));
        }
    }
    executor.state().forget_column_names();
    redefine(executor, stored).map(drop)
}

/// Copies the table without the column, which also frees the space of its values.
pub(crate) fn drop_column(executor: &mut Executor, table: &str, name: &str) -> Result<()> {
    let before = lock_table(executor, |catalog| catalog.table(table))?;
    let place = before.place_of(name)?;
    before.all_indexes().try_for_each(IndexDef::require_parsed)?;
    if let Some(user) = before.all_indexes().find(|index| index.columns.contains(&place)) {
        let index = &user.index.name;
        let mistake = format!("index {index:?} uses column {name:?}: drop the index first");
        return Err(Error::InvalidOption(
            Details::new(mistake).in_table(table).in_index(index).in_column(name),
        ));
    }
    let mut narrower = before.stored.table.clone();
    narrower.columns.remove(place);
    narrower.validate()?;
    rewrite_as(executor, &before, narrower)
}

pub(crate) fn set_default(
    executor: &mut Executor,
    table: &str,
    name: &str,
    value: Value,
) -> Result<()> {
    let before = lock_table(executor, |catalog| catalog.table(table))?;
    let place = before.place_of(name)?;
    if before.generated == Some(place) {
        let mistake = format!("column {name:?} of {table:?} is generated, and takes no default");
        return Err(Error::InvalidOption(Details::new(mistake).in_table(table).in_column(name)));
    }
    let mut stored = before.stored.clone();
    stored.table.columns[place].default = ColumnDefault::Value(value);
    stored.table.validate()?;
    redefine(executor, stored).map(drop)
}
