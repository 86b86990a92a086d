//! The designs that `cargo verify --variant NAME` can run in place of the ones that ship. Some are
//! deliberately unsafe, to show that the scenarios catch them. `docs/designs.md` has the verdicts.
//!
//! There are five families, one for each [`Interface`]:
//!
//! - The `count_` files decide when a connection adds its *pending* inserts and deletes to the
//!   entry count in a hash index's metapage, and what makes the index split.
//! - The `claim_` files allocate a hash index's overflow pages.
//! - The `split_` files get the page that a B-tree's split needs.
//! - The `_log` files hold the records that are appended to the log and not yet written.
//! - The others implement the buffer mapping, from pages to frames, and *invalidation*, which drops
//!   a page from the pool without writing it, as when its file is removed.
//!
//! Each file here defines a `VARIANT`. To try a design, copy the most similar file, change it, and
//! add its name to the list below. It inherits every scenario of its [`Interface`].

use latchwork_storage::buffer::MappingFactory;
use latchwork_storage::config::Config;
use latchwork_storage::index::hash::CountTuning;
use latchwork_storage::wal::TailFactory;

use crate::hash_design::{Claiming, Counting, HashChoice, SplitTriggerFactory};
use crate::tree_design::Allocation;

macro_rules! variants {
    ($($file:ident,)*) => {
        $(pub mod $file;)*
        pub const VARIANTS: &[Variant] = &[$($file::VARIANT),*];
    };
}

variants! {
    allocating_table,
    claim_under_metapage,
    claim_v3,
    count_batches,
    count_exact,
    count_hint,
    count_on_overflow,
    count_overflow_ratio,
    count_overflow_ratio_net,
    count_v1,
    count_v2,
    count_v2_shared,
    doubly_linked,
    error_before_spinlock,
    error_keeps_spinlock,
    error_releases_spinlock,
    flat_table,
    lazy,
    lazy_clean,
    lazy_emptied,
    lazy_no_scan,
    open_addressed,
    locked_log,
    partition_under_spinlock,
    pin_and_wait,
    radix_table,
    ring_log,
    split_after_release,
    split_from_reserve,
    split_under_latch,
    stored_hash,
    two_step,
    unlink_under_spinlock,
    unlock_then_unlink,
}

/// One named design of one part of the engine.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub name: &'static str,
    pub about: &'static str,
    /// The marks and focus labels that this design can never reach. A scenario normally fails if it
    /// does not reach one that it asks for, but these are excused.
    pub lacks: &'static [&'static str],
    design: Design,
}

#[derive(Clone, Copy, Debug)]
enum Design {
    /// The design that ships, listed so that it can be chosen by name like the others.
    Shipped(Interface),
    Counting(fn(CountTuning) -> Box<dyn Counting>),
    /// A counting policy, and a trigger that decides on splits in place of the logged count.
    Triggered(fn(CountTuning) -> Box<dyn Counting>, SplitTriggerFactory),
    Claiming(Claiming),
    Allocation(Allocation),
    Pool(MappingFactory),
    Log(TailFactory),
}

/// The part of the engine that a variant replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    /// How a hash index keeps its entry count, and decides to split.
    Counting,
    /// How a hash index claims and frees overflow pages.
    Claiming,
    /// How a B-tree gets the page for a split.
    Allocation,
    /// The buffer mapping and invalidation, which are safe or unsafe only as a pair.
    Pool,
    /// The log's tail.
    Log,
}

impl Variant {
    pub fn named(name: &str) -> Option<&'static Self> {
        VARIANTS.iter().find(|variant| variant.name == name)
    }

    pub fn interface(&self) -> Interface {
        match self.design {
            Design::Shipped(interface) => interface,
            Design::Counting(_) | Design::Triggered(..) => Interface::Counting,
            Design::Claiming(_) => Interface::Claiming,
            Design::Allocation(_) => Interface::Allocation,
            Design::Pool(_) => Interface::Pool,
            Design::Log(_) => Interface::Log,
        }
    }

    pub fn is_shipped(&self) -> bool {
        matches!(self.design, Design::Shipped(_))
    }

    /// Sets `config` to use this variant's buffer mapping. Does nothing if it has none of its own.
    pub fn apply_to_pool(&self, config: &mut Config) {
        if let Design::Pool(mapping) = self.design {
            config.tuning.mapping = mapping;
        }
    }

    /// Sets `config` to use this variant's tail for the log. Does nothing if it has none of its own.
    pub fn apply_to_log(&self, config: &mut Config) {
        if let Design::Log(tail) = self.design {
            config.tuning.log_tail = tail;
        }
    }

    /// Returns the hash index's design under this variant, for a
    /// [`HashDriver`](crate::driver::HashDriver).
    pub fn hash_choice(&self) -> HashChoice {
        match self.design {
            Design::Counting(counting) => HashChoice { counting, ..HashChoice::default() },
            Design::Claiming(claiming) => HashChoice { claiming, ..HashChoice::default() },
            Design::Triggered(counting, trigger) => {
                HashChoice { counting, trigger: Some(trigger), ..HashChoice::default() }
            }
            Design::Shipped(_) | Design::Allocation(_) | Design::Pool(_) | Design::Log(_) => {
                HashChoice::default()
            }
        }
    }

    /// Returns this variant's way of getting pages for a [`TreeDriver`](crate::driver::TreeDriver),
    /// or `None` if it keeps the one that ships.
    pub fn tree_allocation(&self) -> Option<Allocation> {
        match self.design {
            Design::Allocation(allocation) => Some(allocation),
            _ => None,
        }
    }
}
