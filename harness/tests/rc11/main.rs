//! Compares the checker `dpor` with an independent statement of the RC11 memory model.
//!
//! The [`oracle`] lists a small program's consistent executions by brute force, and the
//! [`interpreter`] runs the same program under the checker. The two must agree on the classic
//! [`litmus`] tests, and on random programs in [`properties`].
//!
//! `RC11_PROGRAMS` sets how many programs each property tries, and `RC11_SEED` sets the first seed.

mod generator;
mod interleavings;
mod interpreter;
mod litmus;
mod notation;
mod oracle;
mod properties;
