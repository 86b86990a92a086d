//! The storage engine under the `latchwork` crate: pages, the write-ahead log, the buffer pool,
//! transactions, the heap, two kinds of index, and recovery. It stores bytes, and knows nothing of
//! tables, columns or expressions.
//!
//! Its items are public for Latchwork's own crates. **It promises nothing to anyone else**: to
//! embed the store, depend on `latchwork`.
//!
//! # Reading the source
//!
//! - Each layer's module opens with its *words* and its numbered *rules*. "Rule 3 in `hash`" refers
//!   to that module's list, and a plain "rule 3" to the list in the same file.
//! - The *facade*, `latchwork_facade`, supplies every atomic, lock and file. Normally they are thin
//!   layers over the real thing. With the `model` feature, a model checker can take them over. The
//!   types in `unmodelled`, such as its `Arc`, are std's even then.
//! - A *scenario* is a test that runs under a model checker. Scenarios are in
//!   `verify/src/scenarios`, and have names such as `wal/commit-vs-disk-faults`, which are not
//!   paths. A *counterexample* is the trace of a scenario's failure.
//! - `mark!` names a rare branch, so that a scenario can require that it is reached. It has no
//!   other effect, and its value is `()`.
//! - `.labelled` gives a lock or an atomic a `Label`, which holds its name in counterexamples and,
//!   for a lock, its place in the [lock order](rank). `.called`, `.values`, `.latch` and `.of`
//!   affect only what a counterexample shows. Without `model`, labels are compiled away.
//!
//! # Example
//!
//! Start at [`recovery::Engine`], which owns the log and the pool. This inserts an entry into a
//! hash index, outside any transaction, flushes the log, and finds the entry again after reopening:
//!
//! ```
//! use latchwork_facade::disk::Directory;
//! use latchwork_facade::sync::unmodelled::Arc;
//! use latchwork_storage::config::Config;
//! use latchwork_storage::heap::RowId;
//! use latchwork_storage::index::hash::{HashHandle, HashIndex, HashShape};
//! use latchwork_storage::page::FileId;
//! use latchwork_storage::recovery::{Engine, Role};
//!
//! # let directory = tempfile::tempdir()?;
//! let open = || Engine::open(Arc::new(Directory::at(&directory)), &Config::default(), Role::Primary);
//! let connect = |engine: &Engine| {
//!     let tuning = engine.config.tuning.count;
//!     let index = HashIndex::open(&engine.pool, FileId(1), tuning, engine.last_crash())?;
//!     Ok::<_, latchwork_storage::error::Error>(HashHandle::new(Arc::new(index.expect("it exists"))))
//! };
//!
//! let engine = open()?;
//! HashIndex::create(&engine.pool, FileId(1), &HashShape::new(75, 0))?;
//! let mut handle = connect(&engine)?;
//! let code = handle.index.code_of(b"apple");
//! handle.insert(code, RowId(7))?;
//! engine.flush_as_configured(handle.last_record())?;
//! // No page has been written, so only the log has the entry.
//! drop((handle, engine));
//!
//! let mut rows = Vec::new();
//! connect(&open()?)?.lookup(code, &mut |row| rows.push(row))?;
//! assert_eq!(rows, [RowId(7)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each layer uses only those before it, which tests/layers.rs in the `latchwork` package checks.
pub mod codec;

pub mod sortable;

pub mod damage;

pub mod error;

pub mod page;

pub mod rank;

pub mod wal;

pub mod buffer;

pub mod txn;

pub mod heap;

pub mod index;

pub mod config;

pub mod recovery;

#[cfg(test)]
mod testing;
