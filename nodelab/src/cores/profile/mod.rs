//! Profiles: files that say how to run a core.

mod file;
mod objects;
mod template;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use file::Attach;
pub(super) use file::{File, KeepsEmpty, Wiring};
use nodelab_conformance::Cloud;
pub(super) use nodelab_conformance::Timer;
use nodelab_input::{Error, Problem, Source};
use schemars::JsonSchema;
use serde::Deserialize;
pub(super) use template::{Template, Values};

/// The flags that Cluster Autoscaler and the reference core share.
pub(super) const SHARED_FLAGS: &str = "autoscaler-flags";

const BUILT_IN: [(&str, &str); 4] = [
    (
        "cluster-autoscaler",
        include_str!("../../../profiles/cluster-autoscaler.yaml"),
    ),
    (
        "karpenter",
        include_str!("../../../profiles/karpenter.yaml"),
    ),
    ("nodelab", include_str!("../../../profiles/nodelab.yaml")),
    (
        SHARED_FLAGS,
        include_str!("../../../profiles/autoscaler-flags.yaml"),
    ),
];

/// How a core in another process reaches the mock cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Via {
    /// Through nodelab's provider of that cloud, served over gRPC
    ExternalGrpc,
    /// Through its own provider, which talks the cloud's wire protocol
    Native,
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ExternalGrpc => "externalgrpc",
            Self::Native => "native",
        })
    }
}

/// A description of how to run one autoscaler: its command, timers, features, flags and known deviations.
#[derive(Clone)]
pub struct Profile {
    source: Source,
    /// What relative paths start from.
    pub(super) folder: PathBuf,
    /// The profiles that this one extends, followed by its own file.
    files: Vec<File>,
}

impl Profile {
    /// Returns the built-in profile `cluster-autoscaler`, `karpenter` or `nodelab`. Any other name is read as the path
    /// of a profile's file.
    pub fn find(name: &str) -> Result<Self, Error> {
        match built_in(name) {
            Some(source) => Self::parse(source, PathBuf::from(".")),
            None if Path::new(name).exists() || name.contains(['.', '/']) => {
                Self::read(Path::new(name))
            }
            None => Err(Error::in_file(
                name,
                "is not reference, cluster-autoscaler, karpenter, nodelab or a profile's file",
            )),
        }
    }

    /// Reads a profile's file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let source = Source::read(path)?.with_text_quoted()?;
        let path = std::path::absolute(path).map_err(|e| Error::in_file(source.name(), e))?;
        Self::parse(source, path.parent().unwrap_or(&path).to_owned())
    }

    fn parse(source: Source, folder: PathBuf) -> Result<Self, Error> {
        /// Read first, as another version may have other fields.
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = source.parse()?;
        if version != 1 {
            let cause = format!("this nodelab reads profiles of version 1, not {version}");
            return Err(source.error(&Problem::at("version", cause)));
        }
        let mut file: File = source.parse()?;
        file.check().map_err(|problem| source.error(&problem))?;
        file.read_objects(&source, &folder)?;
        let mut files = match file.extends.as_deref().map(built_in) {
            None => Vec::new(),
            Some(Some(base)) => Self::parse(base, folder.clone())?.files,
            Some(None) => {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                let cause = format!("only a built-in profile can be extended: {names}");
                return Err(source.error(&Problem::at("extends", cause)));
            }
        };
        files.push(file);
        Ok(Self {
            source,
            folder,
            files,
        })
    }

    /// The JSON Schema of a profile's file.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(File).to_value()
    }

    /// Returns the name that reports give the core.
    pub fn name(&self) -> &str {
        self.last(|file| Some(&*file.name)).unwrap_or_default()
    }

    /// The value of the last file that gives one.
    pub(super) fn last<'a, T>(&'a self, field: impl Fn(&'a File) -> Option<T>) -> Option<T> {
        self.files.iter().rev().find_map(field)
    }

    /// Whether its core takes the flags of Cluster Autoscaler.
    pub(super) fn takes_upstream_flags(&self) -> bool {
        self.files().iter().any(|file| file.name == SHARED_FLAGS)
    }

    /// Whether its core is the reference, in this process or as one of its own.
    pub(super) fn is_reference(&self) -> bool {
        self.name() == SHARED_FLAGS || self.files().iter().any(|file| file.name == "nodelab")
    }

    pub(super) fn reserved_flags(&self) -> impl Iterator<Item = &str> {
        self.files()
            .iter()
            .flat_map(|file| &file.reserved_flags)
            .map(String::as_str)
    }

    pub(super) fn files(&self) -> &[File] {
        &self.files
    }

    /// The program and the words that come before its arguments.
    pub(super) fn command(&self) -> &[Template] {
        let words = self.last(|file| Some(&*file.command).filter(|words| !words.is_empty()));
        words.unwrap_or_default()
    }

    pub(super) fn definitions(&self) -> Vec<serde_json::Value> {
        objects::latest(self.files.iter().flat_map(|file| &file.definitions))
    }

    pub(super) fn objects(&self) -> Vec<serde_json::Value> {
        objects::latest(self.files.iter().flat_map(|file| &file.objects))
    }

    /// Returns whether the profile's core listens on every interface, and so belongs in a network of its own.
    pub fn listens_everywhere(&self) -> bool {
        self.last(|file| file.listens_everywhere) == Some(true)
    }

    pub(super) fn attach(&self) -> Option<&Attach> {
        self.last(|file| file.attach.as_ref())
    }

    /// Whether there is wiring for this way to reach this cloud.
    pub(super) fn reaches(&self, via: Via, cloud: Cloud) -> bool {
        let mut wiring = self.files.iter().flat_map(|file| &file.wiring);
        wiring.any(|entry| entry.serves(via, cloud))
    }

    pub(super) fn error(&self, problem: &Problem) -> Error {
        self.source.error(problem)
    }
}

