//! The switches that `bench/controls.patch` adds to a copy of the kernel. What ships has neither.

/// Changes to this file's pages are not logged.
pub const UNLOGGED_FILE: u32 = 1000;
/// An index with this name is never told that a key is unchanged.
pub const UNHINTED_INDEX: &str = "unhinted";

/// Fails unless this program was built from the patched copy.
pub fn require() -> Result<(), &'static str> {
    match option_env!("LATCHWORK_CONTROLS") {
        Some(_) => Ok(()),
        None => Err("this experiment needs a patched kernel: run it with bench/with-controls"),
    }
}
