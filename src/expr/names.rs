//! Finds what a name means, or what it was meant to be.

use super::Scope;
use crate::value::excerpt;
use latchwork_facade::suggest::nearest;
use latchwork_storage::error::{Details, Error, Result};

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

pub(super) fn unknown<'a, T>(
    what: &str,
    name: &str,
    among: impl IntoIterator<Item = &'a str>,
) -> Result<T> {
    let near = nearest(name, among);
    let hint = near.map(|near| format!(": did you mean \"{}\"?", excerpt(near)));
    let text = format!("there is no {what} \"{}\"{}", excerpt(name), hint.unwrap_or_default());
    Err(Error::InvalidExpression(Details::new(text).named(name).near(near)))
}

pub(super) fn column(scope: &Scope, name: &str, is_quoted: bool) -> Result<usize> {
    let names = || scope.columns.iter().map(|(name, _)| name.as_str());
    let found = names()
        .position(|column| column == name)
        .or_else(|| names().position(|column| !is_quoted && folded(column).eq(folded(name))));
    found.map_or_else(|| unknown("column", name, names()), Ok)
}
