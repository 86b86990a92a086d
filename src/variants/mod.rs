//! Other designs behind the kernel's interfaces, kept for comparison and absent from what ships.
//!
//! Each file in this folder defines a `VARIANT`, and the build script finds it. To try a design,
//! copy the nearest file, change it, and run `cargo verify --variant NAME`.

use crate::buffer::table::PoolDesign;
use crate::index::hash::CountTuning;
use crate::index::hash::count::CountPolicy;
use crate::index::hash::overflow::Claiming;
use crate::options::Options;

include!(concat!(env!("OUT_DIR"), "/variants.rs"));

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
    Counting(fn(CountTuning) -> Box<dyn CountPolicy>),
    Claiming(Claiming),
    Pool(PoolDesign),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    Counting,
    Claiming,
    /// The mapping and invalidation, which are safe or unsafe only as a pair.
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

    pub fn install(&self, mut options: Options) -> Options {
        match self.design {
            Design::Shipped(_) => {}
            Design::Counting(policy) => options.tuning.hash.count_policy = Some(policy),
            Design::Claiming(claiming) => options.tuning.hash.claiming = Some(claiming),
            Design::Pool(design) => options.tuning.pool_design = Some(design),
        }
        options
    }
}
