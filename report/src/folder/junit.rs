//! `junit.xml`: one suite for each cloud, one case for each result.

use std::{collections::BTreeMap, io};

use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};

use crate::{Outcome, Report, Verdict};

/// Tells this file from another tool's of the same name.
pub(super) const MARK: &str = "<!-- Written by nodelab -->";

pub(super) fn render(report: &Report) -> io::Result<Vec<u8>> {
    let mut by_cloud = BTreeMap::<_, Vec<_>>::new();
    for result in report.results.iter() {
        by_cloud.entry(&result.cloud).or_default().push(result);
    }
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.get_mut().extend(format!("\n{MARK}").bytes());
    let all = totals(&report.subject, &report.results.iter().collect::<Vec<_>>());
    xml.create_element("testsuites")
        .with_attributes(borrowed(&all))
        .write_inner_content(|xml| {
            for (cloud, results) in &by_cloud {
                let suite = xml
                    .create_element("testsuite")
                    .with_attributes(borrowed(&totals(cloud, results)));
                suite.write_inner_content(|xml| {
                    results.iter().try_for_each(|result| case(xml, result))
                })?;
            }
            Ok(())
        })?;
    Ok(xml.into_inner())
}

fn case(xml: &mut Writer<Vec<u8>>, result: &Outcome) -> io::Result<()> {
    let attributes = [
        ("name", legal(&result.id)),
        ("classname", legal(&result.cloud)),
        ("time", seconds(result.wall_ms)),
    ];
    let element = xml
        .create_element("testcase")
        .with_attributes(borrowed(&attributes));
    let mut remarks = result.remarks();
    remarks.extend((result.terms.iter()).map(|terms| format!("judged with {terms}")));
    let tag = match result.verdict {
        Verdict::Pass if remarks.is_empty() => return element.write_empty().map(drop),
        Verdict::Pass => None,
        Verdict::Skip => Some("skipped"),
        Verdict::Error => Some("error"),
        Verdict::Fail => Some("failure"),
    };
    let worst = result
        .findings
        .iter()
        .find(|finding| finding.verdict == result.verdict);
    let message = worst
        .map(|finding| legal(&format!("{}: {}", finding.rule, finding.message)))
        .unwrap_or_default();
    let details = legal(&result.to_string());
    let inner = |xml: &mut Writer<Vec<u8>>| {
        if let Some(tag) = tag {
            xml.create_element(tag)
                .with_attribute(("message", &*message))
                .write_text_content(BytesText::new(&details))?;
        }
        if !remarks.is_empty() {
            xml.create_element("system-out")
                .write_text_content(BytesText::new(&legal(&remarks.join("\n"))))?;
        }
        Ok(())
    };
    element.write_inner_content(inner).map(drop)
}

fn totals(name: &str, results: &[&Outcome]) -> [(&'static str, String); 6] {
    let count = |verdict| {
        results
            .iter()
            .filter(|result| result.verdict == verdict)
            .count()
            .to_string()
    };
    [
        ("name", legal(name)),
        ("tests", results.len().to_string()),
        ("failures", count(Verdict::Fail)),
        ("errors", count(Verdict::Error)),
        ("skipped", count(Verdict::Skip)),
        (
            "time",
            seconds(results.iter().map(|result| result.wall_ms).sum()),
        ),
    ]
}

fn borrowed<'a>(attributes: &'a [(&'a str, String)]) -> impl Iterator<Item = (&'a str, &'a str)> {
    attributes.iter().map(|(key, value)| (*key, value.as_str()))
}

fn seconds(millis: u64) -> String {
    format!("{:.3}", millis as f64 / 1000.0)
}

/// XML cannot hold most control characters even escaped, and a core's log may have them.
fn legal(text: &str) -> String {
    text.replace(
        |c: char| (c < ' ' && !"\n\t".contains(c)) || ['\u{FFFE}', '\u{FFFF}'].contains(&c),
        "\u{FFFD}",
    )
}
