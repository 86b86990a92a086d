//! Finds what a name means, or what it was meant to be.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow};
use latchwork::{Column, Table};
use latchwork_facade::suggest::{self, fold};

/// The place of the name that is spelt so, or else of the only one that differs in case or spaces.
pub(crate) fn find<'a>(name: &str, among: impl Iterator<Item = &'a str>) -> Option<usize> {
    let among = Vec::from_iter(among);
    among.iter().position(|other| *other == name).or_else(|| {
        let mut alike = (0..among.len()).filter(|&at| fold(among[at]).eq(fold(name)));
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// The column of `table` that [`find`] gives for `name`.
pub(crate) fn column<'t>(table: &'t Table, name: &str) -> Result<&'t Column> {
    let names = || table.columns.iter().map(|column| column.name.as_str());
    let missing =
        || anyhow!("table {:?} has no column {name:?}{}", table.name, nearest(name, names()));
    find(name, names()).map(|at| &table.columns[at]).ok_or_else(missing)
}

/// Sorts the names first, so that a tie does not depend on the order in which they are listed.
fn closest<'a>(name: &str, among: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    suggest::nearest(name, BTreeSet::from_iter(among))
}

fn hint(nearest: Option<impl std::fmt::Debug>) -> String {
    nearest.map_or(String::new(), |name| format!(" (the nearest name is {name:?})"))
}

/// To follow the name in a message. Empty if none is near.
pub(crate) fn nearest<'a>(name: &str, among: impl Iterator<Item = &'a str>) -> String {
    hint(closest(name, among))
}

/// As [`nearest`], mending the first part of `path` that is missing.
pub(crate) fn nearest_path(path: &Path, is_wanted: fn(&Path) -> bool) -> String {
    let mended = || {
        let missing = path.ancestors().take_while(|it| !it.exists() && it.file_name().is_some());
        let wrong = missing.last().unwrap_or(path);
        let parent = wrong.parent()?;
        let rest = path.strip_prefix(wrong).ok()?;
        let with =
            |name: &str| parent.join(name).join(rest).components().collect::<std::path::PathBuf>();
        let entries = Path::new(".").join(parent).read_dir().ok()?;
        let mut names =
            Vec::from_iter(entries.filter_map(|it| it.ok()?.file_name().into_string().ok()));
        names.retain(|name| is_wanted(&with(name)));
        closest(wrong.file_name()?.to_str()?, names.iter().map(String::as_str)).map(with)
    };
    hint(mended())
}
