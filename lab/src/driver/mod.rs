//! Drivers, which work on one structure of an open engine with no table or transaction on top.
//!
//! Scenarios, property tests and benchmarks use them to exercise one protocol in a few operations.
//! Each write to an index calls the code that a table would call, and then waits for the log as a
//! commit does.
//!
//! Drivers keep no catalog, and do not guard against misuse. The caller must pick the file ids,
//! keep the database open, and open a writable index only once. It must not put tables in the same
//! database, because their vacuum removes every file that the catalog does not name.

mod hash;
mod key;
mod pages;
mod records;
mod tree;

use latchwork_facade::disk::Disk;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::page::{FileId, PageId, PageNumber};

pub use hash::{HashClient, HashDriver};
pub use key::Key;
pub use pages::{PageClient, seal_page};
pub use records::{EditSummary, RecordSummary, records};
pub use tree::{TreeClient, TreeDriver};

/// The page with this file id and number.
pub fn page_id((file, number): (u32, u32)) -> PageId {
    FileId(file).page(PageNumber(number))
}

/// The ids of the files that hold pages, in ascending order.
pub fn data_files(disk: &dyn Disk) -> Result<Vec<u32>> {
    let mut files = Vec::from_iter(FileId::all_on(disk)?.into_iter().map(|file| file.0));
    files.sort_unstable();
    Ok(files)
}

fn not_found(kind: &str, file: u32) -> Error {
    Error::NotFound(Details::new(format!("{kind} {file}")))
}
