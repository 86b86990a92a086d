//! The kernel's scenarios and seeded bugs. Each file in `scenarios` adds those of one subject.

mod fixture;
mod scenarios;
pub mod split_points;
mod variants;

use latchwork_harness::Suite;

pub fn suite() -> Suite {
    let mut suite = Suite::new("cargo verify");
    variants::add_all(&mut suite);
    scenarios::add_all(&mut suite);
    suite
}
