//! Finds the line of a value from its path.

use std::{fmt, ops::Range};

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

/// The outline of a value: where it begins, and the keys and indexes under it. It is kept small,
/// as a file can have millions.
pub(crate) struct Outline {
    place: (u32, u32),
    shape: Shape,
}

enum Shape {
    Null,
    Text,
    /// A number or a boolean, with the bytes of the file that spell it.
    Bare(Range<u32>),
    List(Box<[Outline]>),
    Map(Box<[(Box<str>, Outline)]>),
}

impl Outline {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Null)
    }

    /// Returns the line and column of the deepest part of `path` that exists in this outline.
    pub(crate) fn place(&self, path: &[String]) -> (u64, u64) {
        let child = path.split_first().and_then(|(first, rest)| {
            let child = match &self.shape {
                Shape::List(items) => items.get(first.parse::<usize>().ok()?)?,
                Shape::Map(entries) => &entries.iter().find(|(key, _)| **key == **first)?.1,
                _ => return None,
            };
            Some(child.place(rest))
        });
        child.unwrap_or((self.place.0.into(), self.place.1.into()))
    }

    /// Visits every number and boolean with the last two keys above it. `keys` are the last two
    /// keys above this outline.
    pub(crate) fn each_bare<'a>(
        &'a self,
        keys: [&'a str; 2],
        visit: &mut impl FnMut([&str; 2], Range<usize>),
    ) {
        match &self.shape {
            Shape::Null | Shape::Text => {}
            Shape::Bare(bytes) => visit(keys, bytes.start as usize..bytes.end as usize),
            Shape::List(items) => {
                for item in items {
                    item.each_bare(keys, visit);
                }
            }
            Shape::Map(entries) => {
                for (key, value) in entries {
                    value.each_bare([keys[1], key], visit);
                }
            }
        }
    }
}

struct Visitor;

macro_rules! scalars {
    ($shape:expr => $($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, _: $scalar) -> Result<Shape, E> {
            Ok($shape)
        }
    )*};
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(Shape::Bare(0..0) => visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    scalars!(Shape::Text => visit_str: &str, visit_bytes: &[u8]);

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Shape::Map)
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Shape>::deserialize(deserializer)?;
        let used = spanned.referenced;
        let span = spanned.defined.span();
        let mut shape = spanned.value;
        if let (Shape::Bare(bytes), Some((start, length))) =
            (&mut shape, span.byte_offset().zip(span.byte_len()))
        {
            *bytes = start as u32..(start + length) as u32;
        }
        let place = (used.line() as u32, used.column() as u32);
        Ok(Self { place, shape })
    }
}
