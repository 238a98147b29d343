//! Reads values out of what a cloud's tool has printed.

use nodelab_input::Error;
use serde_json::Value;

/// One object from a saved listing, and where it came from.
pub(super) struct Saved<'a> {
    pub(super) value: &'a Value,
    pub(super) file: &'a str,
}

impl Saved<'_> {
    pub(super) fn required<T>(
        &self,
        path: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T, Error> {
        self.value.pointer(path).and_then(read).ok_or_else(|| {
            let field = path.trim_start_matches('/').replace('/', ".");
            let names = ["/AutoScalingGroupName", "/name", "/metadata/name"].into_iter();
            let name = names.filter_map(|path| self.value.pointer(path)).find(|name| name.is_string());
            let group = name.map_or("a group".into(), |name| format!("the group {name}"));
            let cause = match self.value.pointer(path).filter(|value| !value.is_null()) {
                Some(_) => format!("the {field} of {group} is not of the type that the cloud gives it"),
                None => format!("{group} has no {field}; save the whole output, without a query or filter on fields"),
            };
            Error::in_file(self.file, cause)
        })
    }
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// Tools write counts as `3`, `3.0` or `"3"`.
pub(super) fn count(value: &Value) -> Option<u32> {
    let number = value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())?;
    (f64::from(number as u32) == number).then_some(number as u32)
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The entries of a map whose values are text.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&str, &str)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}

pub(super) fn last_segment(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}
