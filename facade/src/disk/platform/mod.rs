//! How files differ between operating systems, but for the mapped writes that only Linux gets.
//! `docs/durability.md` says what each is trusted to do.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(super) use unix::*;
#[cfg(windows)]
pub(super) use windows::*;
