//! Finds the line of a value from its path.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

/// The outline of a document: the keys and indexes under a value, and where each begins.
#[derive(Default)]
pub(crate) struct Outline {
    children: Vec<(String, Spanned<Outline>)>,
    is_null: bool,
}

impl Outline {
    pub(crate) fn is_null(&self) -> bool {
        self.is_null
    }
}

/// The place of the deepest part of `path` that the document has.
pub(crate) fn place(document: &Spanned<Outline>, path: &[String]) -> (u64, u64) {
    let child = path.split_first().and_then(|(first, rest)| {
        let (_, child) = document
            .value
            .children
            .iter()
            .find(|(key, _)| key == first)?;
        Some(place(child, rest))
    });
    child.unwrap_or((document.referenced.line(), document.referenced.column()))
}

struct Visitor;

macro_rules! scalars {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, _: $scalar) -> Result<Outline, E> {
            Ok(Outline::default())
        }
    )*};
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Outline;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_bytes: &[u8]);

    fn visit_unit<E>(self) -> Result<Outline, E> {
        Ok(Outline {
            is_null: true,
            ..Outline::default()
        })
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Outline, A::Error> {
        let mut outline = Outline::default();
        while let Some(item) = items.next_element()? {
            outline
                .children
                .push((outline.children.len().to_string(), item));
        }
        Ok(outline)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Outline, A::Error> {
        let mut outline = Outline::default();
        while let Some(entry) = entries.next_entry()? {
            outline.children.push(entry);
        }
        Ok(outline)
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}