impl Wiring {
    pub(super) fn serves(&self, via: Via, cloud: Cloud) -> bool {
        self.via == via && self.cloud.is_none_or(|only| only == cloud)
    }
}

/// Shows only the name, because a profile's environment and files may hold credentials.
impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Profile").field(&self.name()).finish()
    }
}

fn built_in(name: &str) -> Option<Source> {
    let (name, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
    Some(Source::new(*name, *text))
}

#[cfg(test)]
mod tests {
    use nodelab_conformance::Scenario;

    use super::*;

    #[test]
    fn built_in_profiles_name_built_in_scenarios() {
        let scenarios = Scenario::built_in();
        for (name, _) in BUILT_IN {
            let profile = Profile::find(name).unwrap();
            let known = profile.files.iter().flat_map(|file| &file.known_deviations);
            let slowed = profile
                .files
                .iter()
                .flat_map(|file| file.scenario_timers.keys());
            for name in known.map(|known| &known.scenario).chain(slowed) {
                assert!(scenarios.iter().any(|s| s.name() == name), "{name}");
            }
        }
    }

    #[test]
    fn a_mistake_is_placed_and_explained() {
        for (rest, expected) in [
            ("arg: []", "p:3:1: unknown field `arg`"),
            ("extends: escalator", "p:3:10: only a built-in profile"),
            ("features: [teleport]", "p:3:12: unknown variant `teleport`"),
            (
                "args:\n- a\n- ${kubecfg}",
                "p:5:3: ${kubecfg} is not a time",
            ),
            (
                "args:\n- ${core.nodes}",
                "p:4:3: ${core.nodes} is not a setting",
            ),
            (
                "args:\n- ${grpc}",
                "p:4:3: ${grpc} has a value only in wiring",
            ),
            ("args:\n- ${scan", "p:4:3: a ${ is not closed"),
            ("files: {../a: b}", "p:3:15: this is not a plain name"),
            ("timers: {scan: 0s}", "p:3:16: scan must be longer than 0"),
            ("objects: [3]", "p:3:11: an object needs"),
            (
                "attach: {listen: '127.0.0.1:1', start: [a]}",
                "p:3:9: give both",
            ),
        ] {
            let source = Source::new("p", format!("version: 1\nname: x\n{rest}\n"));
            let error = Profile::parse(source, PathBuf::new()).unwrap_err();
            assert!(error.to_string().starts_with(expected), "{error}");
        }
        let newer = Profile::parse(Source::new("p", "version: 2\nnovel: 1"), PathBuf::new());
        assert!(newer.unwrap_err().to_string().contains("version 1, not 2"));
    }

    #[test]
    fn the_schema_describes_the_file() {
        let schema = Profile::schema();
        assert_eq!(schema["required"], serde_json::json!(["version", "name"]));
        assert_eq!(schema["additionalProperties"], false);
    }
}
