//! An embedded, durable storage kernel with many writers at once, whose every lock and atomic is
//! explored by model checkers.
//!
//! ```
//! use latchwork::{Options, Store};
//!
//! # let directory = tempfile::tempdir()?;
//! let store = Store::open(&directory, &Options::default())?;
//! let index = store.create_hash_index(1, 75)?;
//! let mut connection = index.connect();
//! connection.insert(b"apple", 7)?;
//! assert_eq!(connection.lookup(b"apple")?, [7]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(
    not(feature = "internals"),
    allow(unreachable_pub, reason = "`internals` exports them")
)]

// Each layer uses only those listed before it.
mod codec;
mod damage;
mod error;
mod rank;

#[allow(dead_code)]
mod value;

#[allow(dead_code)]
mod expr;

mod page;

mod wal;

mod buffer;

mod txn;

mod index;

mod options;
mod recovery;

mod store;

#[cfg(feature = "internals")]
mod variants;

#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;

pub use damage::{Damage, Rule};
pub use error::{Error, Refusal, Result};
pub use index::btree::{BTreeOptions, BTreeStats, Column, Direction, Entry, Fill, Key};
pub use index::hash::HashStats;
pub use options::{Durability, Options};
pub use recovery::LogSender;
pub use serde_json;
pub use store::{BTree, BTreeConnection, HashConnection, HashIndex, Scan, Standby, Store, backup};
pub use value::{FromValue, IntoValues, Type, Value};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
