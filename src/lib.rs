//! An embedded, durable storage kernel with many writers at once, whose every lock and atomic is
//! explored by model checkers.
//!
//! ```
//! use latchwork::{Database, Index, Options, Table, Type};
//!
//! # let directory = tempfile::tempdir()?;
//! let database = Database::open(&directory, &Options::default())?;
//! let mut connection = database.connect();
//! connection.create_table(&Table::new("fruit").required("id", Type::Integer).column("name", Type::Text))?;
//! connection.create_index("fruit", &Index::btree("fruit_by_id").on("id").unique())?;
//!
//! let mut transaction = connection.begin()?;
//! transaction.insert("fruit", (7, "apple"))?;
//! let row = transaction.get("fruit_by_id", 7)?.expect("it was just inserted");
//! assert_eq!(row.get::<String>("name")?, "apple");
//! transaction.commit()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Database`], [`Connection`] and [`Transaction`].

#![deny(missing_docs, missing_debug_implementations)]

// Each layer uses only `latchwork-storage` and the layers declared before it, which tests/layers.rs
// checks. The hidden modules are public only so that the fuzz targets and the model-checking
// scenarios can reach them. They are not a stable interface. A scenario is a test that runs under a
// model checker: see verify/src/scenarios.
mod value;

#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod expr;

#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod table;

mod options;

mod store;

mod inspect;

mod salvage;

pub use inspect::{Inspector, LogEntry};
#[doc(inline)]
pub use latchwork_storage::{
    config::Durability,
    damage::{Damage, Rule},
    error::{Awaited, Conflict, Details, Error, Refusal, Result},
    index::{btree::BTreeStats, hash::HashStats},
    page::PageDescription,
    recovery::LogSender,
};
pub use options::Options;
pub use salvage::{Loss, Salvage, SalvagedTable, salvage, salvage_on_disk};
pub use serde_json;
pub use store::{Connection, Database, Received, Row, Rows, Standby, Transaction, backup};
#[doc(inline)]
pub use table::{
    Column, ColumnDefault, Index, IndexKind, IndexStats, Plan, Query, SnapshotStats, Table,
    TableStats, Updated,
};
pub use value::{FromValue, IntoValues, Type, Value};

/// The manual's programs run as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../docs/tables.md")]
    struct Tables;
    #[doc = include_str!("../docs/transactions.md")]
    struct Transactions;
    #[doc = include_str!("../docs/expressions.md")]
    struct Expressions;
    #[doc = include_str!("../docs/durability.md")]
    struct Durability;
    #[doc = include_str!("../docs/backup.md")]
    struct Backup;
}
