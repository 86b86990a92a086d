//! Both passes of `latchwork import` over any bytes. Every row must fit the table that they plan.

use std::io::Write;

use arbitrary::Arbitrary;
use latchwork::{Table, Type};

use crate::Seen;
use crate::patch::pick;
use crate::rows::is_of_type;

/// Each is chosen by one byte, and half of the bytes choose none.
const FLAGS: [&str; 36] = [
    "--format csv",
    "--format tsv",
    "--format jsonl",
    "--separator ;",
    "--separator tab",
    "--separator .",
    "--encoding utf-16le",
    "--encoding utf-16be",
    "--encoding windows-1252",
    "--encoding shift_jis",
    "--encoding gb18030",
    "--encoding iso-2022-jp",
    "--decimal ,",
    "--decimal .",
    "--null NA",
    "--header-line 2",
    "--header-line 18446744073709551615",
    "--no-header",
    "--columns a,b",
    "--columns a,b,c",
    "--ignore b",
    "--skip-line 1",
    "--skip-line 2",
    "--no-quotes",
    "--pad-rows",
    "--keep-blank-rows",
    "--raw",
    "--type a=bool",
    "--type a=integer",
    "--type a=float",
    "--type a=text",
    "--type a=bytes",
    "--type a=json",
    "--type a=integer[]",
    "--type a=text[][]",
    "--type a=json[]",
];

#[derive(Arbitrary, Debug)]
pub(crate) struct Input<'a> {
    flags: [u8; 3],
    /// With the top bit, it appends to a table.
    table: u8,
    file: &'a [u8],
}

pub(crate) fn run(input: Input<'_>, seen: &mut Seen) {
    let chosen =
        input.flags.into_iter().filter(|&byte| byte >= 0x80).map(|byte| pick(&FLAGS, byte));
    let flags = Vec::from_iter(chosen.flat_map(|flag| flag.split(' ')).map(String::from));
    let existing = (input.table >= 0x80).then(|| {
        let of = ["bool", "integer", "float", "text", "bytes", "json", "float[]", "text[]"];
        let of = pick(&of, input.table).parse().expect("it is a type");
        Table::new("t").column("a", of).column("b", Type::Text).column("c", Type::Float)
    });
    let mut file = tempfile::tempfile().expect("there is a directory for temporary files");
    file.write_all(input.file).expect("it has room");
    let outcome = latchwork_cli::read_rows(&flags, file, existing);
    let Some((table, rows)) = seen.ok(outcome.map_err(|error| format!("{error:#}"))) else {
        return;
    };
    for row in rows {
        assert_eq!(row.len(), table.columns.len());
        for (value, column) in row.iter().zip(&table.columns).filter(|it| !it.0.is_null()) {
            assert!(is_of_type(value, &column.of), "{value} is not {}", column.of);
            seen.note(format_args!("imported {}", column.of));
        }
    }
}
