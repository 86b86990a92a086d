//! Works on one structure of an open engine, with no table or transaction on top.
//!
//! Scenarios, properties and benchmarks use these to reach one protocol in a few operations. Each write
//! calls the code that a table would call, and then waits for the log as a commit does.
//!
//! They keep no catalog and guard against no misuse. The caller picks the file ids, keeps the database
//! open, and opens a writable index once. It must not put tables in the same database, since their
//! vacuum removes every file that the catalog does not name.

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
