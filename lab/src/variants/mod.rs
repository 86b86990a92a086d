//! The designs that `cargo verify --variant NAME` can run in place of the ones that ship. Some are
//! deliberately unsafe, to show that the scenarios catch them. `docs/designs.md` has the verdicts.
//!
//! There are four families, one for each [`Interface`]:
//!
//! - The `count_` files decide when a connection adds its *pending* inserts and deletes to the
//!   entry count in a hash index's metapage.
//! - The `claim_` files allocate a hash index's overflow pages.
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

use crate::hash_design::{Claiming, Counting, HashChoice};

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
    count_on_overflow,
    count_v1,
    count_v2,
    flat_table,
    lazy,
    lazy_clean,
    lazy_emptied,
    locked_log,
    partition_under_spinlock,
    radix_table,
    ring_log,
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
    Claiming(Claiming),
    Pool(MappingFactory),
    Log(TailFactory),
}

/// The part of the engine that a variant replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    /// How a hash index keeps its entry count.
    Counting,
    /// How a hash index claims and frees overflow pages.
    Claiming,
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
            Design::Counting(_) => Interface::Counting,
            Design::Claiming(_) => Interface::Claiming,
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
            Design::Shipped(_) | Design::Pool(_) | Design::Log(_) => HashChoice::default(),
        }
    }
}
