//! Mistakes that somebody wrote, each as substitutions in the kernel's source.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::mutant::{Mutant, Sources, Switch};
use crate::places::{Places, innermost};

#[derive(Deserialize)]
struct List {
    mistake: Vec<Mistake>,
}

/// A list also has `change` and `harm`, for its readers.
#[derive(Deserialize)]
struct Mistake {
    name: String,
    edit: Vec<Edit>,
}

#[derive(Deserialize)]
struct Edit {
    file: String,
    find: String,
    replace: String,
}

/// Fails if an edit no longer applies.
pub(crate) fn parse(list: &str, sources: &Sources) -> Result<Vec<Mutant>> {
    let mutant = |Mistake { name, edit }| {
        let switches =
            switches(&edit, sources).with_context(|| format!("in the mistake {name}"))?;
        Ok(Mutant { key: name.clone(), name, switches })
    };
    toml::from_str::<List>(list)?.mistake.into_iter().map(mutant).collect()
}

/// One for the body of each function that is edited, since a function's edits may depend on each other.
fn switches(edits: &[Edit], sources: &Sources) -> Result<Vec<(String, Switch)>> {
    let mut bodies = BTreeMap::new();
    for Edit { file, find, replace } in edits {
        let source = sources.get(file).with_context(|| format!("the kernel has no {file}"))?;
        let Range { start, end } = body_with(file, source, find)?;
        let body =
            bodies.entry((file, start, end)).or_insert_with(|| source[start..end].to_owned());
        ensure!(body.contains(find), "two edits overlap at:\n{find}");
        *body = body.replacen(find, replace, 1);
    }
    let switch = |((file, start, end), with): ((&String, _, _), _)| {
        (file.clone(), Switch::Block { block: start..end, with })
    };
    Ok(bodies.into_iter().map(switch).collect())
}

fn body_with(file: &str, source: &str, text: &str) -> Result<Range<usize>> {
    let places = Vec::from_iter(source.match_indices(text).map(|(at, _)| at..at + text.len()));
    ensure!(
        places.len() == 1,
        "{file} has this {} times, and needs it once:\n{text}",
        places.len()
    );
    innermost(&Places::of(file, source)?.bodies, &places[0])
        .with_context(|| format!("in {file}, this is in no body that can be switched:\n{text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(edits: &[(&str, &str)]) -> Result<Vec<Mutant>> {
        let sources =
            Sources::from([("a.rs".into(), "const N: u8 = 1; fn f() { x; y; y }".into())]);
        let edit = |(find, replace): &(_, _)| {
            format!("{{ file = 'a.rs', find = '{find}', replace = '{replace}' }},")
        };
        let edits = String::from_iter(edits.iter().map(edit));
        parse(&format!("[[mistake]]\nname = 'm'\nedit = [{edits}]"), &sources)
    }

    #[test]
    fn the_edits_of_one_function_share_a_switch() {
        let mutants = parsed(&[("x; ", ""), ("y }", "x; y }")]).unwrap();
        let switch = Switch::Block { block: 24..35, with: "{ y; x; y }".into() };
        assert_eq!(mutants[0].switches, [("a.rs".into(), switch)]);
    }

    #[test]
    fn an_edit_that_does_not_apply_is_refused() {
        for (find, cause) in [("z", "0 times"), ("y", "2 times"), ("= 1", "in no body")] {
            let error = format!("{:#}", parsed(&[(find, "")]).err().unwrap());
            assert!(error.contains("the mistake m") && error.contains(cause), "{error}");
        }
    }
}
