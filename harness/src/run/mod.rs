//! Turns a suite into jobs, and each job into a result.

#[cfg(feature = "suite")]
pub(crate) mod child;
#[cfg(feature = "suite")]
pub(crate) mod minimise;
#[cfg(feature = "suite")]
mod order;
#[cfg(feature = "suite")]
pub(crate) mod parallel;
pub(crate) mod readability;
pub(crate) mod runner;
#[cfg(feature = "suite")]
mod shrink_program;
#[cfg(feature = "suite")]
pub(crate) mod suite;
