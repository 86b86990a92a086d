//! Turns the fields of a struct into values, by the types of their columns.

use serde::Serialize;
use serde::ser::{self, Impossible, Serializer};

use super::{Json, Type, Value, integer_out_of_range};
use latchwork_storage::error::{Details, Error, Result};

/// Returns the position and the type of the column that has this name.
type FindColumn<'a> = &'a dyn Fn(&str) -> Result<(usize, &'a Type)>;

/// Returns the value of each field of a struct or a map, with the position of its column.
pub(crate) fn fields_of_struct(
    row: &impl Serialize,
    find: FindColumn<'_>,
) -> Result<Vec<(usize, Value)>> {
    let mut fields = Fields { find, name: String::new(), values: Vec::new() };
    row.serialize(Writer::Row(&mut fields)).map_err(|Refusal(error)| error)?;
    Ok(fields.values)
}

/// An error, in a type that can implement serde's trait.
#[derive(Debug)]
pub(super) struct Refusal(pub Error);

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(Error::TypeMismatch(Details::new(message.to_string())))
    }
}

impl Refusal {
    pub(super) fn in_column(self, name: &str) -> Self {
        let place = |it: Box<Details>| it.prefixed(format_args!("column {name:?}")).in_column(name);
        Self(self.0.with_value_details(place))
    }
}

type Written<T = Value> = Result<T, Refusal>;

fn value_of(field: &(impl Serialize + ?Sized), of: &Type) -> Written {
    if *of != Type::Json {
        return field.serialize(Writer::Column(of));
    }
    Ok(match serde_json::to_value(field).map_err(<Refusal as ser::Error>::custom)? {
        // `None` is SQL's null, and any other null is JSON's.
        Json::Null if matches!(field.serialize(Writer::Column(of)), Ok(Value::Null)) => Value::Null,
        json => Value::Json(json),
    })
}

/// Collects a row's fields.
struct Fields<'a> {
    find: FindColumn<'a>,
    /// The key of a map's entry, until its value comes.
    name: String,
    values: Vec<(usize, Value)>,
}

impl Fields<'_> {
    fn add(&mut self, name: &str, field: &(impl Serialize + ?Sized)) -> Written<()> {
        let (place, of) = (self.find)(name).map_err(Refusal)?;
        self.values.push((place, value_of(field, of).map_err(|error| error.in_column(name))?));
        Ok(())
    }
}

impl ser::SerializeStruct for &mut Fields<'_> {
    type Ok = Value;
    type Error = Refusal;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        field: &T,
    ) -> Written<()> {
        self.add(name, field)
    }

    fn end(self) -> Written {
        Ok(Value::Null)
    }
}

impl ser::SerializeMap for &mut Fields<'_> {
    type Ok = Value;
    type Error = Refusal;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written<()> {
        let Value::Text(name) = value_of(key, &Type::Text)? else {
            return Err(ser::Error::custom("the keys of a row must be the names of columns"));
        };
        self.name = name;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, field: &T) -> Written<()> {
        let name = std::mem::take(&mut self.name);
        self.add(&name, field)
    }

    fn end(self) -> Written {
        Ok(Value::Null)
    }
}

/// Collects a sequence as an array, or as bytes.
struct Elements<'t> {
    /// The type of an array's elements, or `None` for bytes.
    of: Option<&'t Type>,
    values: Vec<Value>,
    bytes: Vec<u8>,
}

impl ser::SerializeSeq for Elements<'_> {
    type Ok = Value;
    type Error = Refusal;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, element: &T) -> Written<()> {
        let value = value_of(element, self.of.unwrap_or(&Type::Integer))?;
        match self.of {
            Some(_) => self.values.push(value),
            None => self.bytes.push(super::FromValue::from_value(&value).map_err(Refusal)?),
        }
        Ok(())
    }

    fn end(self) -> Written {
        Ok(if self.of.is_some() { Value::Array(self.values) } else { Value::Bytes(self.bytes) })
    }
}

