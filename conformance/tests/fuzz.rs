//! Scenario files with values that nobody would write.

#![cfg(test)]

use std::path::Path;

use nodelab_conformance::{Cloud, Scenario};
use nodelab_input::{Source, Timers};
use nodelab_testing::EXTREMES;
use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};

/// It has every key of the format.
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/v1/scenario.yaml");

fn scalars(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(scalars).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(scalars).collect(),
        scalar => vec![scalar],
    }
}

proptest! {
    #[test]
    fn quoting_changes_no_text_and_breaks_no_document(
        lines in vec("( {0,2}|- )(labels|name|é|env|value): ?(&a |!!int |!!str )?(1[.]10|007|true|[*]a|'1'|\\[1, é\\]|[{]value: 0x1F[}]|)( # c)?", 1..5),
    ) {
        let source = Source::new("f", lines.join("\n"));
        if let Ok(mut before) = source.parse::<Value>() {
            let mut after: Value = source.with_text_quoted().unwrap().parse().unwrap();
            let (before, after) = (scalars(&mut before), scalars(&mut after));
            prop_assert_eq!(before.len(), after.len());
            for (before, after) in before.into_iter().zip(after) {
                prop_assert!(before == after || (!before.is_string() && after.is_string()));
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases / 4))]

    #[test]
    fn a_scenario_with_any_value_opens_or_names_its_file(which: Index, value in EXTREMES) {
        let mut file: Value = Source::read(Path::new(SAMPLE)).unwrap().parse().unwrap();
        **which.get_mut(&mut scalars(&mut file)) = serde_json::from_str(&value).unwrap_or(json!(value));
        let scenario = Scenario::parse("s.yaml", &file.to_string());
        if let Err(error) = scenario.and_then(|s| s.world(Cloud::Aws, Timers::default())) {
            prop_assert!(error.to_string().starts_with("s.yaml:1:"), "{}", error);
        }
    }
}
