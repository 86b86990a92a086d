//! The body of each fuzz target. A body reports a fault by panicking, and does the same with the
//! same bytes on every run.

mod database;
mod expressions;
mod import;
mod log;
mod operations;
mod pages;
mod patch;
mod rows;
mod schedules;
mod seen;
mod small_disk;
mod tokens;

use std::alloc::System;

use arbitrary::{Arbitrary, Unstructured};
use cap::Cap;

pub use schedules::{SCENARIO_VARIABLE, require_scenario, scenarios};
pub use seen::Seen;

/// libFuzzer's `-malloc_limit_mb` works only through a sanitizer, and stable Rust has none.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

pub struct Target {
    pub name: &'static str,
    /// An input that allocates more than this at once aborts the process.
    most_mebibytes: usize,
    body: fn(&[u8], &mut Seen),
}

impl Target {
    /// The limit on memory is the process's, so run one input at a time.
    pub fn run(&self, bytes: &[u8]) -> Seen {
        let limit = ALLOCATOR.allocated() + (self.most_mebibytes << 20);
        ALLOCATOR.set_limit(limit).expect("it is above what is allocated");
        let mut seen = Seen::default();
        (self.body)(bytes, &mut seen);
        seen
    }
}

fn structured<'a, T: Arbitrary<'a>>(bytes: &'a [u8], seen: &mut Seen, body: fn(T, &mut Seen)) {
    if let Ok(input) = T::arbitrary_take_rest(Unstructured::new(bytes)) {
        body(input, seen);
    }
}

macro_rules! targets {
    ($($constant:ident: $module:ident, $mebibytes:literal MiB;)*) => {
        $(pub const $constant: Target = Target {
            name: stringify!($module),
            most_mebibytes: $mebibytes,
            body: |bytes, seen| structured(bytes, seen, $module::run),
        };)*

        pub const TARGETS: &[Target] = &[$($constant),*];
    };
}

targets! {
    PAGES: pages, 64 MiB;
    ROWS: rows, 64 MiB;
    // The ring of commit status reserves 128 MiB for each open database.
    LOG: log, 384 MiB;
    // One evaluation may make 2 GiB of values.
    EXPRESSIONS: expressions, 4096 MiB;
    IMPORT: import, 64 MiB;
    TOKENS: tokens, 64 MiB;
    OPERATIONS: operations, 1024 MiB;
    SCHEDULES: schedules, 1024 MiB;
}
