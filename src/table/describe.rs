//! Describes row images and data files for the `Inspector`.

use super::catalog::Catalog;
use super::field::Field;
use crate::value::{Value, excerpt};
use latchwork_storage::codec::Fields;
use latchwork_storage::error::Result;
use latchwork_storage::heap::describe_row;
use latchwork_storage::page::{FileId, describe_bytes};

/// Formats a row's image as a tuple of values. Each field starts with a tag, so this needs no table
/// definition.
pub fn describe_image(image: &[u8]) -> String {
    let mut fields = Fields(image);
    let mut shown = Vec::new();
    while !fields.0.is_empty() {
        shown.push(match Field::take(&mut fields) {
            None => return format!("not a row: {}", describe_bytes(image)),
            Some(Field::Null) => "NULL".into(),
            Some(Field::Bool(value)) => value.to_string(),
            Some(Field::Integer(value)) => value.to_string(),
            Some(Field::Float(value)) => Value::Float(value).to_string(),
            Some(Field::Plain(body)) => match str::from_utf8(&body) {
                // JSON and arrays start with a tag that reads as a control character.
                Ok(text) if !text.starts_with(char::is_control) => format!("'{}'", excerpt(text)),
                _ => describe_bytes(&body),
            },
            Some(Field::Compressed { length, bytes }) => {
                format!("<{length} bytes compressed to {}>", bytes.len())
            }
            Some(Field::OutOfLine(to) | Field::WholeRow(to)) => {
                format!("<{} bytes out of line at {}>", to.length, describe_row(to.first.0))
            }
        });
    }
    format!("({})", shown.join(", "))
}

impl Catalog {
    /// Returns the file of the index with this name, or the row heap of the table with this name.
    pub(crate) fn file_named(&self, name: &str) -> Result<FileId> {
        let (table, index) = self.owner(name)?;
        Ok(index.map_or(table.stored.heaps.rows(), |index| index.file))
    }

    /// Every file that the catalog names, with its owner's name and whether it holds rows.
    pub(crate) fn named_files(&self) -> Vec<(FileId, String, bool)> {
        let mut files = Vec::new();
        for table in self.tables() {
            files.push((table.stored.heaps.rows(), table.name().into(), true));
            files.push((table.stored.heaps.large_values(), table.name().into(), false));
            files.extend(table.all_indexes().map(|it| (it.file, it.index.name.clone(), false)));
        }
        files
    }
}