impl ser::SerializeTuple for Elements<'_> {
    type Ok = Value;
    type Error = Refusal;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, element: &T) -> Written<()> {
        ser::SerializeSeq::serialize_element(self, element)
    }

    fn end(self) -> Written {
        ser::SerializeSeq::end(self)
    }
}

/// Serializes a whole row, or one value. A scalar of the wrong type is left for its column to
/// refuse.
enum Writer<'w, 'a> {
    Row(&'w mut Fields<'a>),
    Column(&'w Type),
}

impl Writer<'_, '_> {
    fn scalar(self, value: impl Into<Value>) -> Written {
        let value = value.into();
        if let Self::Column(_) = self { Ok(value) } else { self.refuse(value.kind()) }
    }

    fn refuse<T>(self, found: &str) -> Written<T> {
        Err(ser::Error::custom(match self {
            Self::Row(_) => format!("a row is a struct with named fields or a map, not {found}"),
            Self::Column(of) => format!("expected {of}, found {found}, which needs a JSON column"),
        }))
    }
}

macro_rules! scalars {
    ($($method:ident: $rust:ty),+) => {$(
        fn $method(self, value: $rust) -> Written {
            self.scalar(value)
        }
    )+};
}

macro_rules! wide_integers {
    ($($method:ident: $rust:ty),+) => {$(
        fn $method(self, value: $rust) -> Written {
            self.scalar(i64::try_from(value).map_err(|_| Refusal(integer_out_of_range(value)))?)
        }
    )+};
}

impl<'w, 'a> Serializer for Writer<'w, 'a> {
    type Ok = Value;
    type Error = Refusal;
    type SerializeSeq = Elements<'w>;
    type SerializeTuple = Elements<'w>;
    type SerializeTupleStruct = Impossible<Value, Refusal>;
    type SerializeTupleVariant = Impossible<Value, Refusal>;
    type SerializeMap = &'w mut Fields<'a>;
    type SerializeStruct = &'w mut Fields<'a>;
    type SerializeStructVariant = Impossible<Value, Refusal>;

    scalars!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    scalars!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_bool: bool);
    scalars!(serialize_f32: f32, serialize_f64: f64, serialize_str: &str, serialize_bytes: &[u8]);
    wide_integers!(serialize_u64: u64, serialize_i128: i128, serialize_u128: u128);

    fn serialize_char(self, value: char) -> Written {
        self.scalar(value.to_string())
    }

    fn serialize_none(self) -> Written {
        self.scalar(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Written {
        match self {
            Self::Column(Type::Json) => Ok(Value::Json(Json::Null)),
            _ => self.scalar(Value::Null),
        }
    }

    fn serialize_unit_struct(self, _: &'static str) -> Written {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Written {
        self.scalar(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Written {
        self.refuse("a variant with data")
    }

    fn serialize_seq(self, _: Option<usize>) -> Written<Elements<'w>> {
        match self {
            Self::Column(of @ (Type::Array(_) | Type::Bytes)) => {
                Ok(Elements { of: of.element(), values: Vec::new(), bytes: Vec::new() })
            }
            _ => self.refuse("a sequence"),
        }
    }

    fn serialize_tuple(self, _: usize) -> Written<Elements<'w>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(
        self,
        _: &'static str,
        _: usize,
    ) -> Written<Self::SerializeTupleStruct> {
        self.refuse("a tuple struct")
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: usize,
    ) -> Written<Self::SerializeTupleVariant> {
        self.refuse("a variant with data")
    }

    fn serialize_map(self, _: Option<usize>) -> Written<Self::SerializeMap> {
        if let Self::Row(fields) = self { Ok(fields) } else { self.refuse("a struct or a map") }
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Written<Self::SerializeStruct> {
        self.serialize_map(None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: usize,
    ) -> Written<Self::SerializeStructVariant> {
        self.refuse("a variant with data")
    }
}
