//! Finds the name that a user probably meant, for "did you mean" messages.
//!
//! It is here because the facade is the only crate that the kernel, the harness and the command all
//! depend on. It carries no promise.
//!
//! ```
//! use latchwork_facade::suggest::nearest;
//!
//! let columns = ["quantity", "surname"];
//! assert_eq!(nearest("qauntity", columns), Some("quantity"));
//! assert_eq!(nearest("price", columns), None);
//! ```

/// Only this much of each name is compared, since an edit distance takes quadratic time.
const MAX_COMPARED_CHARACTERS: usize = 64;

/// Returns the candidate that takes the fewest edits to reach from `name`, among those that are
/// close to it. Of several such candidates it returns the first.
///
/// Case, white space, `_` and `-` are ignored. A candidate is close if any of these holds:
///
/// - The edits number at most a third of the length of `name`, rounded up. An edit inserts, removes
///   or changes one character, or swaps two neighbours.
/// - One of the two names begins with the other, which has at least two characters.
/// - One of the two names contains the other, which has at least three characters.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = compared_part(name);
    let max_distance = name.chars().count().div_ceil(3);
    let close = candidates.into_iter().filter_map(|candidate| {
        let other = compared_part(candidate);
        let distance = strsim::osa_distance(&name, &other);
        let is_close =
            distance <= max_distance || is_part_of(&name, &other) || is_part_of(&other, &name);
        is_close.then_some((distance, candidate))
    });
    close.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

/// Lowers the case of `name` and removes its separators, which people vary when they retype a name.
pub fn fold(name: &str) -> impl Iterator<Item = char> {
    let is_separator = |character: char| character.is_whitespace() || "_-".contains(character);
    name.chars().filter(move |&it| !is_separator(it)).flat_map(char::to_lowercase)
}

fn compared_part(name: &str) -> String {
    fold(name).take(MAX_COMPARED_CHARACTERS).collect()
}

fn is_part_of(part: &str, whole: &str) -> bool {
    match part.chars().count() {
        0 | 1 => false,
        2 => whole.starts_with(part),
        _ => whole.contains(part),
    }
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn only_a_close_name_is_suggested() {
        let names = ["id", "quantity", "quality", "surname", "zip", "Date of Birth"];
        for (typed, meant) in [
            ("qauntity", Some("quantity")),
            ("QUALIT", Some("quality")),
            ("suXXXme", Some("surname")),
            ("sXXXXme", None),
            ("nam", Some("surname")),
            ("na", None),
            ("su", Some("surname")),
            ("s", None),
            ("the_zip_code", Some("zip")),
            ("the_id_code", None),
            ("date_of_brith", Some("Date of Birth")),
            ("", None),
        ] {
            assert_eq!(nearest(typed, names), meant, "{typed}");
        }
    }

    #[test]
    fn a_tie_goes_to_the_first_candidate() {
        assert_eq!(nearest("cat", ["cut", "cot"]), Some("cut"));
    }
}
