//! Copies what can be read from a damaged database into a new one.
//!
//! `latchwork_storage::recovery::salvage` redoes the log, and `table::salvage` decodes the rows. This
//! module decides where each row goes, and writes the copy and the report.
//!
//! | A row version | Goes |
//! |---|---|
//! | that is known to be rolled back, deleted or replaced | nowhere |
//! | that is visible, if each unknown outcome is as it is taken to be | into its table |
//! | that would be visible with other outcomes | aside |
//! | in a page that fails its checksum, or with a value that cannot be read | aside |
//!
//! *Aside* is a second table with the same columns. So nothing that can be read is dropped, and
//! nothing is mixed with the sound rows that is known to be suspect.

mod copy;
mod report;

use std::path::Path;

use latchwork_facade::disk::{Directory, Disk, ReadOnly};
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::config::Durability;
use latchwork_storage::error::{Details, Error, IoContext, Result};
use latchwork_storage::recovery::salvage::Remains;
use latchwork_storage::recovery::{create_unfinished, require_database};

use crate::options::Options;
use crate::store::Database;
use crate::table::salvage::{FoundCatalog, SalvageReader};
use copy::Copier;
pub use report::{Loss, Salvage, SalvagedTable};

/// Only large values are read through the source's pool, and each of them once.
const SOURCE_POOL_PAGES: usize = 256;
/// The build of a hash index jumps between the copy's pages.
const TARGET_POOL_PAGES: usize = 16 << 10;

/// Copies every row that can be read from the database at `source` into a new one at `target`, and
/// says what may be missing. It changes nothing in `source`, which nobody may have open for writing.
///
/// It goes on past damage in the log, the pages, the catalog and the control file, and past files
/// that are missing or cut short. Indexes are built again. If it fails it removes its files, and if
/// it is killed they do not open, and the next salvage to `target` replaces them.
///
/// ```
/// # use latchwork::*;
/// # let scratch = tempfile::tempdir()?;
/// # let [shop, copy] = ["shop", "copy"].map(|name| scratch.path().join(name));
/// # Database::open(&shop, &Options::default())?.connect().create_table(&Table::new("t").column("n", Type::Integer))?;
/// let report = latchwork::salvage(&shop, &copy)?;
/// for loss in &report.losses {
///     println!("{loss}");
/// }
/// let database = Database::open(&copy, &Options::default())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn salvage(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<Salvage> {
    let scratch = ReadOnly::new(Directory::of_database(&source));
    if let Err(error @ Error::NotFound(_)) = require_database(&scratch) {
        return Err(error);
    }
    let location = scratch.location();
    let _no_owner = scratch.try_own().io_context("lock", &location)?.ok_or_else(|| {
        Error::InUse(Details::new(format!("the database at {location}")).at(&location))
    })?;
    let copy = Directory::of_database(&source)
        .create_for_backup(&target)
        .io_context("create", target.as_ref().display())?;
    salvage_on_disk(Arc::new(scratch), Arc::new(copy), &Options::default())
}

/// As [`salvage`], on any disks. It writes to `scratch`, which must be a view or a copy of the source.
#[doc(hidden)]
pub fn salvage_on_disk(
    scratch: Arc<dyn Disk>,
    target: Arc<dyn Disk>,
    options: &Options,
) -> Result<Salvage> {
    let mut remains = Remains::recover(&scratch)?;
    // Closing the copy makes it durable.
    let mut options = options.clone().page_size(remains.page_size).durability(Durability::Buffered);
    options.background_threads = false;
    options.storage.pool_bytes = TARGET_POOL_PAGES * remains.page_size;
    let mut read_only = options.clone().pool_bytes(SOURCE_POOL_PAGES * remains.page_size);
    read_only.storage.is_read_only = true;
    let source = Database::on_disk(scratch, &read_only)?;
    let mut reader = SalvageReader::new(source.table_layer());

    let mut losses = Vec::from_iter(remains.control_damage.clone().map(|damage| Loss::Control {
        damage,
        has_lost_outcomes: !remains.outcomes.has_saved_status(),
    }));
    losses.extend(remains.gaps.iter().map(|gap| Loss::Log {
        positions: gap.positions.start.0..gap.positions.end.0,
        may_hide_changes: gap.may_hide_changes,
        may_hide_outcomes: gap.may_hide_outcomes,
    }));
    let FoundCatalog { tables: defined, damage, unknown_transactions } =
        reader.catalog(&mut remains)?;
    losses.extend(damage.into_iter().map(|damage| Loss::Catalog { damage }));
    if !unknown_transactions.is_empty() {
        let transactions = unknown_transactions.into_iter().collect();
        losses.push(Loss::CatalogOutcomes { transactions });
    }
    // If nothing has been lost, a file with no definition is that of a dropped table.
    let undefined = if losses.is_empty() {
        Vec::new()
    } else {
        reader.undefined_tables(&mut remains, &defined)?
    };

    create_unfinished(&target, &options.storage, |disk| {
        let database = Database::on_disk(disk, &options)?;
        let report = Copier::new(&remains, reader, &database, losses).copy(&defined, &undefined)?;
        database.close().map(|()| report)
    })
}
