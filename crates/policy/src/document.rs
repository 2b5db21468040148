//! TOML to serde types, with errors in a policy's terms.
//!
//! The hook reads the policy at every call, and `toml-spanner` does that in a fraction of the time that `toml` takes.

use std::{fmt, ops::Range};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};
use serde_spanned::de::{SpannedDeserializer, is_spanned};
use toml_spanner::{Arena, Item, Key, Value};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    pub message: String,
    pub span: Option<Range<usize>>,
}

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    let arena = Arena::new();
    let document = toml_spanner::parse(text, &arena)
        .map_err(|error| Mistake { message: error.message(text), span: Some(error.span().range()) })?;
    T::deserialize(Node::Item(document.table().as_item()))
}

pub fn nearest<'c>(word: &str, choices: impl Iterator<Item = &'c str>) -> Option<&'c str> {
    let scored = choices.map(|choice| (strsim::jaro_winkler(&word.to_lowercase(), choice), choice));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

impl de::Error for Mistake {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Mistake { message: message.to_string(), span: None }
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let message = format!("found {found}, expected {expected}")
            .replace("found map", "found a table")
            .replace("found sequence", "found a list");
        Self::custom(message.replace("expected a sequence", "expected a list; put it in brackets: [\"…\"]"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let fix = nearest(key, known.iter().copied()).map(|it| format!("did you mean `{it}`?"));
        Self::custom(format!(
            "unknown key `{key}`; {}",
            fix.unwrap_or_else(|| format!("the keys here are {}", known.join(", ")))
        ))
    }
}

#[derive(Clone, Copy)]
enum Node<'n> {
    Key(&'n Key<'n>),
    Item(&'n Item<'n>),
}

impl Node<'_> {
    fn span(self) -> Range<usize> {
        match self {
            Node::Key(key) => key.span.range(),
            Node::Item(item) => item.span().range(),
        }
    }

    /// The innermost node that a mistake passes through is its place.
    fn blame(self, mistake: Mistake) -> Mistake {
        Mistake { span: mistake.span.or(Some(self.span())), ..mistake }
    }
}

impl<'de> IntoDeserializer<'de, Mistake> for Node<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Node<'de> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        let read = match self {
            Node::Key(key) => visitor.visit_borrowed_str(key.name),
            Node::Item(item) => match item.value() {
                Value::String(text) => visitor.visit_borrowed_str(text),
                Value::Boolean(truth) => visitor.visit_bool(*truth),
                Value::Integer(_) if let Some(number) = item.as_i64() => visitor.visit_i64(number),
                Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Node::Item))),
                Value::Table(table) => visitor.visit_map(MapDeserializer::new(
                    table.iter().map(|(key, item)| (Node::Key(key), Node::Item(item))),
                )),
                _ => Err(de::Error::invalid_type(de::Unexpected::Other("a number or a date"), &visitor)),
            },
        };
        read.map_err(|mistake| self.blame(mistake))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_some(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        match self {
            _ if is_spanned(name) => visitor.visit_map(SpannedDeserializer::new(self, self.span())),
            // Serde would take a list for the fields in order.
            Node::Item(item) if matches!(item.value(), Value::Array(_)) => {
                Err(self.blame(de::Error::invalid_type(de::Unexpected::Seq, &visitor)))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Mistake> {
        let name: &str = de::Deserialize::deserialize(self)?;
        visitor.visit_enum(name.into_deserializer()).map_err(|mistake| self.blame(mistake))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}
