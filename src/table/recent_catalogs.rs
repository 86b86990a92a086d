//! The latest few versions of the catalog, which connections share so that they need not read them.
//!
//! A transaction that has changed definitions adds its catalog just *before* it commits, under the
//! version that the commit will make. So no snapshot of that version finds it missing. If the commit
//! fails, no snapshot has that version until another such transaction has replaced the entry, since
//! they run one at a time.

use std::collections::BTreeMap;

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::txn::CatalogVersion;

use super::catalog::Catalog;

/// A snapshot needs an older version than the newest only if changes have committed between its
/// being taken and its asking.
const KEPT_VERSIONS: usize = 8;

#[derive(Default)]
pub(super) struct RecentCatalogs(BTreeMap<Option<CatalogVersion>, Arc<Catalog>>);

impl RecentCatalogs {
    /// Returns that version, or else the newest, or else an empty catalog with no version.
    pub(super) fn nearest(&self, version: CatalogVersion) -> Arc<Catalog> {
        let newest = || self.0.values().next_back();
        self.0.get(&Some(version)).or_else(newest).cloned().unwrap_or_default()
    }

    pub(super) fn add(&mut self, catalog: Arc<Catalog>) {
        self.0.insert(catalog.version, catalog);
        if self.0.len() > KEPT_VERSIONS {
            self.0.pop_first();
        }
    }
}
