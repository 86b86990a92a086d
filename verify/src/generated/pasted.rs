//! Regression scenarios: generated programs that have failed, kept as they were printed.
//!
//! To add one, copy the text after `paste:` in a failure into the list below. Every name that it
//! uses is in scope. A program that failed on a disk error or a crash needs a generator with the
//! same `ExploredFaults` as the scenario that it came from.
#![allow(unused_imports, reason = "they are for whatever is pasted")]

use latchwork_harness::Fault::*;
use latchwork_harness::Scenario;

use super::operations::{Change::*, Definition::*, Exit::*, Filter::*, IndexShape::*, Kind::*};
use super::operations::{Machine::*, Mishap::*, Op::*, Order::*, Read::*, Statement::*};
use super::operations::{
    Sacrifice::*, SavepointStep::*, Shortage::*, Sorting::*, Task::*, Write::*,
};
use super::stage::ExploredFaults;

#[rustfmt::skip]
pub(super) fn scenarios() -> Vec<Scenario> {
    let generator = super::generator(ExploredFaults::None);
    vec![
        generator.one("generated/old-snapshots-case", &[("id-index", "unique-hash"), ("key-index", "hash")], &[&[Run(Write(Set(50, Id(60))))], &[Run(Write(Insert(60))), Ready, Run(Write(Set(60, Key(None))))]]).dfs(1),
    ]
}
