//! EC2's `Filter.N`: an item must fit every filter, and any one of a filter's values.

use crate::{
    clouds::aws::{
        front::{Outcome, Params, Service},
        requirements::matches,
        tags::Tags,
    },
    world::Refusal,
};

const MOST_VALUES: usize = 200;

/// The name of a filter, and how to get what it looks at.
pub(super) type Field<T> = (&'static str, fn(&T) -> String);

enum Subject<'a, T> {
    Field(fn(&T) -> String),
    Tag(&'a str),
    TagKey,
}

pub(super) struct Filters<'a, T>(Vec<(Subject<'a, T>, Vec<&'a str>)>);

impl<'a, T> Filters<'a, T> {
    /// Besides `fields`, every listing takes `tag:KEY` and `tag-key`.
    pub(super) fn read(params: Params<'a>, fields: &[Field<T>]) -> Outcome<Self> {
        let mut filters = Vec::new();
        for filter in params.list("Filter") {
            let name = filter.required("Name")?;
            let subject = match (
                fields.iter().find(|field| field.0 == name),
                name.strip_prefix("tag:"),
            ) {
                (Some(field), _) => Subject::Field(field.1),
                (_, Some(key)) => Subject::Tag(key),
                _ if name == "tag-key" => Subject::TagKey,
                _ => {
                    return Err(Service::Ec2.invalid(format!(
                        "The filter '{name}' is not served by the nodelab mock"
                    )));
                }
            };
            filters.push((subject, filter.texts("Value")));
        }
        if filters
            .iter()
            .map(|(_, values)| values.len())
            .sum::<usize>()
            > MOST_VALUES
        {
            let message = format!(
                "The maximum number of filter values specified on a single call is {MOST_VALUES}"
            );
            return Err(Refusal::native(400, "FilterLimitExceeded", message));
        }
        Ok(Self(filters))
    }

    /// Whether an item that has no tags passes the filters.
    pub(super) fn admit(&self, item: &T) -> bool {
        self.admit_tagged(item, Tags::new)
    }

    pub(super) fn admit_tagged(&self, item: &T, tags: impl Fn() -> Tags) -> bool {
        self.0.iter().all(|(subject, patterns)| {
            let fits = |text: &String| patterns.iter().any(|pattern| matches(pattern, text));
            match subject {
                Subject::Field(field) => fits(&field(item)),
                Subject::Tag(key) => tags().get(*key).is_some_and(fits),
                Subject::TagKey => tags().keys().any(fits),
            }
        })
    }
}
