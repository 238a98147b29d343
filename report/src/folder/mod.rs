//! A report as the three files of a folder.

mod causes;
mod html;
mod junit;
mod plots;

use std::{io, path::Path};

use crate::{
    Report,
    files::{self, Staged},
};

const JSON: &str = "report.json";
const JUNIT: &str = "junit.xml";
const PAGE: &str = "index.html";

impl Report {
    /// Makes the folder if need be, and fails on anything that [`write`](Self::write) would refuse there.
    /// Call it before a run, so that a bad folder wastes no time.
    pub fn prepare_folder(folder: &Path) -> io::Result<()> {
        files::prepare_folder(folder)?;
        files::check_place(&folder.join(JSON), |head| {
            let head: String = head.split_whitespace().collect();
            head.starts_with(r#"{"version":"#) && head.contains(r#","nodelab":""#)
        })?;
        files::check_place(&folder.join(PAGE), |head| {
            head.contains("'unsafe-inline'\">\n<title>nodelab: ")
        })?;
        files::check_place(&folder.join(JUNIT), |head| {
            // Version 0.1.0 left no mark, but gave it the subject of the report beside it.
            let has_subject = |earlier: Self| {
                let subject = quick_xml::escape::escape(&earlier.subject);
                head.contains(&format!("<testsuites name=\"{subject}\" tests="))
            };
            head.contains(junit::MARK) || Self::read(folder).is_ok_and(has_subject)
        })
    }

    /// Returns the HTML page of a run that is still going. In a browser it loads itself again every few
    /// seconds.
    pub fn live_page(&self) -> io::Result<String> {
        html::render(self, true).map_err(io::Error::other)
    }

    /// Writes `report.json`, `junit.xml` and `index.html` into a folder. It replaces only an earlier
    /// report's files, and only once all three are written in full.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        Self::prepare_folder(folder)?;
        let page = html::render(self, false).map_err(io::Error::other)?;
        let staged = [
            Staged::new(&folder.join(JUNIT), &junit::render(self)?)?,
            Staged::new(&folder.join(PAGE), page.as_bytes())?,
            Staged::new(&folder.join(JSON), &serde_json::to_vec_pretty(self)?)?,
        ];
        staged.into_iter().try_for_each(Staged::publish)
    }
}
