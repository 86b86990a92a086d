//! Every command but `import`.

pub(crate) mod change;
pub(crate) mod column;
pub(crate) mod inspect;
pub(crate) mod query;
pub(crate) mod salvage;
pub(crate) mod ship;
pub(crate) mod stats;
