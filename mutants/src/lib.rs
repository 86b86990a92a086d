//! Builds wrong changes into a copy of the kernel, many at once and each behind a switch.
//!
//! So the source that ships holds only the right algorithm. Seeded bugs, written mistakes, logic
//! mutations and cargo-mutants' mutants all go this way. It promises nothing to anyone but Latchwork's
//! own crates.
//!
//! | Module | Job |
//! |---|---|
//! | [`mutant`], [`places`] | What a change is, and where in a file a switch can stand |
//! | [`edits`] | Turns "find this text, put that" into a change |
//! | [`weave`] | Writes the switches into a file's text |
//! | [`tree`] | Copies the checkout, and runs cargo in the copy |
//! | [`seeded`] | Builds the copy that has the seeded bugs of `verify/bugs` |

pub mod edits;
pub mod mutant;
pub mod places;
pub mod seeded;
pub mod tree;
pub mod weave;
