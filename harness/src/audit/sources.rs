//! Where the audited code is, and what its authors have said about its sites.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::WalkDir;

use super::change::Change;
use super::source::{Call, Scanner};

/// The code that the audit weakens.
#[derive(Clone, Debug)]
pub struct Sources {
    root: PathBuf,
    folder: &'static str,
    left_out: &'static [&'static str],
    hidden_feature: Option<&'static str>,
    notes: Option<&'static str>,
}

impl Sources {
    /// `root` is the workspace's, and every other path is relative to it. Files and folders named
    /// `tests` are left out.
    pub fn new(root: impl Into<PathBuf>, folder: &'static str) -> Self {
        Self { root: root.into(), folder, left_out: &[], hidden_feature: None, notes: None }
    }

    /// Files and folders that do not ship.
    pub fn leaving_out(mut self, paths: &'static [&'static str]) -> Self {
        self.left_out = paths;
        self
    }

    /// A feature that does not ship. Functions whose `cfg` names it are left out.
    pub fn leaving_out_feature(mut self, feature: &'static str) -> Self {
        self.hidden_feature = Some(feature);
        self
    }

    /// A TOML file that says why each surviving site is kept.
    pub fn notes(mut self, file: &'static str) -> Self {
        self.notes = Some(file);
        self
    }

    pub(super) fn include(&self, file: impl AsRef<Path>) -> bool {
        let file = file.as_ref();
        let mut within = file.strip_prefix(self.folder).into_iter().flat_map(Path::iter);
        file.starts_with(self.folder)
            && !self.left_out.iter().any(|path| file.starts_with(path))
            && !within.any(|part| part == "tests" || part == "tests.rs")
    }

    fn read(&self, file: &Path) -> Result<String, String> {
        std::fs::read_to_string(self.root.join(file))
            .map_err(|error| format!("cannot read {}: {error}", file.display()))
    }

    pub(super) fn scan(&self) -> Result<Vec<Call>, String> {
        let mut scanner = Scanner::default();
        scanner.hidden_feature = self.hidden_feature;
        for entry in WalkDir::new(self.root.join(self.folder)).sort_by_file_name() {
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
    pub least_killed_percent: u8,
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
    pub(super) fn is_about(&self, call: &Call, change: Change) -> bool {
        (&self.file, &self.function, &self.call, self.change)
            == (&call.place.file, &call.function, &call.text, change)
    }
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} in {} ({})", self.change, self.call, self.function, self.file)
    }
}
