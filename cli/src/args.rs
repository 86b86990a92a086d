//! The command line.

use std::path::PathBuf;

use clap::builder::RangedI64ValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};

use crate::commands::column::ColumnArgs;
use crate::import::ImportArgs;

const TUNING: &str = "Tuning";

/// Load, query, inspect and ship a Latchwork database
#[derive(Parser)]
#[command(
    name = "latchwork",
    version,
    after_help = "\
Examples:
  latchwork import shop orders orders.csv
  latchwork index shop orders by_email --on 'lower(email)'
  latchwork query shop orders --where \"lower(email) = 'ada@example.com'\"
  latchwork backup shop copy && latchwork wal send shop | latchwork standby copy

Exit status: 0 done; 1 failed, or `check` found damage; 2 wrong usage."
)]
pub(crate) enum Command {
    /// Load CSV, TSV or JSON Lines as one transaction, creating what is missing
    #[command(after_help = "\
Examples:
  latchwork import shop orders orders.csv
  latchwork import shop orders export.txt --separator ';' --decimal , --type zip=text
  gunzip < events.jsonl.gz | latchwork import shop events -

Limits: 128 MiB in a field or a row, 4096 columns, and 127 levels of nesting in JSON.")]
    Import(Box<ImportArgs>),

    /// Build an index on columns or expressions
    #[command(after_help = "\
Examples:
  latchwork index shop orders by_id --on id --using hash --unique
  latchwork index shop orders open_orders --on customer placed --where \"status = 'open'\"
  latchwork index shop events by_tag --on tags --using inverted")]
    Index(IndexArgs),

    /// Add, rename or drop a column, or set its default
    #[command(after_help = "\
Examples:
  latchwork column shop orders add priority integer --default 0
  latchwork column shop orders rename total amount
  latchwork column shop orders default status new
  latchwork column shop orders drop fax")]
    Column(ColumnArgs),

    /// Print a table's rows
    #[command(after_help = "\
Examples:
  latchwork query shop orders --where \"total > 100 AND status IN ('new', 'open')\"
  latchwork query shop orders --select id,total --order-by 'total DESC' --limit 10
  latchwork query shop orders --where 'id = 7' --explain
  latchwork query shop orders --format csv > orders.csv

Limits: an expression has at most 2 MiB, 500 levels of nesting and 20,000 operators in a row.")]
    Query(QueryArgs),

    /// Change rows
    #[command(after_help = "\
Example:
  latchwork update shop orders --set 'total = total * 0.9' \"status = 'sale'\" --where 'id = 7'")]
    Update {
        #[command(flatten)]
        database: DatabaseArgs,
        table: String,
        /// The assignments, which all read the row as it was
        #[arg(long, value_name = "COLUMN = EXPR", required = true, num_args = 1..)]
        set: Vec<String>,
        /// Only the rows for which this SQL expression is true
        #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
        filter: Option<String>,
        #[command(flatten)]
        order: OrderArgs,
        /// Print {"updated": N, "hot": N}
        #[arg(long)]
        json: bool,
    },

    /// Delete rows
    #[command(after_help = "Example:\n  latchwork delete shop orders --where \"status = 'void'\"")]
    Delete {
        #[command(flatten)]
        database: DatabaseArgs,
        table: String,
        /// The rows for which this SQL expression is true; `true` deletes them all
        #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
        filter: String,
        #[command(flatten)]
        order: OrderArgs,
    },

    /// Free the space of dead rows for reuse
    #[command(after_help = "Example:\n  latchwork vacuum shop")]
    Vacuum(DatabaseArgs),

    /// Give free space back to the file system, by copying each table
    #[command(after_help = "Example:\n  latchwork compact shop --retain-log 0")]
    Compact(DatabaseArgs),

    /// Verify every page, row, index and log record
    #[command(after_help = "Example:\n  latchwork check shop")]
    Check(DatabaseArgs),

    /// Show sizes, fill, overflow chains, the share of heap-only updates and the oldest snapshot
    #[command(after_help = "\
Examples:
  latchwork stats shop --json
  latchwork stats shop --snapshot")]
    Stats {
        #[command(flatten)]
        database: DatabaseArgs,
        /// Print {"oldest_snapshot": ..., "tables": [...]}
        #[arg(long)]
        json: bool,
        /// Show only the oldest snapshot, which works while another process has the database open
        #[arg(long)]
        snapshot: bool,
    },

    /// Decode one page
    #[command(
        after_help = "Examples:\n  latchwork page shop orders 1\n  latchwork page shop data-4 0"
    )]
    Page {
        #[command(flatten)]
        database: DatabaseArgs,
        /// A table, an index, or a file such as data-2
        name: String,
        /// From 0, which is the metapage
        number: u32,
    },

    /// Drop an index, or a table with its indexes
    #[command(after_help = "Example:\n  latchwork drop shop by_id")]
    Drop {
        #[command(flatten)]
        database: DatabaseArgs,
        /// A table or an index
        name: String,
    },

    /// Copy a database, even while it is open; the copy is a standby until it is promoted
    #[command(after_help = "Example:\n  latchwork backup shop copy")]
    Backup {
        /// The database's directory
        #[arg(value_hint = ValueHint::DirPath)]
        db: PathBuf,
        /// A new or empty directory
        #[arg(value_hint = ValueHint::DirPath)]
        dest: PathBuf,
    },

    /// Copy every row that can be read from a damaged database, and say what may be missing
    #[command(after_help = "Example:\n  latchwork salvage shop rescued")]
    Salvage {
        /// The damaged database's directory, which is left as it is
        #[arg(value_hint = ValueHint::DirPath)]
        db: PathBuf,
        /// A new or empty directory
        #[arg(value_hint = ValueHint::DirPath)]
        dest: PathBuf,
    },

    /// Describe or send the write-ahead log
    #[command(
        subcommand,
        after_help = "\
Examples:
  latchwork wal dump shop
  latchwork wal send shop | latchwork standby copy"
    )]
    Wal(Wal),

    /// Replay the log on standard input into a backup
    #[command(after_help = "\
