//! Tells the harness of the lab's variants, and of the interfaces that scenarios cover.

use latchwork_harness::{Runs, Suite, Variant};
use latchwork_lab::variants::{self as lab, Interface};

pub(crate) const COUNTING: &str = "counting";
pub(crate) const CLAIMING: &str = "claiming";
pub(crate) const POOL: &str = "pool";

/// The flat table is what the invalidation race is about, so the gate explores it too.
const IN_GATE: &str = "pin-first";

pub(crate) fn add_all(suite: &mut Suite) {
    for variant in lab::VARIANTS {
        let interface = match variant.interface() {
            Interface::Counting => COUNTING,
            Interface::Claiming => CLAIMING,
            Interface::Pool => POOL,
        };
        let runs = match variant.name {
            _ if variant.is_shipped() => Runs::OnRequest,
            IN_GATE => Runs::InGate,
            _ => Runs::InTests,
        };
        suite.variant(
            Variant::new(variant.name, variant.about, interface).lacking(variant.lacks).runs(runs),
        );
    }
}

/// The variant that this job runs, if it runs one.
pub(crate) fn chosen() -> Option<&'static lab::Variant> {
    let name = latchwork_harness::variant()?;
    Some(lab::Variant::named(&name).expect("the suite has only these"))
}
