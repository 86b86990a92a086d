//! Reads the audited code, and what its authors have said about its sites.

use std::path::Path;

use serde::Deserialize;
use walkdir::WalkDir;

use super::scanner::{AuditedCall, Scanner};
use crate::types::change::Change;
use crate::types::sources::Sources;

impl Sources {
    fn read(&self, file: &Path) -> Result<String, String> {
        std::fs::read_to_string(self.root.join(file))
            .map_err(|error| format!("cannot read {}: {error}", file.display()))
    }

    pub(super) fn scan(&self) -> Result<Vec<AuditedCall>, String> {
        let mut scanner = Scanner::default();
        scanner.hidden_feature = self.hidden_feature;
        let walk = |folder| WalkDir::new(self.root.join(folder)).sort_by_file_name();
        for entry in self.folders.iter().flat_map(walk) {
            let entry = entry.map_err(|error| format!("the audit needs the source: {error}"))?;
            let file = entry.path().strip_prefix(&self.root).expect("the walk began below it");
            if file.extension().is_some_and(|it| it == "rs") && self.include(file) {
                let name = file.to_string_lossy();
                scanner.add(&name, &self.read(file)?).map_err(|error| {
                    format!("cannot parse {name}:{}: {error}", error.span().start().line)
                })?;
            }
        }
        Ok(scanner.sites())
    }

    pub(super) fn read_notes(&self) -> Result<Notes, String> {
        let Some(file) = self.notes else { return Ok(Notes::default()) };
        let notes: Notes = toml::from_str(&self.read(file.as_ref())?)
            .map_err(|error| format!("cannot understand {file}: {error}"))?;
        if let Some(note) = notes.all().find(|note| note.why.trim().is_empty()) {
            return Err(format!("{file} gives no reason for {note}"));
        }
        Ok(notes)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Notes {
    /// However many survivors have a reason, a whole audit fails below this.
    #[serde(rename = "least-killed-percent")]
    pub min_killed_percent: u8,
    /// They still count as survivors.
    pub kept: Vec<Note>,
    /// Calls that only look like the facade's. One that a run reaches is audited all the same.
    pub not_a_site: Vec<Note>,
}

impl Notes {
    pub(super) fn all(&self) -> impl Iterator<Item = &Note> {
        self.kept.iter().chain(&self.not_a_site)
    }
}

/// It names no line, so that it outlasts edits nearby.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Note {
    pub file: String,
    function: String,
    call: String,
    change: Change,
    pub why: String,
}

impl Note {
    pub(super) fn is_about(&self, call: &AuditedCall, change: Change) -> bool {
        (&self.file, &self.function, &self.call, self.change)
            == (&call.place.file, &call.function, &call.text, change)
    }
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} in {} ({})", self.change, self.call, self.function, self.file)
    }
}
