//! Serde over [`Node`], with errors that name the line, the key and the fix.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::{Integer, Node, Value};
use crate::{Problem, text::suggestion};

pub fn decode<T: DeserializeOwned>(node: &Node, key: &str, taken: &[&str]) -> Result<T, Problem> {
    let field = Field { node, key, taken };
    T::deserialize(field).map_err(|fault| field.locate(fault))
}

pub fn unknown_key(key: &str, known: &[&str]) -> String {
    format!("unknown key `{key}`: {}", suggestion(key, known))
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Located(Problem),
    /// To be prefixed with the key.
    #[error("{0}")]
    Value(String),
    /// A number or a flag, as it is written, where a string belongs.
    #[error("{0} must be a string")]
    Unquoted(String),
    #[error("unknown key {0}")]
    UnknownKey(String, &'static [&'static str]),
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Value(message.to_string())
    }

    fn invalid_value(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let lowest = u8::from(expected.to_string().contains("nonzero"));
        Self::Value(format!("cannot be {found}: use a number from {lowest} up that fits"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownKey(key.into(), known)
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        Self::Value(format!("cannot be \"{found}\": {}", suggestion(found, known)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Value(format!("needs the key `{key}`: add a line `{key} = …`"))
    }
}

#[derive(Clone, Copy)]
struct Field<'a> {
    node: &'a Node,
    key: &'a str,
    taken: &'a [&'a str],
}

impl<'a> Field<'a> {
    fn locate(self, fault: Fault) -> Problem {
        match fault {
            Fault::Located(problem) => problem,
            Fault::Value(message) => self.node.at.problem(format!("{} {message}", self.key)),
            Fault::Unquoted(written) => {
                self.node.at.problem(format!("{0} must be a string: write {0} = \"{written}\"", self.key))
            }
            Fault::UnknownKey(key, known) => {
                self.node.place_of(&key).problem(unknown_key(&key, &[known, self.taken].concat()))
            }
        }
    }

    fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self).map_err(|fault| Fault::Located(self.locate(fault)))
    }

    fn mismatch(self, wanted: &str, example: &str) -> Fault {
        Fault::Value(format!(
            "must be {wanted}, not {}: write {} = {example}",
            self.node.value.kind(),
            self.key
        ))
    }

    fn text(self) -> Result<&'a str, Fault> {
        let written = match &self.node.value {
            Value::String(text) | Value::Loose(text) | Value::Printed(text, _) => return Ok(text),
            Value::Integer(Integer { value, octal: true }) => format!("{value:04o}"),
            Value::Integer(Integer { value, .. }) if self.key == "mode" => format!("{value:04}"),
            Value::Integer(Integer { value, .. }) => value.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Bool(flag) => flag.to_string(),
            Value::List(_) | Value::Table(_) => return Err(self.mismatch("a string", "\"…\"")),
        };
        Err(Fault::Unquoted(written))
    }
}

macro_rules! forward {
    ($to:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$to(visitor)
        }
    )*};
}

impl<'a> de::Deserializer<'a> for Field<'a> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value.structure() {
            Value::String(text) | Value::Loose(text) | Value::Printed(text, _) => {
                visitor.visit_borrowed_str(text)
            }
            Value::Integer(number) => visitor.visit_i64(number.value),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Table(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_borrowed_str(self.text()?)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let flag = match &self.node.value {
            Value::Bool(flag) => Some(*flag),
            Value::Loose(text) => text.parse().ok(),
            _ => None,
        };
        visitor.visit_bool(flag.ok_or_else(|| self.mismatch("true or false", "true, without quotes"))?)
    }

    fn deserialize_i64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let number = match &self.node.value {
            Value::Integer(number) => Some(number.value),
            Value::Loose(text) => text.parse().ok(),
            _ => None,
        };
        visitor.visit_i64(number.ok_or_else(|| self.mismatch("a whole number", "1, without quotes"))?)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Value::List(items) = self.node.value.structure() else {
            return Err(self.mismatch("a list", "[\"…\", \"…\"]"));
        };
        visitor.visit_seq(Items { key: self.key, items: items.iter() })
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Value::Table(table) = self.node.value.structure() else {
            return Err(self.mismatch("a table", "{ name = \"…\" }"));
        };
        visitor.visit_map(Entries { entries: table.iter(), current: None })
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    forward!(deserialize_str: deserialize_string);
    forward!(deserialize_i64: deserialize_i32 deserialize_u16 deserialize_u32 deserialize_u64);

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 u8 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a> {
    key: &'a str,
    items: std::slice::Iter<'a, Node>,
}

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        let Some(node) = self.items.next() else { return Ok(None) };
        seed.deserialize(Field { node, key: self.key, taken: &[] }).map(Some).map_err(|fault| {
            // "write command = "8080"" would be wrong advice for one item of a list.
            let fault = match fault {
                Fault::Unquoted(_) => Fault::Value("must hold only strings: put each item in quotes".into()),
                fault => fault,
            };
            Fault::Located(Field { node, key: self.key, taken: &[] }.locate(fault))
        })
    }
}

struct Entries<'a> {
    entries: std::collections::btree_map::Iter<'a, String, Node>,
    current: Option<Field<'a>>,
}

impl<'a> de::MapAccess<'a> for Entries<'a> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.current = self.entries.next().map(|(key, node)| Field { node, key, taken: &[] });
        self.current.map(|field| seed.deserialize(field.key.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        self.current.ok_or_else(|| Fault::Value("has a value without a key".into()))?.read(seed)
    }
}
