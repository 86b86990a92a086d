//! Where the audited code is.

use std::path::{Path, PathBuf};

/// The code that the audit weakens.
#[derive(Clone, Debug)]
pub struct Sources {
    pub(crate) root: PathBuf,
    pub(crate) folders: Vec<&'static str>,
    left_out: &'static [&'static str],
    pub(crate) hidden_feature: Option<&'static str>,
    pub(crate) notes: Option<&'static str>,
    pub(crate) left_out_scenarios: &'static [&'static str],
}

impl Sources {
    /// `root` is the workspace's, and every other path is relative to it. Files and folders named
    /// `tests` are left out.
    pub fn new(root: impl Into<PathBuf>, folder: &'static str) -> Self {
        Self {
            root: root.into(),
            folders: vec![folder],
            left_out: &[],
            hidden_feature: None,
            notes: None,
            left_out_scenarios: &[],
        }
    }

    /// Another folder to audit, such as that of a second crate.
    pub fn and_folder(mut self, folder: &'static str) -> Self {
        self.folders.push(folder);
        self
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

    /// The starts of the names of scenarios that are too slow to run again for each site. They kill
    /// nothing, unless `--scenarios` names them.
    pub fn leaving_out_scenarios(mut self, prefixes: &'static [&'static str]) -> Self {
        self.left_out_scenarios = prefixes;
        self
    }

    /// A TOML file that says why each surviving site is kept.
    pub fn notes(mut self, file: &'static str) -> Self {
        self.notes = Some(file);
        self
    }

    pub(crate) fn include(&self, file: impl AsRef<Path>) -> bool {
        let file = file.as_ref();
        let within = self.folders.iter().find_map(|folder| file.strip_prefix(folder).ok());
        within.is_some_and(|it| !it.iter().any(|part| part == "tests" || part == "tests.rs"))
            && !self.left_out.iter().any(|path| file.starts_with(path))
    }
}
