//! A limit on the work of searches, such as `LIKE` and JSON containment, whose cost is the product
//! of two sizes. Without it, a short expression could build values large enough to take days to
//! search.

use latchwork_storage::error::{Details, Error, Result};

const MAX_STEPS: usize = 1 << 26;
/// The extra steps allowed for each byte of input, so that an ordinary search of a large value
/// stays within the limit.
const STEPS_FOR_A_BYTE: usize = 16;

/// The steps that one search may still take.
pub(super) struct StepBudget {
    left: usize,
    /// Names the search, for the error message.
    doing: &'static str,
}

impl StepBudget {
    pub(super) fn for_bytes(bytes: usize, doing: &'static str) -> Self {
        Self { left: MAX_STEPS.saturating_add(bytes.saturating_mul(STEPS_FOR_A_BYTE)), doing }
    }

    #[inline]
    pub(super) fn take(&mut self, count: usize) -> Result<()> {
        self.left = self.left.checked_sub(count).ok_or_else(|| {
            Error::LimitReached(Details::new(format!(
                "{} takes too many steps: search for less",
                self.doing
            )))
        })?;
        Ok(())
    }
}
