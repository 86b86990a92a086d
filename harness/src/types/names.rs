//! Names as users type and read them. A search for one that does not exist suggests the nearest.

#[cfg(feature = "suite")]
use latchwork_facade::suggest::nearest;

/// Names go into tokens, file names and shell commands as they are.
pub(crate) fn plain_name(name: &'static str) -> &'static str {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_".contains(c);
    assert!(name.chars().all(is_plain), "{name:?} may hold only letters, digits, '/', '-' and '_'");
    name
}

#[cfg(feature = "suite")]
pub(crate) fn find<'a, T>(
    kind: &str,
    name: &str,
    items: &'a [T],
    name_of: impl Fn(&T) -> &str,
) -> Result<&'a T, String> {
    let found = items.iter().find(|item| name_of(item) == name);
    found.ok_or_else(|| {
        let meant = nearest(name, items.iter().map(name_of));
        format!("no {kind} is named {name:?}{}", hint(meant))
    })
}

#[cfg(feature = "suite")]
pub(crate) fn matching<'a, T>(
    kind: &str,
    filter: &str,
    items: &'a [T],
    name_of: impl Fn(&T) -> &str,
) -> Result<Vec<&'a T>, String> {
    let found: Vec<_> = items.iter().filter(|item| name_of(item).contains(filter)).collect();
    if found.is_empty() {
        // A filter may be meant for one part of a name, such as "buffer" in "buffer/evict".
        let names = || items.iter().map(&name_of);
        let parts = names().flat_map(|name| name.split('/'));
        let meant = nearest(filter, names()).or_else(|| nearest(filter, parts));
        return Err(format!("no {kind} matches {filter:?}{}", hint(meant)));
    }
    Ok(found)
}

fn hint(meant: Option<&str>) -> String {
    meant.map(|name| format!("; the nearest is {name}")).unwrap_or_default()
}

/// "1 step", "2 steps".
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

#[cfg(feature = "suite")]
#[test]
fn a_mistyped_filter_is_answered_with_a_name_or_a_part_of_one() {
    let names = ["buffer/invalidate-vs-victim", "hash/pending-count-lost"];
    let error = |filter| matching("scenario", filter, &names, |name| name).unwrap_err();
    assert!(error("buffer/invalidate-vs-victum").ends_with("is buffer/invalidate-vs-victim"));
    assert!(error("bufer").ends_with("the nearest is buffer"));
    assert_eq!(error("nothing-like-it"), r#"no scenario matches "nothing-like-it""#);
}
