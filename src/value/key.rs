//! Encodes values as index keys.
//!
//! A B-tree or hash key is its columns' encodings end to end, and compares bytewise as the values
//! do. An inverted index instead stores several keys for one array or JSON value, called its
//! *elements*. For example, `{"a": true, "b": ["c"]}` has four: the names `a` and `b`, the pair
//! `a: true`, and the string `c`, which is encoded as a name is.

use super::json::members;
use super::order::{json_rank, split_number};
use super::{Json, Type, Value};
use latchwork_storage::codec::Put;
use latchwork_storage::sortable;

// Markers within an array's key: its end, and the start of a non-null or a null element. Their
// order makes an array sort before its extensions, and a null element after any other.
const END: u8 = 1;
const PRESENT: u8 = 2;
const ABSENT: u8 = 3;

// The first byte of an inverted index's element: a name, a name with its scalar value, or the hash
// of a long element. They differ from the first bytes of encoded columns and of JSON scalars.
const MEMBER: u8 = 0x10;
const PAIR: u8 = 0x11;
const HASHED: u8 = 0x12;
const MAX_ELEMENT_BYTES: usize = 64;

/// The one NaN that every NaN is encoded as. `f64::NAN` does not promise any particular bits.
const NAN: f64 = f64::from_bits(0x7ff8 << 48);

impl Type {
    /// Whether values of this type can be read back from their keys. A float cannot, since `0.0`
    /// and `-0.0` share a key, and JSON and arrays may hold floats.
    pub(crate) fn has_exact_keys(&self) -> bool {
        matches!(self, Self::Bool | Self::Integer | Self::Text | Self::Bytes)
    }
}

impl Value {
    /// Appends the value to `key` as one column. Values of one type sort bytewise in SQL's order,
    /// except that nulls come first.
    #[inline]
    pub(crate) fn push_key(&self, key: &mut impl Put) {
        match self {
            Self::Null => sortable::push_null(key),
            Self::Bool(value) => sortable::push_bool(key, *value),
            Self::Integer(value) => sortable::push_integer(key, *value),
            Self::Float(value) => push_float(key, *value),
            Self::Text(text) => sortable::push_bytes(key, text.as_bytes()),
            Self::Bytes(bytes) => sortable::push_bytes(key, bytes),
            // Only a key that is always null has no type to refuse this, and no row has it.
            Self::OutOfRange(value) => push_float(key, *value as f64),
            Self::Json(_) | Self::Array(_) => {
                let mut inner = Vec::new();
                self.push_nested(&mut inner);
                sortable::push_bytes(key, &inner);
            }
        }
    }

    /// Decodes one column of a key, whose type must be [exact](Type::has_exact_keys). Returns
    /// `None` if it is malformed or of another type.
    pub(crate) fn from_key(of: &Type, column: &[u8]) -> Option<Self> {
        match (of, column) {
            (_, [sortable::NULL]) => Some(Self::Null),
            (Type::Bool, [sortable::BOOL, value]) => Some(Self::Bool(*value != 0)),
            (Type::Integer, _) => sortable::integer_in(column).map(Self::Integer),
            (Type::Bytes, _) => sortable::bytes_in(column).map(Self::Bytes),
            (Type::Text, _) => String::from_utf8(sortable::bytes_in(column)?).ok().map(Self::Text),
            _ => None,
        }
    }

    /// Returns the key that has this value as its only column.
    #[doc(hidden)]
    pub fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        self.push_key(&mut key);
        key
    }

    /// Appends the bytes that begin the key of every value that starts with this text or these
    /// bytes. For any other type, it appends nothing and returns false.
    pub(crate) fn push_key_prefix(&self, key: &mut impl Put) -> bool {
        match self {
            Self::Text(text) => sortable::push_unterminated(key, text.as_bytes()),
            Self::Bytes(bytes) => sortable::push_unterminated(key, bytes),
            _ => return false,
        }
        true
    }

    fn push_nested(&self, key: &mut Vec<u8>) {
        match self {
            Self::Json(json) => push_json(key, json),
            Self::Array(elements) => {
                for element in elements {
                    key.push(if element.is_null() { ABSENT } else { PRESENT });
                    element.push_nested(key);
                }
                key.push(END);
            }
            _ => self.push_key(key),
        }
    }

    /// Returns the keys that an inverted index stores for this value, sorted and distinct.
    ///
    /// If one value contains another (`@>`), its elements include all of the other's, which is what
    /// lets the index find it. An array's nulls give no element, since no search matches them.
    #[doc(hidden)]
    pub fn elements(&self) -> Vec<Vec<u8>> {
        let mut found = Vec::new();
        match self {
            Self::Json(json) => collect_json(&mut found, json),
            Self::Array(elements) => {
                let present = elements.iter().filter(|value| !value.is_null());
                found.extend(present.map(|value| element(|key| value.push_nested(key))));
            }
            _ => {}
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn push_float(key: &mut impl Put, value: f64) {
    // Adding zero turns -0.0 into 0.0, so that the two have the same key.
    sortable::push_float(key, if value.is_nan() { NAN } else { value + 0.0 });
}

/// Appends bytes that sort as `compare_json` orders JSON values.
fn push_json(key: &mut Vec<u8>, json: &Json) {
    key.push(json_rank(json));
    match json {
        Json::Null => {}
        Json::Bool(value) => key.push((*value).into()),
        Json::String(text) => sortable::push_bytes(key, text.as_bytes()),
        Json::Number(number) => {
            let (nearest, miss) = split_number(number);
            push_float(key, nearest);
            // A 64-bit integer is within 1,024 of its nearest float, so with this bias the
            // difference is positive and fits in 16 bits.
            key.extend(((miss + 0x4040) as u16).to_be_bytes());
        }
        Json::Array(elements) => {
            key.extend((elements.len() as u32).to_be_bytes());
            elements.iter().for_each(|element| push_json(key, element));
        }
        Json::Object(object) => {
            key.extend((object.len() as u32).to_be_bytes());
            for (name, value) in members(object) {
                sortable::push_bytes(key, name.as_bytes());
                push_json(key, value);
            }
        }
    }
}

/// Returns the element that `fill` writes, or its hash if it is longer than `MAX_ELEMENT_BYTES`.
fn element(fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut key = Vec::new();
    fill(&mut key);
    if key.len() <= MAX_ELEMENT_BYTES {
        return key;
    }
    [&[HASHED][..], &xxhash_rust::xxh3::xxh3_128(&key).to_le_bytes()].concat()
}

/// Returns the element that a JSON value is sure to have if `json ? name` is true of it.
pub(crate) fn member_element(name: &str) -> Vec<u8> {
    element(|key| {
        key.push(MEMBER);
        key.extend_from_slice(name.as_bytes());
    })
}

/// Adds the elements of `json`, at every depth, to `found`.
fn collect_json(found: &mut Vec<Vec<u8>>, json: &Json) {
    match json {
        Json::String(text) => found.push(member_element(text)),
        Json::Array(elements) => elements.iter().for_each(|element| collect_json(found, element)),
        Json::Object(object) => {
            for (name, value) in object {
                found.push(member_element(name));
                if value.is_array() || value.is_object() {
                    collect_json(found, value);
                } else {
                    // A scalar is indexed together with its name, because a common value such as
                    // `true` would by itself match too many rows.
                    found.push(element(|key| {
                        key.push(PAIR);
                        sortable::push_bytes(key, name.as_bytes());
                        push_json(key, value);
                    }));
                }
            }
        }
        _ => found.push(element(|key| push_json(key, json))),
    }
}
