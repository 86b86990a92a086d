//! Memory that threads share with no lock. Two accesses must be ordered unless both are reads.

mod access;
mod unsafe_cell;
mod value_cell;

pub(crate) use access::forget_open_accesses;
pub use unsafe_cell::{ConstPtr, MutPtr, UnsafeCell};
pub use value_cell::Cell;
