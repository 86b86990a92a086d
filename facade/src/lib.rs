//! Atomics, locks, threads, clocks and files that a model checker can take over at run time.
//!
//! Code that is to be checked imports them from here in place of std: [`sync`] has atomics, locks,
//! threads and randomness, [`time`] has the clock, and [`disk`] has files. A checker sees only what
//! goes through this crate.
//!
//! ```
//! use latchwork_facade::sync::Mutex;
//! use latchwork_facade::thread;
//!
//! let total = Mutex::new(0);
//! thread::scope(|scope| {
//!     scope.spawn(|| *total.lock() += 1);
//!     *total.lock() += 2;
//! });
//! assert_eq!(total.into_inner(), 3);
//! ```
//!
//! By default all are thin layers over the real thing. The `model` feature sends each operation
//! to a backend chosen at run time, so the source that ships is the source that is explored.
//!
//! Paths and names follow std's, and the locks' signatures follow parking_lot's. These pages use a
//! few words for what a checker does:
//!
//! | Word | Meaning |
//! |---|---|
//! | Actor | A thread of the program that is being checked |
//! | Execution | One run of that program, under one schedule |
//! | Set-up, final check | The code that runs before and after the actors, outside the schedule |
//! | Step | An operation that a checker records, and shows in a counterexample |
//! | House rule | A rule about locks that is checked on every operation, such as `lock-order` |
//! | Seeded bug | A mistake that is switched on, or *armed*, to show that a checker finds it |
//!
//! | Feature | Effect |
//! |---|---|
//! | `parking_lot` | Builds the locks on parking_lot, and adds timed and upgradable holds |
//! | `model` | Lets a checker take over. `latchwork-harness` turns it on |
//! | `kernel`, `command`, `suggest` | Add what only Latchwork's own crates need |
//!
//! Whatever these pages do not show is for Latchwork's own crates, and carries no promise. That
//! includes the `model` module and all that those three features add.

#![deny(missing_docs)]

pub mod alloc;
pub mod cell;
pub mod disk;
pub mod future;
pub mod hint;
#[cfg(feature = "kernel")]
#[doc(hidden)]
pub mod memory;
#[cfg(feature = "model")]
#[doc(hidden)]
pub mod model;
#[cfg(feature = "suggest")]
#[doc(hidden)]
pub mod suggest;
pub mod sync;
pub mod time;

pub use sync::thread;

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
    // The name stays, or clippy would take two branches with different marks for the same.
    ($name:literal) => {{
        let _: &str = $name;
    }};
}

/// See [`std::thread_local`]. Each actor has its own value, which is dropped as the actor ends.
#[cfg(feature = "model")]
#[macro_export]
macro_rules! thread_local {
    ($($(#[$meta:meta])* $vis:vis static $name:ident: $type:ty = $value:expr);+ $(;)?) => {$(
        $(#[$meta])*
        #[allow(clippy::disallowed_macros)]
        $vis static $name: $crate::thread::LocalKey<$type> = {
            fn __make() -> $type {
                $value
            }
            ::std::thread_local!(static __REAL: $type = __make());
            $crate::thread::LocalKey::new(&__REAL, __make)
        };
    )+};
}

#[cfg(not(feature = "model"))]
pub use std::thread_local;
