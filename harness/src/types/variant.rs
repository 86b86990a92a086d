//! Variants: other designs behind an interface, checked by the scenarios that cover it.

/// Another design behind an interface. It inherits the scenarios that cover that interface.
#[derive(Clone, Debug)]
pub struct Variant {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) interface: &'static str,
    pub(crate) lacks: &'static [&'static str],
    pub(crate) runs: Runs,
}

/// When a variant's jobs run without `--variant`. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Runs {
    /// Never.
    OnRequest,
    /// Under [`Suite::test_main`](crate::Suite::test_main).
    InTests,
    /// In the `run` command.
    InGate,
}

impl Variant {
    /// It runs in the tests, unless a [`Bug`](crate::Bug) says that it is wrong.
    pub fn new(name: &'static str, about: &'static str, interface: &'static str) -> Self {
        Self { name, about, interface, lacks: &[], runs: Runs::InTests }
    }

    /// Marks and focus labels that this design has no place for, and is not failed for missing.
    pub fn lacking(mut self, names: &'static [&'static str]) -> Self {
        self.lacks = names;
        self
    }

    /// When its jobs run without being asked for.
    pub fn runs(mut self, runs: Runs) -> Self {
        self.runs = runs;
        self
    }
}
