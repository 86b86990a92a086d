//! `latchwork query`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use latchwork::{Query, Value};

use crate::args::{QueryArgs, RowFormat};
use crate::open::{self, Cache};
use crate::output::{self, Csv, Grid, JsonLines, counted, progress, say};

pub(crate) fn of(table: &str, filter: Option<&str>) -> Query {
    filter.into_iter().fold(Query::new(table), Query::filter)
}

pub(crate) fn run(args: &QueryArgs) -> Result<()> {
    let query = of(&args.table, args.filter.as_deref());
    let query = if args.no_index { query.without_index() } else { query };
    let mut connection = open::reading(&args.database, Cache::Sequential)?.connect();
    let transaction = connection.begin()?;
    let plan = transaction.explain(&query)?;
    if args.explain {
        return say(plan);
    }
    if args.count {
        return say(progress::during("Counting", || transaction.count(&query))?);
    }
    let columns = transaction.table(&args.table)?.columns;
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
