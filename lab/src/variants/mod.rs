//! The designs that `cargo verify --variant NAME` can run in place of the ones that ship.
//!
//! Each file here defines a `VARIANT`. To try a design, copy the nearest file, change it, and add its
//! name to the list below. It inherits every scenario of its [`Interface`].

use latchwork_storage::buffer::MappingFactory;
use latchwork_storage::config::Config;
use latchwork_storage::index::hash::CountTuning;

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
    partition_under_spinlock,
    radix_table,
    two_step,
    unlink_under_spinlock,
    unlock_then_unlink,
}

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub name: &'static str,
    pub about: &'static str,
    /// Marks and focus labels that scenarios ask for, and that this design has no place for.
    pub lacks: &'static [&'static str],
    design: Design,
}

#[derive(Clone, Copy, Debug)]
enum Design {
    /// What ships, under a name of its own.
    Shipped(Interface),
    Counting(fn(CountTuning) -> Box<dyn Counting>),
    Claiming(Claiming),
    Pool(MappingFactory),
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
        }
    }

    pub fn is_shipped(&self) -> bool {
        matches!(self.design, Design::Shipped(_))
    }

    /// If this is a design of the pool, has the engine that is opened with `config` use it.
    pub fn apply_to_pool(&self, config: &mut Config) {
        if let Design::Pool(mapping) = self.design {
            config.tuning.mapping = mapping;
        }
    }

    /// The hash index's design under this variant, for a [`HashDriver`](crate::driver::HashDriver).
    pub fn hash_choice(&self) -> HashChoice {
        match self.design {
            Design::Counting(counting) => HashChoice { counting, ..HashChoice::default() },
            Design::Claiming(claiming) => HashChoice { claiming, ..HashChoice::default() },
            Design::Shipped(_) | Design::Pool(_) => HashChoice::default(),
        }
    }
}
