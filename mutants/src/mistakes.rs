//! Lists of mistakes that somebody wrote, each made of edits to the kernel's source.

use anyhow::{Context, Result};
use latchwork_mutants::edits::{Edit, Locator};
use latchwork_mutants::mutant::{Mutant, Sources};
use serde::Deserialize;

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

/// Fails if an edit no longer applies.
pub(crate) fn parse(list: &str, sources: &Sources) -> Result<Vec<Mutant>> {
    let mut locator = Locator::new(sources);
    let mutant = |Mistake { name, edit }| {
        let switches = locator.switches(&edit).with_context(|| format!("in the mistake {name}"))?;
        Ok(Mutant { key: name.clone(), name, switches })
    };
    toml::from_str::<List>(list)?.mistake.into_iter().map(mutant).collect()
}
