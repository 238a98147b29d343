//! Keeps `1.10`, `007` and `true` as they are spelled where Kubernetes and the clouds want text.

use std::collections::BTreeMap;

use crate::locate::Outline;

const MAPS_OF_TEXT: [&str; 6] = [
    "labels",
    "annotations",
    "nodeSelector",
    "matchLabels",
    "data",
    "tags",
];
/// The keys of lists whose items have a `value` that is text.
const LISTS_OF_PAIRS: [&str; 4] = ["env", "tolerations", "taints", "Tags"];
const TEXTS: [&str; 8] = [
    "name",
    "namespace",
    "values",
    "args",
    "command",
    "image",
    "AutoScalingGroupName",
    "nodegroupName",
];

fn wants_text([above, key]: [&str; 2]) -> bool {
    MAPS_OF_TEXT.contains(&above)
        || TEXTS.contains(&key)
        || (LISTS_OF_PAIRS.contains(&above) && key.eq_ignore_ascii_case("value"))
}

pub(crate) fn quote_bare_text(text: &str, documents: &[Outline]) -> String {
    let mut bare = BTreeMap::new();
    let mut elsewhere = Vec::new();
    for document in documents {
        document.each_bare(["", ""], &mut |keys, bytes| {
            if wants_text(keys) {
                bare.insert(bytes.start, bytes.end);
            } else {
                elsewhere.push(bytes);
            }
        });
    }
    // Through an alias, one scalar can be a label here and a count there. A count reads back as
    // it is spelled, so it needs no quotes.
    let is_count = |word: &str| word.parse::<i64>().is_ok_and(|n| n.to_string() == word);
    for bytes in elsewhere {
        if bare.contains_key(&bytes.start) && text.get(bytes.clone()).is_some_and(is_count) {
            bare.remove(&bytes.start);
        }
    }
    let mut quoted = String::new();
    let mut done = 0;
    for (start, end) in bare {
        let is_plain = |word: &&str| word.starts_with(|c: char| !"\"'|>".contains(c));
        if let Some((before, word)) = text
            .get(done..start)
            .zip(text.get(start..end).filter(is_plain))
        {
            quoted.extend([before, "\"", word, "\""]);
            done = end;
        }
    }
    quoted + &text[done..]
}
