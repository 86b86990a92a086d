//! What a salvage has copied, and what may be missing from it.

use std::fmt;
use std::ops::Range;

use latchwork_storage::damage::Damage;

/// How many transactions a message names.
const MAX_IDS_SHOWN: usize = 8;

/// The report of a [`salvage`](crate::salvage).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Salvage {
    /// The tables that have been copied.
    pub tables: Vec<SalvagedTable>,
    /// All that may be missing or wrong. If there is none, the copy has every committed row and
    /// definition, and nothing else. Damage that has cost nothing, as in an index, is not listed.
    pub losses: Vec<Loss>,
}

/// One table of a [`Salvage`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SalvagedTable {
    /// Its name in the copy.
    pub name: String,
    /// The number of rows that it has been given.
    pub rows: u64,
    /// The table that has the rows which were *set aside*, if any were. Those could be read, but are
    /// incomplete, or may be wrong or never have been committed. A [`Loss`] says which.
    pub aside: Option<String>,
    /// The number of those rows.
    pub rows_aside: u64,
}

/// Something that may be missing from a salvaged database, or wrong in it. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The control file cannot be read, so nothing tells whether whole files of the log are missing.
    #[non_exhaustive]
    Control {
        /// What is wrong with it.
        damage: Damage,
        /// Whether its list of the transactions that were rolled back is lost too.
        has_lost_outcomes: bool,
    },
    /// A part of the log that was needed cannot be read. The records after it have been redone.
    #[non_exhaustive]
    Log {
        /// In bytes from the start of the log.
        positions: Range<u64>,
        /// Whether it can have held changes to rows, which may be of any table.
        may_hide_changes: bool,
        /// Whether it can have held commits. A [`Loss::Outcomes`] follows for each table concerned.
        may_hide_outcomes: bool,
    },
    /// Some definitions of tables and indexes are missing, or come from a damaged page.
    #[non_exhaustive]
    Catalog {
        /// What is wrong.
        damage: Damage,
    },
    /// Nothing tells whether some changes of definition committed, so a table, a column or an index
    /// may be missing, or be there although it should not.
    #[non_exhaustive]
    CatalogOutcomes {
        /// The ids of their transactions.
        transactions: Vec<u64>,
    },
    /// A file has rows and no definition. It may be of a table that was dropped, or never committed.
    /// Its columns' types are guessed.
    #[non_exhaustive]
    Definition {
        /// The name that it has been given.
        table: String,
        /// The file, within the damaged database.
        file: String,
    },
    /// A table's file is missing, or the page that counts its pages is damaged. Rows may be missing
    /// from its end.
    #[non_exhaustive]
    Length {
        /// The table concerned.
        table: String,
        /// What is wrong.
        damage: Damage,
    },
    /// Some of a table's pages are damaged or missing, or lack a change that the log has lost.
    #[non_exhaustive]
    Pages {
        /// The table concerned.
        table: String,
        /// The pages' numbers.
        pages: Range<u32>,
        /// What is wrong with the first.
        damage: Damage,
    },
    /// Some of a column's values cannot be read. Their rows are set aside, with null in their place.
    #[non_exhaustive]
    Values {
        /// The table concerned.
        table: String,
        /// The column concerned.
        column: String,
        /// How many values are lost.
        rows: u64,
        /// Why the first is.
        damage: Damage,
    },
    /// Nothing tells whether some of the transactions that wrote to a table committed.
    #[non_exhaustive]
    Outcomes {
        /// The table concerned.
        table: String,
        /// Their ids, as `latchwork wal dump` shows them.
        transactions: Vec<u64>,
        /// How many rows are in the table that perhaps should not be.
        rows_kept: u64,
        /// How many rows are set aside that perhaps belong in it.
        rows_set_aside: u64,
    },
    /// Two salvaged rows share a key of a unique index, which has been built without being unique.
    #[non_exhaustive]
    Uniqueness {
        /// The table concerned.
        table: String,
        /// The index concerned.
        index: String,
        /// The first such key, as SQL literals.
        key: String,
    },
    /// An index cannot be built on the salvaged rows, and is left out.
    #[non_exhaustive]
    Index {
        /// The table concerned.
        table: String,
        /// The index concerned.
        index: String,
        /// The error's message.
        cause: String,
    },
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control { damage, has_lost_outcomes } => {
                f.write_str(
                    "control file: if files of the log are missing too, so are their changes",
                )?;
                if *has_lost_outcomes {
                    f.write_str(", and transactions older than the log are taken as committed")?;
                }
                write!(f, ": {damage}")
            }
            Self::Log { positions: Range { start, end }, may_hide_changes, may_hide_outcomes } => {
                write!(f, "log: the {} bytes from position {start} cannot be read", end - start)?;
                f.write_str(match (may_hide_changes, may_hide_outcomes) {
                    (false, _) => ". They changed no row, but may have been a commit",
                    (true, false) => {
                        ". They were one record and no commit, so the rows of one page, in any \
                         table, may be missing, out of date or there twice"
                    }
                    (true, true) => {
                        ". Rows that were written then, in any table, may be missing, out of date \
                         or there twice"
                    }
                })
            }
            Self::Catalog { damage } => {
                write!(
                    f,
                    "catalog: the names, types and indexes of some tables may be lost or wrong: {damage}"
                )
            }
            Self::CatalogOutcomes { transactions } => write!(
                f,
                "catalog: nothing tells whether these transactions, which changed definitions, \
                 committed: {}",
                listed(transactions)
            ),
            Self::Definition { table, file } => write!(
                f,
                "table {table:?}: these are the rows of {file}, which has no definition and may \
                 have been dropped. The columns' types are guessed"
            ),
            Self::Length { table, damage } => {
                write!(f, "table {table:?}: any rows beyond those copied are missing: {damage}")
            }
            Self::Pages { table, pages, damage } => {
                match pages.len() {
                    1 => write!(f, "table {table:?}: rows of page {}", pages.start)?,
                    _ => write!(
                        f,
                        "table {table:?}: rows of pages {} to {}",
                        pages.start,
                        pages.end - 1
                    )?,
                }
                write!(f, " may be missing, out of date or set aside: {damage}")
            }
            Self::Values { table, column, rows, damage } => write!(
                f,
                "table {table:?}: column {column:?} cannot be read in {rows} of its rows, which are \
                 set aside if any other column can: {damage}"
            ),
            Self::Outcomes { table, transactions, rows_kept, rows_set_aside } => {
                let ids = listed(transactions);
                write!(
                    f,
                    "table {table:?}: nothing tells whether these transactions committed: {ids}. \
                     Of the rows that they wrote or deleted, the table has {rows_kept}, and \
                     {rows_set_aside} are set aside"
                )
            }
            Self::Uniqueness { table, index, key } => write!(
                f,
                "table {table:?}: index {index:?} is no longer unique, since several rows have the \
                 key ({key}), and perhaps others"
            ),
            Self::Index { table, index, cause } => {
                write!(f, "table {table:?}: index {index:?} is left out: {cause}")
            }
        }
    }
}

fn listed(ids: &[u64]) -> String {
    let shown = Vec::from_iter(ids.iter().take(MAX_IDS_SHOWN).map(u64::to_string)).join(", ");
    match ids.len().saturating_sub(MAX_IDS_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
