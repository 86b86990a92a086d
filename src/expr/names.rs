//! Finds what a name means, or what it was meant to be.

use super::{Scope, invalid};
use crate::value::excerpt;
use latchwork_storage::error::Result;

/// Bounds the quadratic cost of a distance.
const COMPARED_CHARACTERS: usize = 64;

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

/// The name that `name` is most likely a slip for, if any is close.
pub(crate) fn nearest<'a>(name: &str, among: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let start = |name: &str| folded(name).take(COMPARED_CHARACTERS).collect::<String>();
    let name = start(name);
    let length = name.chars().count();
    let close = among.into_iter().filter_map(|candidate| {
        let other = start(candidate);
        let distance = strsim::osa_distance(&name, &other);
        let is_part =
            length.min(other.len()) > 2 && (other.contains(&name) || name.contains(&other));
        (distance <= length.div_ceil(3) || is_part).then_some((distance, candidate))
    });
    close.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

pub(super) fn unknown<'a, T>(
    what: &str,
    name: &str,
    among: impl IntoIterator<Item = &'a str>,
) -> Result<T> {
    let hint = nearest(name, among).map(|near| format!(": did you mean \"{}\"?", excerpt(near)));
    invalid(format!("there is no {what} \"{}\"{}", excerpt(name), hint.unwrap_or_default()))
}

pub(super) fn column(scope: &Scope, name: &str, is_quoted: bool) -> Result<usize> {
    let names = || scope.columns.iter().map(|(name, _)| name.as_str());
    let found = names()
        .position(|column| column == name)
        .or_else(|| names().position(|column| !is_quoted && folded(column).eq(folded(name))));
    found.map_or_else(|| unknown("column", name, names()), Ok)
}
