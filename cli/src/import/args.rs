//! The flags of `latchwork import`.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use latchwork::Type;

use super::number::Mark;
use crate::args::{DatabaseArgs, fillfactor, parse_size};

const READING: &str = "Reading the file";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Csv,
    Tsv,
    #[value(alias = "ndjson")]
    Jsonl,
}

#[derive(Args)]
pub(crate) struct ImportArgs {
    #[command(flatten)]
    pub database: DatabaseArgs,
    /// The table to create, or to append to
    pub table: String,
    /// A CSV, TSV or JSON Lines file, or - for standard input
    pub file: PathBuf,
    /// How full a new table's pages get, in percent; the rest is for heap-only updates [default: 100]
    #[arg(long, value_name = "N", value_parser = fillfactor())]
    pub fillfactor: Option<u8>,
    /// Give a new table this column of ids, which are generated for the rows that have none
    #[arg(long, value_name = "COLUMN")]
    pub generate_id: Option<String>,
    /// A new database's page size in bytes, a power of two from 1024 to 32768 [default: 8192]
    #[arg(long, value_name = "N", value_parser = page_size)]
    pub page_size: Option<usize>,

    /// The file's format [default: detected]
    #[arg(long, help_heading = READING)]
    pub format: Option<Format>,
    /// The character between fields, or `tab` [default: detected among , ; | and tab]
    #[arg(long, alias = "delimiter", value_name = "CHAR", value_parser = separator, help_heading = READING)]
    pub separator: Option<u8>,
    /// Of a file with no byte-order mark, such as windows-1252, shift_jis or utf-16le
    #[arg(long, value_name = "NAME", default_value = "utf-8", value_parser = encoding, help_heading = READING)]
    pub encoding: &'static Encoding,
    /// A column's type: bool, integer, float, text, bytes or json, with [] for an array
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type, help_heading = READING)]
    pub types: Vec<(String, Type)>,
    /// The decimal mark; naming it also allows thousands separators [default: detected]
    #[arg(long, value_name = "MARK", help_heading = READING)]
    pub decimal: Option<Mark>,
    /// A cell that means null, such as NA, besides the empty one
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = READING)]
    pub null: Vec<String>,
    /// The line that the header is on, from 1 [default: detected]
    #[arg(long, value_name = "N", help_heading = READING)]
    pub header_line: Option<NonZeroU64>,
    /// The first line is a row
    #[arg(long, conflicts_with = "header_line", help_heading = READING)]
    pub no_header: bool,
    /// Names for all of the file's columns, in place of its own
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = READING)]
    pub columns: Vec<String>,
    /// A column of the file to leave out
    #[arg(long, value_name = "COLUMN", help_heading = READING)]
    pub ignore: Vec<String>,
    /// A line to leave out, such as one of units or totals
    #[arg(long, value_name = "N", help_heading = READING)]
    pub skip_line: Vec<u64>,
    /// A line that is a row, though it looks like units, a total, a note or the header
    #[arg(long, value_name = "N", help_heading = READING)]
    pub keep_line: Vec<u64>,
    /// Read quotes as ordinary characters
    #[arg(long, help_heading = READING)]
    pub no_quotes: bool,
    /// Trust quotes, even around lines that could each be a row
    #[arg(long, conflicts_with = "no_quotes", help_heading = READING)]
    pub quotes: bool,
    /// Fill short rows with nulls
    #[arg(long, help_heading = READING)]
    pub pad_rows: bool,
    /// Import blank rows as rows of nulls
    #[arg(long, help_heading = READING)]
    pub keep_blank_rows: bool,
    /// Keep the apostrophe in "'=...", which `query` writes to guard spreadsheets
    #[arg(long, help_heading = READING)]
    pub raw: bool,
}

fn page_size(text: &str) -> Result<usize, String> {
    let bytes = parse_size(text)?;
    let is_allowed = bytes.is_power_of_two() && (1024..=32768).contains(&bytes);
    is_allowed.then_some(bytes as usize).ok_or("use 1024, 2048, 4096, 8192, 16384 or 32768".into())
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("use `tab`, or one ASCII character that is not a quote or a line break"),
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    let known = |name: &str| Encoding::for_label_no_replacement(name.as_bytes());
    (known(name).or_else(|| known(&name.replace('-', ""))))
        .ok_or("use a name such as utf-8, utf-16le, utf-16be, windows-1252 or shift_jis")
}

fn column_type(text: &str) -> Result<(String, Type), String> {
    let (name, of) = text.rsplit_once(['=', ':']).ok_or("write COLUMN=TYPE, such as zip=text")?;
    Ok((name.into(), of.parse().map_err(|error: latchwork::Error| error.to_string())?))
}
