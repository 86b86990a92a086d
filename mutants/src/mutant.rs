//! One wrong change to the kernel, in the form of switches that can be woven into its source.

use std::collections::BTreeMap;
use std::ops::Range;

/// The text of each of the kernel's files, by its path in the checkout.
pub type Sources = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Mutant {
    pub name: String,
    /// The name without its line, so that it outlasts edits elsewhere in the file.
    pub key: String,
    /// Each with its file. They are armed together.
    pub switches: Vec<(String, Switch)>,
}

/// Its places are in bytes of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Switch {
    /// At the start of a function's body.
    ReturnEarly {
        at: usize,
        value: String,
    },
    Expression {
        expression: Range<usize>,
        with: String,
    },
    /// Both texts include their braces.
    Block {
        block: Range<usize>,
        with: String,
    },
}

impl Switch {
    /// The text that it takes the place of.
    pub fn range(&self) -> Range<usize> {
        match self {
            Self::ReturnEarly { at, .. } => *at..*at,
            Self::Expression { expression: range, .. } | Self::Block { block: range, .. } => {
                range.clone()
            }
        }
    }
}

impl Mutant {
    /// Whether one could hide the other, because it replaces the code that holds the other's switch.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.switches.iter().any(|(file, switch)| {
            let own = switch.range();
            let in_file = other.switches.iter().filter(|(other_file, _)| other_file == file);
            in_file.map(|(_, it)| it.range()).any(|it| it.start <= own.end && own.start <= it.end)
        })
    }
}

/// Makes keys unique, by counting the mutants that make the same change in one file.
#[derive(Default)]
pub struct Keys(BTreeMap<String, u32>);

impl Keys {
    pub fn next(&mut self, file: &str, change: &str) -> String {
        let key = format!("{file}: {change}");
        let count = self.0.entry(key.clone()).or_default();
        *count += 1;
        format!("{key} #{count}")
    }
}
