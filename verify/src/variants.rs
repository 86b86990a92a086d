//! Registers the comparison designs of `lab/` with the harness.
//!
//! A *variant* is another implementation of one part of the kernel, and that part is its
//! *interface*. A scenario declares which interfaces it covers, and a variant can then be run
//! through every scenario that covers its own.

use latchwork_harness::{Runs, Suite, Variant};
use latchwork_lab::variants::{self as lab, Interface};

use crate::fixture::tree::TreeWorld;

/// The interface of how the hash index counts its entries.
pub(crate) const COUNTING: &str = "counting";
/// The interface of how the hash index allocates overflow pages.
pub(crate) const CLAIMING: &str = "claiming";
/// The interface of how a B-tree gets the page for a split.
pub(crate) const ALLOCATION: &str = "allocation";
/// The interface of the buffer mapping and its invalidation.
pub(crate) const POOL: &str = "pool";
/// The interface of the log's tail.
pub(crate) const LOG: &str = "log";

/// The one variant that a plain `cargo verify` explores beside the shipped design. Its buffer
/// mapping is a flat table, which is the design that the invalidation race concerns.
const IN_GATE: &str = "pin-first";

/// The variants that `cargo test` leaves to `--variant`, to keep it short.
const ON_REQUEST: &[&str] = &[
    "count-hint",
    "count-overflow-ratio",
    "count-overflow-ratio-net",
    "count-v2",
    "doubly-linked",
    "error-before-spinlock",
    "open-addressed",
    "pin-and-wait",
    "split-after-release",
    "split-under-latch",
    "stored-hash",
];

pub(crate) fn add_all(suite: &mut Suite) {
    for variant in lab::VARIANTS {
        let interface = match variant.interface() {
            Interface::Counting => COUNTING,
            Interface::Claiming => CLAIMING,
            Interface::Allocation => ALLOCATION,
            Interface::Pool => POOL,
            Interface::Log => LOG,
        };
        let runs = match variant.name {
            _ if variant.is_shipped() => Runs::OnRequest,
            name if ON_REQUEST.contains(&name) => Runs::OnRequest,
            IN_GATE => Runs::InGate,
            _ => Runs::InTests,
        };
        suite.variant(
            Variant::new(variant.name, variant.about, interface).lacking(variant.lacks).runs(runs),
        );
    }
}

/// Returns the variant that the current job runs, or `None` if the job names none.
pub(crate) fn chosen() -> Option<&'static lab::Variant> {
    let name = latchwork_harness::variant()?;
    Some(lab::Variant::named(&name).expect("the suite has only these"))
}

/// Makes the world's tree get its pages as the job's variant does. Every scenario that covers
/// [`ALLOCATION`] must pass its world through this.
pub(crate) fn with_chosen_allocation(mut world: TreeWorld) -> TreeWorld {
    world.tree.set_allocation(chosen().and_then(lab::Variant::tree_allocation));
    world
}
