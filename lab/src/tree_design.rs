//! The interface of the ways in which a B-tree gets the new page for a split.
//!
//! Getting a page can extend the file, write a victim back and read the page in. The designs differ
//! in whether that happens while the full leaf is latched.

use latchwork_storage::error::Result;
use latchwork_storage::index::btree::{BTree, BTreeHandle, DeadAmong};

/// Descends to the leaf and inserts the entry, splitting if need be, and returns whether it went in.
///
/// If the leaf is full, the given hook is called first, under the leaf's latch. An error from the
/// hook ends the attempt with nothing changed.
pub type Attempt<'a> = &'a mut dyn FnMut(Option<DeadAmong<'_>>) -> Result<bool>;

/// Makes one insert, by as many attempts as it needs.
pub type Allocation = fn(&BTree, &BTreeHandle, Attempt<'_>) -> Result<bool>;
