//! Two worked examples. Each is right as it stands, and wrong where a `seeded_bug!` is armed.
//!
//! ```text
//! cargo test                                                       everything
//! cargo test --test model -- run --bug stack/relaxed-push          a wrong version
//! cargo test --test model -- run --bug checkpointer/late-progress  another
//! ```

pub mod checkpointer;
pub mod stack;
