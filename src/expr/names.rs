//! Resolves column names, suggests a similar name when one is unknown, and renames them.

use super::syntax::{Name, Term};
use super::{Scope, Unbound};
use crate::value::excerpt;
use latchwork_facade::suggest::nearest;
use latchwork_storage::error::{Details, Error, Result};

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

/// Fails with an error for an unknown name, which suggests the closest one in `among`.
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

/// Returns the position of the named column. An exact match wins. Failing that, a name that is not
/// quoted matches in any letter case.
pub(super) fn column(scope: &Scope, name: &Name) -> Result<usize> {
    let Name { text: name, is_quoted, .. } = name;
    let names = || scope.columns.iter().map(|(name, _)| name.as_str());
    let found = names()
        .position(|column| column == name)
        .or_else(|| names().position(|column| !is_quoted && folded(column).eq(folded(name))));
    found.map_or_else(|| unknown("column", name, names()), Ok)
}

/// Returns `text`, with `new_name` wherever it names the column at `place` in `scope`.
pub(crate) fn rename_column(
    text: &str,
    scope: &Scope,
    place: usize,
    new_name: &str,
) -> Result<String> {
    let syntax = match Unbound::read(text, scope)? {
        Unbound::Column(found) => return Ok(if found == place { new_name } else { text }.into()),
        Unbound::Syntax(syntax) => syntax,
    };
    let quoted = format!("\"{}\"", new_name.replace('"', "\"\""));
    let mut renamed = String::new();
    let mut copied = 0;
    // Postfix order keeps the names in the order in which they are written.
    for (term, _) in &syntax.terms {
        if let Term::Column(name) = term
            && column(scope, name)? == place
        {
            renamed.extend([&text[copied..name.span.start], &quoted]);
            copied = name.span.end;
        }
    }
    Ok(renamed + &text[copied..])
}
