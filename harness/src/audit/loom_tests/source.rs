//! The source of the crates whose loom tests are audited.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::programs::Test;
use crate::audit::scanner::Scanner;
use crate::types::change::Place;

pub(super) struct Workspace {
    /// The compiler's relative paths start here.
    root: PathBuf,
    /// The folder of each package that has a loom test.
    packages: BTreeSet<PathBuf>,
}

/// Leaves out the tests' own files, and those of dependencies, whose paths are absolute.
pub(super) fn is_audited(file: &str) -> bool {
    let is_test = |part| ["tests", "tests.rs", "benches", "examples"].iter().any(|it| part == *it);
    Path::new(file).is_relative() && !Path::new(&plain_path(file)).iter().any(is_test)
}

/// The compiler keeps the `..` in the path of a file that a test has from `#[path]` or `include!`.
pub(super) fn plain_path(file: &str) -> String {
    let mut plain = PathBuf::new();
    for part in Path::new(file) {
        if part != ".." || !plain.pop() {
            plain.push(part);
        }
    }
    plain.to_string_lossy().into_owned()
}

impl Workspace {
    /// Cargo runs a test in its package's folder. There must be at least one test.
    pub(super) fn around(tests: &[Test]) -> Self {
        let package = &tests[0].directory;
        let root =
            package.ancestors().find(|it| it.join("Cargo.lock").is_file()).unwrap_or(package);
        Self {
            root: root.to_owned(),
            packages: tests.iter().map(|it| it.directory.clone()).collect(),
        }
    }

    /// The calls in each package's `src` that look like operations on atomics, and name an ordering
    /// that can be weakened.
    pub(super) fn atomic_calls(&self) -> Result<Vec<Place>, String> {
        let mut scanner = Scanner::default();
        let folders = self.packages.iter().map(|it| it.join("src")).filter(|it| it.is_dir());
        for entry in folders.flat_map(WalkDir::new) {
            let entry = entry.map_err(|error| format!("cannot list the source: {error}"))?;
            let file =
                entry.path().strip_prefix(&self.root).unwrap_or(entry.path()).to_string_lossy();
            if file.ends_with(".rs") && is_audited(&file) {
                let text = fs::read_to_string(entry.path())
                    .map_err(|error| format!("cannot read {file}: {error}"))?;
                // It may be a fragment for `include!`. The orderings that a test reaches are audited anyway.
                if let Err(error) = scanner.add(&file, &text) {
                    eprintln!(
                        "{file} cannot be parsed, so its unreached orderings are not listed: {error}"
                    );
                }
            }
        }
        Ok(scanner
            .sites()
            .into_iter()
            .filter(|call| call.is_on_atomic())
            .map(|call| call.place)
            .collect())
    }

    pub(super) fn line(&self, file: &str, number: u32) -> Option<String> {
        let text = fs::read_to_string(self.root.join(file)).ok()?;
        Some(text.lines().nth(number as usize - 1)?.trim().to_owned())
    }
}
