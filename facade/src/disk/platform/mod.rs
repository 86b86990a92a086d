//! The file operations that differ between operating systems, with the same functions for each.
//! `docs/durability.md` says what each system is trusted to do.
//!
//! Mapped writes, which only Linux gets, are in `appender`.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(super) use unix::*;
#[cfg(windows)]
pub(super) use windows::*;
