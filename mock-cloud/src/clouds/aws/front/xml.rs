//! Writes replies. Whatever goes in as a value stays text.

use std::fmt::{Display, Write};

use serde_json::Value;

use super::Service;

pub(super) struct Xml {
    service: Service,
    written: String,
}

impl Xml {
    pub(super) fn new(service: Service) -> Self {
        Self {
            service,
            written: String::new(),
        }
    }

    pub(super) fn finish(self) -> String {
        self.written
    }

    /// Adds what another writer has finished.
    pub(super) fn append(&mut self, finished: &str) {
        self.written.push_str(finished);
    }

    /// The spelling of a name that Auto Scaling and EC2 write differently.
    pub(super) fn pick(&self, [autoscaling, ec2]: [&'static str; 2]) -> &'static str {
        if self.service == Service::Ec2 {
            ec2
        } else {
            autoscaling
        }
    }

    pub(super) fn element(&mut self, name: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.written.push('<');
        self.written.push_str(name);
        self.written.push('>');
        fill(self);
        self.written.push_str("</");
        self.written.push_str(name);
        self.written.push('>');
        self
    }

    pub(super) fn text(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.element(name, |xml| xml.value(value))
    }

    pub(super) fn optional(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.text(name, value),
            None => self,
        }
    }

    pub(super) fn list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        let entry = self.pick(["member", "item"]);
        self.element(name, |xml| {
            for item in items {
                xml.element(entry, |xml| fill(xml, item));
            }
        })
    }

    pub(super) fn texts(
        &mut self,
        name: &str,
        values: impl IntoIterator<Item: Display>,
    ) -> &mut Self {
        self.list(name, values, |xml, value| xml.value(value))
    }

    /// Writes a setting that was kept from a request. EC2 replies with `blockDeviceMappingSet` where the
    /// request has `BlockDeviceMapping.N`.
    pub(super) fn setting(&mut self, name: &str, value: &Value) -> &mut Self {
        // A name comes from the request, and must stay one element.
        if value.is_null()
            || !name.starts_with(char::is_alphabetic)
            || !name.bytes().all(|c| c.is_ascii_alphanumeric())
        {
            return self;
        }
        let name = match self.service {
            Service::Ec2 => format!(
                "{}{}{}",
                name[..1].to_lowercase(),
                &name[1..],
                if value.is_array() { "Set" } else { "" }
            ),
            _ => name.into(),
        };
        self.element(&name, |xml| xml.content(value))
    }

    fn content(&mut self, value: &Value) {
        match value {
            Value::Array(entries) => {
                for entry in entries {
                    self.element(self.pick(["member", "item"]), |xml| xml.content(entry));
                }
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    match value {
                        // The one list that EC2 names otherwise: an interface's groups.
                        Value::Array(ids) if name == "SecurityGroupId" => {
                            self.element("groupSet", |xml| {
                                for id in ids {
                                    xml.element("groupId", |xml| xml.content(id));
                                }
                            })
                        }
                        _ => self.setting(name, value),
                    };
                }
            }
            Value::String(text) => self.value(text),
            other => self.value(other),
        }
    }

    fn value(&mut self, value: impl Display) {
        // Writing to a string cannot fail.
        let _ = write!(Escaped(&mut self.written), "{value}");
    }
}

struct Escaped<'a>(&'a mut String);

impl Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        // XML has no way at all to write these.
        let is_forbidden = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
        if text
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'%' | b'\''..=b';' | b'?'..=b'~'))
        {
            self.0.push_str(text);
        } else {
            self.0.push_str(&quick_xml::escape::escape(
                text.replace(is_forbidden, "\u{fffd}"),
            ));
        }
        Ok(())
    }
}