Example:
  ssh primary latchwork wal send shop --follow | latchwork standby copy")]
    Standby(DatabaseArgs),

    /// Make a backup or a standby a primary, which takes writes
    #[command(after_help = "Example:\n  latchwork promote copy")]
    Promote(DatabaseArgs),

    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(latchwork completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(crate) enum Wal {
    /// Describe each record that is kept: its position, its length and what it does
    #[command(after_help = "Example:\n  latchwork wal dump shop | grep 'count delta'")]
    Dump {
        /// The database's directory
        #[arg(value_hint = ValueHint::DirPath)]
        db: PathBuf,
    },
    /// Write the log to standard output, for `latchwork standby`
    #[command(after_help = "\
Example:
  latchwork wal send shop --follow | ssh replica latchwork standby copy")]
    Send {
        /// The database's directory
        #[arg(value_hint = ValueHint::DirPath)]
        db: PathBuf,
        /// The position that `standby` last printed [default: the oldest that is kept]
        #[arg(long, value_name = "LSN")]
        from: Option<u64>,
        /// Go on sending as the log grows, until the reader goes away
        #[arg(long)]
        follow: bool,
    },
}

#[derive(Args)]
pub(crate) struct DatabaseArgs {
    /// The database's directory
    #[arg(value_name = "DB", value_hint = ValueHint::DirPath)]
    pub path: PathBuf,
    /// How much log a command that writes keeps for standbys
    #[arg(long, value_name = "SIZE", env = "LATCHWORK_RETAIN_LOG", default_value = "256MiB")]
    #[arg(value_parser = parse_size, help_heading = TUNING)]
    pub retain_log: u64,
    /// Memory for pages [default: 8MiB, or 256MiB for work that jumps between them]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = TUNING)]
    pub cache: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Method {
    Btree,
    Hash,
    Inverted,
}

#[derive(Args)]
pub(crate) struct IndexArgs {
    #[command(flatten)]
    pub database: DatabaseArgs,
    pub table: String,
    /// The new index's name
    pub name: String,
    /// The key: columns, or SQL expressions
    #[arg(long, value_name = "EXPR", required = true, num_args = 1..)]
    pub on: Vec<String>,
    /// btree for order and ranges, hash for equality, inverted for arrays and JSON
    #[arg(long, default_value = "btree")]
    pub using: Method,
    /// Index only the rows for which this SQL expression is true
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// Refuse two rows with one key
    #[arg(long)]
    pub unique: bool,
    /// Columns to store in a B-tree, outside its key
    #[arg(long, value_name = "COLUMN", num_args = 1..)]
    pub include: Vec<String>,
    /// How full its pages get, in percent [default: 85, or 75 for hash]
    #[arg(long, value_name = "N", value_parser = fillfactor())]
    pub fillfactor: Option<u8>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum RowFormat {
    Table,
    Csv,
    Jsonl,
}

#[derive(Args)]
pub(crate) struct OrderArgs {
    /// The rows' order: SQL expressions with commas between them, each perhaps with DESC
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub order_by: Vec<String>,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
}

#[derive(Args)]
pub(crate) struct QueryArgs {
    #[command(flatten)]
    pub database: DatabaseArgs,
    pub table: String,
    /// Only the rows for which this SQL expression is true
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub filter: Option<String>,
    #[command(flatten)]
    pub order: OrderArgs,
    /// Only these columns, in this order
    #[arg(long, value_name = "COLUMN,...", conflicts_with = "count")]
    pub select: Vec<String>,
    /// Print only the number of rows
    #[arg(long)]
    pub count: bool,
    /// How to print the rows
    #[arg(long, default_value = "table")]
    pub format: RowFormat,
    /// Read the whole table, even if an index applies
    #[arg(long)]
    pub no_index: bool,
    /// Print the index that would be used, and no rows
    #[arg(long)]
    pub explain: bool,
    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub raw: bool,
}

pub(crate) fn fillfactor() -> RangedI64ValueParser<u8> {
    clap::value_parser!(u8).range(10..=100)
}

pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    let bytes = digits.parse::<u64>().ok().zip(shift).and_then(|(n, by)| n.checked_mul(1 << by));
    bytes.ok_or_else(|| "write a whole number of bytes, KiB, MiB or GiB, such as 64MiB".into())
}
