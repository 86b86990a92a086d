//! `latchwork salvage`.

use std::path::Path;

use anyhow::Result;
use latchwork::{Error, Inspector};

use crate::open::{self, NewDirectory};
use crate::output::{counted, progress, say};

pub(crate) fn run(source: &Path, target: &Path) -> Result<()> {
    // Salvage gets past anything else that keeps the control file from being read.
    if !source.is_dir() || matches!(Inspector::open(source), Err(Error::NotFound(_))) {
        open::inspector(source)?;
    }
    let created = NewDirectory::for_copy(target)?;
    let salvage = || latchwork::salvage(source, target);
    let report = progress::during("Salvaging", || open::retry_while_in_use(source, salvage))?;
    created.keep();

    let rows = counted(report.tables.iter().map(|table| table.rows).sum(), "row");
    let tables = counted(report.tables.len() as u64, "table");
    say(format!("Copied {rows} in {tables} to {}", target.display()))?;
    for table in &report.tables {
        let aside = table.aside.as_ref().map_or(String::new(), |aside| {
            format!(", and {} set aside in {aside:?}", table.rows_aside)
        });
        say(format!("  {:?}: {}{aside}", table.name, counted(table.rows, "row")))?;
    }
    if report.losses.is_empty() {
        return say("Nothing is missing");
    }
    say("What may be missing or wrong:")?;
    report.losses.iter().try_for_each(|loss| say(format!("  {loss}")))
}
