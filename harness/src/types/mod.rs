//! What users declare and what jobs report. Nothing here explores a schedule or starts a job.

pub(crate) mod bug;
pub(crate) mod change;
pub(crate) mod checkout;
pub(crate) mod disk_event;
pub(crate) mod job;
pub(crate) mod limit;
pub(crate) mod loom_rules;
pub(crate) mod names;
pub(crate) mod ordering_change;
pub(crate) mod play;
pub(crate) mod program_code;
pub(crate) mod program_listing;
pub(crate) mod program_source;
pub(crate) mod result;
pub(crate) mod rules;
pub(crate) mod scenario;
pub(crate) mod sources;
pub(crate) mod token;
pub(crate) mod variant;
