//! A reply as a tree.

use std::str::FromStr;

use quick_xml::{Reader, escape::resolve_xml_entity, events::Event};

const DEEPEST: usize = 32;

/// An XML element. It has no `Debug`, since a reply may hold user-data.
#[derive(Default)]
pub(in crate::api) struct Element {
    text: String,
    children: Vec<(String, Element)>,
}

impl Element {
    /// The root of a document. The parser's errors are dropped, as they quote the document.
    pub(super) fn parse(body: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_str(str::from_utf8(body).ok()?);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<(String, Self)> = Vec::new();
        loop {
            let text = match reader.read_event().ok()? {
                Event::Start(_) if open.len() > DEEPEST => return None,
                Event::Start(tag) => {
                    open.push((tag.local_name().into_inner().to_owned(), Self::default()));
                    continue;
                }
                Event::End(_) => {
                    let closed = open.pop()?;
                    match open.last_mut() {
                        Some((_, parent)) => parent.children.push(closed),
                        None => return Some(closed.1),
                    }
                    continue;
                }
                Event::Text(text) => text.xml10_content(),
                Event::CData(text) => text.xml10_content(),
                Event::GeneralRef(reference) => match reference.resolve_char_ref().ok()? {
                    Some(character) => character.to_string().into(),
                    None => resolve_xml_entity(&reference)?.into(),
                },
                Event::Eof => return None,
                _ => continue,
            };
            if let Some((_, element)) = open.last_mut() {
                element.text.push_str(&text);
            }
        }
    }

    pub(in crate::api) fn children(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.children
            .iter()
            .map(|(name, child)| (name.as_str(), child))
    }

    /// The first element at a path such as `placement/availabilityZone`.
    pub(super) fn child(&self, path: &str) -> Option<&Self> {
        path.split_terminator('/').try_fold(self, |parent, step| {
            Some(parent.children().find(|(name, _)| *name == step)?.1)
        })
    }

    /// The text at a path, unless it is empty.
    pub(in crate::api) fn text(&self, path: &str) -> Option<&str> {
        Some(self.child(path)?.text.trim()).filter(|text| !text.is_empty())
    }

    pub(super) fn parsed<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    /// The entries of the list at a path.
    pub(super) fn items(&self, path: &str) -> impl Iterator<Item = &Self> {
        let entries = self.child(path).into_iter().flat_map(Self::children);
        entries
            .filter(|(name, _)| *name == "item")
            .map(|(_, item)| item)
    }

    pub(super) fn into_items(self, list: &str) -> Vec<Self> {
        let lists = self.children.into_iter().filter(|(name, _)| name == list);
        let entries = lists.flat_map(|(_, list)| list.children);
        entries
            .filter(|(name, _)| name == "item")
            .map(|(_, item)| item)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_texts_of_a_list_read_back(texts in prop::collection::vec("[!-~é]([ -~é]*[!-~])?", 0..6)) {
            let item = |text: &String| format!("\n <item><a>{}</a><b/></item>", quick_xml::escape::escape(text));
            let document = format!("<?xml version=\"1.0\"?><R xmlns=\"x\"><set>{}</set></R>", String::from_iter(texts.iter().map(item)));
            let root = Element::parse(document.as_bytes()).unwrap();
            prop_assert_eq!(Vec::from_iter(root.items("set").filter_map(|item| item.text("a"))), texts);
        }

        #[test]
        fn a_reply_that_was_cut_short_is_refused(length in 0..44usize) {
            let document = "<R><set><item><a>some</a></item></set><n/></R>";
            prop_assert!(Element::parse(&document.as_bytes()[..length]).is_none());
        }
    }

    #[test]
    fn references_and_sections_are_text() {
        let root = Element::parse(b"<R><a>x &#38; <![CDATA[<y>]]> &lt;</a></R>").unwrap();
        assert_eq!(root.text("a"), Some("x & <y> <"));
        assert!(Element::parse(b"<R><a>&unknown;</a></R>").is_none());
        assert!(Element::parse(b"<R><a></b></R>").is_none());
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert!(
            Element::parse(("<a>".repeat(50_000) + &"</a>".repeat(50_000)).as_bytes()).is_none()
        );
    }
}
