//! The first lines of a file, from which its format and layout are found.

use std::io::Read;

use anyhow::{Error, Result, bail};
use indicatif::ProgressBar;

use super::input::Input;
use super::lines::{LineError, Lines};
use super::{Format, ImportArgs};

const SAMPLE_LINES: u64 = 200;
const SAMPLE_BYTES: usize = 1 << 20;

const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a workbook or a zip archive: save it as CSV"),
    (b"\xd0\xcf\x11\xe0\xa1", "an Excel workbook: save it as CSV"),
    (b"\x1f\x8b", "compressed: pipe it through `gunzip` and import `-`"),
    (b"\x28\xb5\x2f\xfd", "compressed: pipe it through `unzstd` and import `-`"),
    (b"SQLite format 3\0", "an SQLite database: export a table with `sqlite3 -csv -header`"),
];

pub(super) struct Sample {
    pub text: String,
    /// The [`LineError`] that ended the sample early.
    fault: Option<Error>,
}

impl Sample {
    pub(super) fn read(input: &mut Input, args: &ImportArgs) -> Result<Self> {
        let mut start = Vec::new();
        input.rewound(&ProgressBar::hidden())?.take(16).read_to_end(&mut start)?;
        if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
            bail!("this is not text, but {what}");
        }
        let mut lines = Lines::new(input.rewound(&ProgressBar::hidden())?, args.encoding);
        let mut text = String::new();
        let max_lines = SAMPLE_LINES.saturating_add(args.header_line.map_or(0, u64::from));
        while lines.number < max_lines && (text.len() < SAMPLE_BYTES || lines.number < 2) {
            let mut line = String::new();
            match lines.append_to(&mut line) {
                Ok(true) if line.contains('\0') && text.trim_ascii().is_empty() => bail!(
                    "line {}: this has a zero byte, so it is binary data, \
                     or text that needs --encoding, such as utf-16le",
                    lines.number
                ),
                Ok(true) => text.push_str(&line),
                Ok(false) => break,
                Err(error) if error.is::<LineError>() => {
                    let fault = Some(error.context(format!("line {}", lines.number)));
                    return Ok(Self { text, fault });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Self { text, fault: None })
    }

    /// `None` for delimited text whose separator is not yet known.
    pub(super) fn format(&self, args: &ImportArgs) -> Option<Format> {
        let extension = args.file.extension().unwrap_or_default().to_ascii_lowercase();
        args.format.or(match extension.to_str() {
            Some("tsv" | "tab") => Some(Format::Tsv),
            Some("jsonl" | "ndjson" | "json") => Some(Format::Jsonl),
            _ => self.starts_like_json().then_some(Format::Jsonl),
        })
    }

    fn starts_like_json(&self) -> bool {
        let mut marks = self.text.chars().filter(|character| !character.is_whitespace());
        matches!(
            (marks.next(), marks.next()),
            (Some('{'), Some('"' | '}') | None) | (Some('['), Some('{'))
        )
    }

    /// The error to report when the first pass has failed with `error`.
    ///
    /// A sample that was cut short can give the wrong layout, and so errors that are not the
    /// file's. If the pass reached the unreadable line, its own error is better: it has the column.
    pub(super) fn root_cause(self, error: Error) -> Error {
        self.fault.filter(|_| !error.is::<LineError>()).unwrap_or(error)
    }
}
