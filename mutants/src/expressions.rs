//! cargo-mutants' mutants, each tied to the expression that a switch can replace.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use latchwork_mutants::mutant::{Keys, Mutant, Sources, Switch};
use latchwork_mutants::places::{Places, innermost};

#[derive(Deserialize)]
struct Listed {
    name: String,
    file: String,
    genre: String,
    replacement: String,
    span: ListedSpan,
}

#[derive(Deserialize)]
struct ListedSpan {
    start: Position,
    end: Position,
}

/// Both count from one, and the column is in characters.
#[derive(Deserialize)]
struct Position {
    line: usize,
    column: usize,
}

/// Leaves out those that no switch can express.
pub(crate) fn list(checkout: &Path, sources: &Sources) -> Result<Vec<Mutant>> {
    let mut command = Command::new("cargo");
    let arguments = ["mutants", "--list", "--json", "-p", "latchwork", "-p", "latchwork-storage"];
    let output = command.args(arguments).current_dir(checkout).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "is cargo-mutants installed? {complaint}");
    let listed: Vec<Listed> = serde_json::from_slice(&output.stdout)?;
    let mut mutants = Vec::new();
    let mut keys = Keys::default();
    for in_file in listed.chunk_by(|a, b| a.file == b.file) {
        let file = &in_file[0].file;
        let source = &sources[file];
        let places = Places::of(file, source)?;
        for listed in in_file {
            let key =
                keys.next(file, listed.name.split_once(": ").map_or("", |(_, change)| change));
            mutants.extend(switch(&places, source, listed).map(|switch| Mutant {
                name: listed.name.clone(),
                key,
                switches: vec![(file.clone(), switch)],
            }));
        }
    }
    Ok(mutants)
}

fn offset(source: &str, position: &Position) -> usize {
    let start: usize = source.split_inclusive('\n').take(position.line - 1).map(str::len).sum();
    start + source[start..].chars().take(position.column - 1).map(char::len_utf8).sum::<usize>()
}

fn switch(places: &Places, source: &str, listed: &Listed) -> Option<Switch> {
    let span = offset(source, &listed.span.start)..offset(source, &listed.span.end);
    if listed.genre == "FnValue" {
        let at = innermost(&places.bodies, &span)?.start + 1;
        return Some(Switch::ReturnEarly { at, value: listed.replacement.clone() });
    }
    let expression = innermost(&places.expressions, &span)?;
    let before = &source[expression.start..span.start];
    let mut after = &source[span.end..expression.end];
    if listed.genre == "StructField" {
        after = after.trim_start().trim_start_matches(',');
    }
    let with = [before, &listed.replacement, after].concat();
    Some(Switch::Expression { expression, with })
}
