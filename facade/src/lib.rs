//! What checked code imports: [`sync`] is its only door to atomics, locks, threads, clocks and
//! randomness, and [`disk`] its only door to files.
//!
//! By default both are thin layers over the real thing. The `model` feature sends each operation
//! to a backend chosen at run time, so the source that ships is the source that is explored.

pub mod disk;
#[cfg(feature = "model")]
pub mod model;
pub mod sync;

/// Whether the seeded bug of this name is armed. Without `model` this is the constant `false`.
#[cfg(feature = "model")]
#[macro_export]
macro_rules! seeded_bug {
    ($name:literal) => {
        $crate::model::is_armed($name)
    };
}

/// Whether the seeded bug of this name is armed. Without `model` this is the constant `false`.
#[cfg(not(feature = "model"))]
#[macro_export]
macro_rules! seeded_bug {
    ($name:literal) => {
        false
    };
}

/// Names a rare branch, so that a scenario can require an actor to reach it.
#[cfg(feature = "model")]
#[macro_export]
macro_rules! mark {
    ($name:literal) => {
        $crate::model::mark($name)
    };
}

/// Names a rare branch, so that a scenario can require an actor to reach it.
#[cfg(not(feature = "model"))]
#[macro_export]
macro_rules! mark {
    ($name:literal) => {
        ()
    };
}
