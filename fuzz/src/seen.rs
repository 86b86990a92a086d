//! A record of what a fuzz target reached, for the tests that replay its inputs.

use std::collections::BTreeSet;
use std::fmt::Display;

/// What inputs have reached, in words, so that a test can tell that they got somewhere.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Seen(BTreeSet<String>);

impl Seen {
    pub(crate) fn note(&mut self, what: impl Display) {
        self.0.insert(what.to_string());
    }

    /// Notes an error, which also runs the code that puts it in words.
    pub(crate) fn ok<T>(&mut self, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.note(error)).ok()
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.0.iter().any(|line| line.contains(words))
    }
}
