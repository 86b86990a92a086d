//! `check`, `page` and `wal dump`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use latchwork::{Damage, Error, Inspector};

use crate::args::DatabaseArgs;
use crate::open::{self, Cache};
use crate::output::{self, counted, harmless, note, progress, say};

pub(crate) fn check(args: &DatabaseArgs) -> Result<()> {
    let inspector = open::inspector(&args.path)?;
    let spinner = progress::spinner("Checking");
    let database = open::reading(args, Cache::Random);
    let mut found = match &database {
        Ok(database) => database.connect().check()?,
        Err(error) => match error.downcast_ref() {
            Some(Error::Damaged(damage)) => vec![(**damage).clone()],
            _ => return database.map(drop),
        },
    };
    // A recovery may have moved the log on.
    let files = open::inspector(&args.path)?;
    // Damage can hide the pages beyond it. Until recovery, a torn page is no damage.
    if !found.is_empty() && !files.is_left_open() {
        let known = BTreeSet::from_iter(found.iter().map(|it| (it.file.clone(), it.page)));
        let unsound = files.unsound_pages()?.into_iter();
        found.extend(unsound.filter(|it| !known.contains(&(it.file.clone(), it.page))));
    }
    files.read_log(|entry| {
        found.extend(entry.err());
        Ok::<_, Error>(())
    })?;
    drop(spinner);
    if found.is_empty() {
        return say("No damage found");
    }
    // The exit status must tell of the damage, even if nobody reads the list.
    let _ = describe(&inspector, &found).iter().try_for_each(say);
    let faults = counted(found.len() as u64, "fault");
    bail!("found {faults} in {}: `latchwork salvage` copies what can be read", args.path.display())
}

/// Adds whose file each one is in, if the catalog can be read.
pub(super) fn describe(inspector: &Inspector, found: &[Damage]) -> Vec<String> {
    let owners = inspector.owners().unwrap_or_default();
    let line = |damage: &Damage| match owners.iter().find(|(file, _)| *file == damage.file) {
        Some((_, owner)) => format!("{owner:?}: {damage}"),
        None => damage.to_string(),
    };
    found.iter().map(line).collect()
}

pub(crate) fn page(args: &DatabaseArgs, name: &str, number: u32) -> Result<()> {
    open::recover_if_crashed(args)?;
    let page = open::inspector(&args.path)?.page(name, number).map_err(|error| match error {
        Error::Damaged(_) => anyhow::anyhow!("{error}: name a file, such as data-2, instead"),
        other => open::explain(&args.path, other),
    })?;
    let mut out = output::stdout();
    let fields = page.fields.into_iter().map(|(name, value)| vec![name.into(), value]);
    output::write_aligned(&mut out, &Vec::from_iter(fields))?;
    let damage = page.damage.map(|damage| damage.to_string());
    for lines in [&page.items, damage.as_slice()].into_iter().filter(|it| !it.is_empty()) {
        writeln!(out)?;
        lines.iter().try_for_each(|line| writeln!(out, "{}", harmless(line)))?;
    }
    Ok(out.flush()?)
}

pub(crate) fn dump_log(path: &Path) -> Result<()> {
    let inspector = open::inspector(path)?;
    let mut out = output::stdout();
    let mut faults = 0;
    if inspector.page_size().is_none() {
        note("the control file is damaged, so the size of the log's segments is a guess");
    }
    let spinner = progress::beside_output("Reading the log");
    writeln!(out, "{:>12} {:>6}  record", "position", "bytes")?;
    inspector.read_log(|entry| {
        match entry {
            Ok(entry) => writeln!(out, "{:12} {:6}  {entry}", entry.position(), entry.bytes())?,
            Err(damage) => {
                faults += 1;
                writeln!(out, "{damage}")?;
            }
        }
        anyhow::Ok(())
    })?;
    out.flush()?;
    drop(spinner);
    if faults > 0 {
        note(format!("the log is damaged in {}", counted(faults, "place")));
    }
    Ok(())
}
