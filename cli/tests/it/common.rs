//! Runs the binary as a user would.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub(crate) use nodelab_testing::outside_program;
use serde_json::Value;
use tempfile::TempDir;

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    /// Asserts the exit code, showing all output if it is another.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A program with no environment but `PATH` and the control plane's, so that it can find no
/// real credentials or cluster.
pub(crate) fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let kept = ["PATH", "NODELAB_CONTROL_PLANE"].into_iter();
    command
        .env_clear()
        .envs(kept.filter_map(|key| Some((key, std::env::var_os(key)?))));
    command
        .env("HOME", env!("CARGO_TARGET_TMPDIR"))
        .stdin(Stdio::null());
    command
}

pub(crate) fn command() -> Command {
    isolated(env!("CARGO_BIN_EXE_nodelab"))
}

pub(crate) fn finish(command: &mut Command) -> Ended {
    let output = command.output().expect("the program starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ended {
        code: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

pub(crate) fn nodelab(args: &[&str]) -> Ended {
    finish(command().args(args))
}

/// A scratch folder.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.root().join(name).to_string_lossy().into_owned()
    }

    /// Returns the file's path.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.root().join(name);
        std::fs::create_dir_all(path.parent().expect("it is inside the folder")).expect("a folder");
        std::fs::write(path, content).expect("a file");
        self.path(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }
}

/// `nodelab mock` on a free port, until it is dropped.
pub(crate) struct RunningMock {
    pub(crate) url: String,
    pub(crate) kubeconfig: String,
    pub(crate) authority: String,
    cloud: String,
    process: Child,
    _folder: Folder,
}

impl RunningMock {
    pub(crate) fn start(cloud: &str, world: &str) -> Self {
        Self::start_from(command(), cloud, world)
    }

    /// For a mock with more in its environment, or its log sent elsewhere.
    pub(crate) fn start_from(mut mock: Command, cloud: &str, world: &str) -> Self {
        let folder = Folder::new();
        let file = folder.write("world.yaml", world);
        mock.args([
            "mock",
            &file,
            "--cloud",
            cloud,
            "--listen",
            "127.0.0.1:0",
            "--json",
        ])
        .env("TMPDIR", folder.root());
        let mut process = mock
            .stdout(Stdio::piped())
            .spawn()
            .expect("the mock starts");
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().expect("it is piped"))
            .read_line(&mut line)
            .expect("a line");
        let started: Value =
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("the mock said {line:?}"));
        let text = |key: &str| started[key].as_str().expect("the mock names it").to_owned();
        Self {
            url: text("url"),
            kubeconfig: text("kubeconfig"),
            authority: text("authority"),
            cloud: cloud.into(),
            process,
            _folder: folder,
        }
    }

    /// Runs a command that takes `--cloud` and `--mock` against this mock.
    pub(crate) fn nodelab(&self, args: &[&str]) -> Ended {
        finish(
            command()
                .args(args)
                .args(["--cloud", &self.cloud, "--mock", &self.url]),
        )
    }

    pub(crate) fn fault(&self, args: &[&str]) -> Ended {
        finish(
            command()
                .arg("fault")
                .args(args)
                .args(["--mock", &self.url]),
        )
    }
}

impl Drop for RunningMock {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

/// Asks until there is an answer. The limit only keeps a broken test from hanging.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(
            began.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(200));
    }
}
