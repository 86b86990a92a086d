//! `latchwork column`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use latchwork::{Query, Transaction, Type, Value};

use super::change::change;
use crate::args::DatabaseArgs;
use crate::import::read_value;
use crate::names;
use crate::open::Cache;
use crate::output::say;

#[derive(Args)]
pub(crate) struct ColumnArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    table: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add a column after the last
    Add {
        name: String,
        /// bool, integer, float, text, bytes or json, with [] for an array
        #[arg(value_name = "TYPE", value_parser = str::parse::<Type>)]
        of: Type,
        /// Its value in the existing rows, and in those that are inserted without it [default: null]
        #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
        default: Option<String>,
    },
    /// Rename a column, also in the indexes that use it
    Rename { name: String, new_name: String },
    /// Set a column's value in the rows that are inserted without it
    Default {
        name: String,
        /// Written as in a CSV file, with no SQL quotes [default: null]
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
    },
    /// Drop a column that no index uses, by copying the table
    Drop { name: String },
}

pub(crate) fn run(args: &ColumnArgs) -> Result<()> {
    let done = change(&args.database, Cache::Sequential, "Changing the table", |connection| {
        let mut transaction = connection.begin_exclusive()?;
        let done = act(&mut transaction, &args.table, &args.action)?;
        transaction.commit()?;
        Ok(done)
    })?;
    say(done)
}

/// Makes the change, and returns it in words.
fn act(transaction: &mut Transaction<'_>, table: &str, action: &Action) -> Result<String> {
    let definition = transaction.table(table)?;
    let default_of = |text: &Option<String>, of| {
        let value = text.as_ref().map_or(Ok(Value::Null), |text| read_value(text, of));
        value.context("the default does not suit the column")
    };
    Ok(match action {
        Action::Add { name, of, default } => {
            let default = default_of(default, of)?;
            transaction.add_column(table, name, of.clone())?;
            if !default.is_null() {
                transaction.set_default(table, name, &default)?;
                let assignment = format!("\"{}\" = $1", name.replace('"', "\"\""));
                transaction.update_where(&Query::new(table).bind(default), [assignment])?;
            }
            format!("Added column {name:?} to {table:?}")
        }
        Action::Rename { name, new_name } => {
            let name = &names::column(&definition, name)?.name;
            transaction.rename_column(table, name, new_name)?;
            format!("Renamed column {name:?} of {table:?} to {new_name:?}")
        }
        Action::Default { name, value } => {
            let column = names::column(&definition, name)?;
            let default = default_of(value, &column.of)?;
            transaction.set_default(table, &column.name, &default)?;
            format!("Set the default of column {:?} of {table:?} to {default}", column.name)
        }
        Action::Drop { name } => {
            let name = &names::column(&definition, name)?.name;
            transaction.drop_column(table, name)?;
            format!("Dropped column {name:?} of {table:?}")
        }
    })
}
