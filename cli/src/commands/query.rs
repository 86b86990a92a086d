//! `latchwork query`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use latchwork::{Column, Query, Table, Value};

use crate::args::{OrderArgs, QueryArgs, RowFormat};
use crate::names;
use crate::open::{self, Cache};
use crate::output::{self, Csv, Grid, JsonLines, counted, progress, say};

pub(crate) fn of(table: &str, filter: Option<&str>, order: &OrderArgs) -> Query {
    let query = filter.into_iter().fold(Query::new(table), Query::filter);
    let query = order.order_by.iter().fold(query, Query::order_by);
    order.limit.into_iter().fold(query, Query::limit)
}

/// Returns the columns that `--select` names. A column's name may itself have a comma.
fn selected(table: &Table, lists: &[String]) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for list in lists {
        match names::column(table, list) {
            Ok(column) => columns.push(column.clone()),
            Err(_) => {
                for name in list.split(',') {
                    columns.push(names::column(table, name.trim())?.clone());
                }
            }
        }
    }
    Ok(columns)
}

pub(crate) fn run(args: &QueryArgs) -> Result<()> {
    let query = of(&args.table, args.filter.as_deref(), &args.order);
    let query = if args.no_index { query.without_index() } else { query };
    let mut connection = open::reading(&args.database, Cache::Sequential)?.connect();
    let transaction = connection.begin()?;
    let table = transaction.table(&args.table)?;
    let (columns, query) = if args.select.is_empty() {
        (table.columns, query)
    } else {
        let columns = selected(&table, &args.select)?;
        let query = query.select(columns.iter().map(|column| &column.name));
        (columns, query)
    };
    let plan = transaction.explain(&query)?;
    if args.explain {
        return say(plan);
    }
    if args.count {
        return say(progress::during("Counting", || transaction.count(&query))?);
    }
    let mut out = output::stdout();
    let is_for_terminal = io::stdout().is_terminal();
    let each_row = |write: &mut dyn FnMut(&[Value]) -> io::Result<()>| {
        transaction.query(&query)?.try_fold(0, |count, row| {
            write(row?.values())?;
            anyhow::Ok(count + 1)
        })
    };
    match args.format {
        RowFormat::Table => {
            // Reading twice aligns any number of rows in little memory. An error comes up again,
            // after the rows that can be shown.
            let mut grid = Grid::new(&columns);
            let _ = progress::during("Reading", || {
                each_row(&mut |row| {
                    grid.make_room_for(row);
                    Ok(())
                })
            });
            grid.write_header(&mut out)?;
            let count = each_row(&mut |row| grid.write_row(&mut out, row))?;
            if is_for_terminal {
                writeln!(out, "({})", counted(count, "row"))?;
            }
        }
        RowFormat::Csv => {
            let csv = Csv { columns: &columns, guards_formulas: !args.raw, is_for_terminal };
            let _spinner = progress::beside_output("Exporting");
            csv.write_header(&mut out)?;
            each_row(&mut |row| csv.write_row(&mut out, row))?;
        }
        RowFormat::Jsonl => {
            let json = JsonLines::new(&Vec::from_iter(columns.iter().map(|it| &*it.name)));
            let _spinner = progress::beside_output("Exporting");
            each_row(&mut |row| json.write_row(&mut out, row))?;
        }
    }
    Ok(out.flush()?)
}
