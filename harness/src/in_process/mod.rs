//! Runs searches in the caller's process, beside whatever else that is doing.
//!
//! | Module | Runs |
//! |---|---|
//! | `scenario` | A scenario, from a plain test |
//! | `loom_model` | A test that was written for loom, with the help of the other modules |

mod checkpoint;
mod loom_model;
mod scenario;
mod search_thread;
mod shrink;
pub(crate) mod survey;
mod wording;

pub use loom_model::LoomModel;
