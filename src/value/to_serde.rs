//! Reads a row's values into a struct.

use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::from_serde::Refusal;
use super::{FromValue, Value};
use latchwork_storage::error::Result;

/// Returns a struct or a map that has the `values` in the fields with these `names`.
pub(crate) fn struct_of_fields<'r, T: Deserialize<'r>>(
    names: &'r [String],
    values: &'r [Value],
) -> Result<T> {
    let columns = de::value::MapAccessDeserializer::new(Columns { names, values });
    T::deserialize(columns).map_err(|Refusal(error)| error)
}

impl de::Error for Refusal {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        serde::ser::Error::custom(super::excerpt(&message.to_string()))
    }
}

/// The columns that have yet to be read.
struct Columns<'r> {
    names: &'r [String],
    values: &'r [Value],
}

impl<'r> MapAccess<'r> for Columns<'r> {
    type Error = Refusal;

    fn next_key_seed<K: DeserializeSeed<'r>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Refusal> {
        let name = self.names.first().map(|name| BorrowedStrDeserializer::new(name));
        name.map(|name| seed.deserialize(name)).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'r>>(&mut self, seed: V) -> Result<V::Value, Refusal> {
        let column = self.names.split_off_first().zip(self.values.split_off_first());
        let (name, value) = column.expect("serde asks for a value only after its key");
        seed.deserialize(Reader(value)).map_err(|error| error.in_column(name))
    }
}

struct Reader<'r>(&'r Value);

impl<'r> IntoDeserializer<'r, Refusal> for Reader<'r> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Defines a method that leaves a JSON value to `serde_json`, and otherwise evaluates `$body`.
macro_rules! unless_json {
    ($method:ident($value:ident, $($argument:ident: $rust:ty,)* ; $visitor:ident) => $body:expr) => {
        fn $method<V: Visitor<'r>>(self, $($argument: $rust,)* $visitor: V) -> Result<V::Value, Refusal> {
            match self.0 {
                Value::Json(json) => json.$method($($argument,)* $visitor).map_err(de::Error::custom),
                $value => $body,
            }
        }
    };
}

impl<'r> Deserializer<'r> for Reader<'r> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'r>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Integer(value) => visitor.visit_i64(*value),
            Value::OutOfRange(value) => visitor.visit_u64(*value),
            Value::Float(value) => visitor.visit_f64(*value),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::Json(json) => json.deserialize_any(visitor).map_err(de::Error::custom),
            Value::Array(all) => {
                SeqDeserializer::new(all.iter().map(Reader)).deserialize_any(visitor)
            }
        }
    }

    // As with `Row::get`, a number must fit exactly.
    unless_json!(deserialize_f32(value, ; visitor) =>
        visitor.visit_f32(f32::from_value(value).map_err(Refusal)?));
    unless_json!(deserialize_f64(value, ; visitor) =>
        visitor.visit_f64(f64::from_value(value).map_err(Refusal)?));
    unless_json!(deserialize_option(value, ; visitor) =>
        if value.is_null() { visitor.visit_none() } else { visitor.visit_some(Self(value)) });
    unless_json!(deserialize_newtype_struct(value, name: &'static str, ; visitor) =>
        visitor.visit_newtype_struct(Self(value)));
    unless_json!(deserialize_seq(value, ; visitor) => match value {
        Value::Bytes(bytes) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
        _ => Self(value).deserialize_any(visitor),
    });
    unless_json!(deserialize_tuple(value, length: usize, ; visitor) =>
        Self(value).deserialize_seq(visitor));
    unless_json!(deserialize_enum(value, name: &'static str, variants: &'static [&'static str], ; visitor) =>
    match value {
        Value::Text(variant) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
        _ => Self(value).deserialize_any(visitor),
    });

    forward_to_deserialize_any! {
        <V: Visitor<'r>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string bytes byte_buf unit unit_struct
        tuple_struct map struct identifier ignored_any
    }
}
