//! Injects an error into an invalidation, to compare what each design leaves behind it.
//!
//! The error comes from the walk of the chain, which is where PostgreSQL reports a corrupt table.

/// The injected error.
pub(crate) struct WalkFailed;

/// Runs an invalidation whose walk fails, and then runs it again with a walk that succeeds, as a
/// user would repeat a failed statement. `attempt` is given the outcome that its walk is to have.
pub(crate) fn fail_and_retry(attempt: impl Fn(Result<(), WalkFailed>) -> Result<(), WalkFailed>) {
    if attempt(Err(WalkFailed)).is_err() {
        assert!(attempt(Ok(())).is_ok(), "only the walk can fail");
    }
}
