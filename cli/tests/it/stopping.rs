//! What a signal leaves behind, and what `groups delete` asks first.

use rustix::process::Signal;

use crate::{
    background::{Background, with_hangups},
    common::{Folder, RunningMock, eventually, finish, isolated, outside_program},
    strangers::get,
};

const SIGNALS: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::HUP];
const WORLD: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 9, size: 3}]
steps: [wait: 1h]";

fn files_in(folder: &Folder) -> usize {
    folder.root().read_dir().unwrap().count()
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    let inputs = Folder::new();
    let file = inputs.write("world.yaml", WORLD);
    for (args, code) in [
        (["mock", &file, "--listen=127.0.0.1:0"], 0),
        (["run", &file, "--core=nodelab"], 2),
    ] {
        for signal in SIGNALS {
            let scratch = Folder::new();
            let running =
                Background::start(with_hangups().args(args).env("TMPDIR", scratch.root()));
            eventually("it has files", || (files_in(&scratch) > 1).then_some(()));
            assert_eq!(running.end_with(signal), Some(code), "{args:?} {signal:?}");
            assert_eq!(files_in(&scratch), 0, "{args:?} {signal:?}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn under_nohup_a_hangup_is_still_ignored() {
    let folder = Folder::new();
    let mut nohup = isolated("nohup");
    nohup.args([env!("CARGO_BIN_EXE_nodelab"), "mock", "--json"]);
    nohup.args([&folder.write("world.yaml", WORLD), "--listen=127.0.0.1:0"]);
    let mut mock = Background::start(nohup.env("TMPDIR", folder.root()));
    mock.announcement();
    let status = std::fs::read_to_string(format!("/proc/{}/status", mock.id())).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    assert_eq!(
        u64::from_str_radix(mask.unwrap().trim(), 16).unwrap() & 1,
        1
    );
}

#[test]
fn a_decrease_that_is_interrupted_takes_its_protection_off() {
    for signal in SIGNALS {
        let mock = RunningMock::start("aws", WORLD);
        let is_protected = || {
            let path = "/?Action=DescribeAutoScalingGroups&Version=2011-01-01";
            get(&mock.url, path, "host: localhost").contains("<ProtectedFromScaleIn>true")
        };
        mock.fault(&["add", "stockout"]).exits(0);
        mock.nodelab(&["groups", "increase", "lab", "1"]).exits(0);
        let slow = ["add", "api-latency", "call=resize", "delay=3s"];
        mock.fault(&slow).exits(0);
        let mut decrease = with_hangups();
        decrease.args(["groups", "decrease", "lab", "1", "--cloud=aws"]);
        let decrease = Background::start(decrease.args(["--mock", &mock.url]));
        eventually("it has lent protection", || {
            get(&mock.url, "/_nodelab/ledger", "host: localhost").find("SetInstanceProtection")
        });
        let code = decrease.end_with(signal);
        assert!(code.is_some() && !is_protected(), "{signal:?}: {code:?}");
    }
}

#[test]
fn at_a_terminal_a_delete_asks_first() {
    let Some(python) = outside_program("NODELAB_PYTHON") else {
        return;
    };
    let at_a_terminal = "import os, subprocess, sys
keyboard, terminal = os.openpty()
os.write(keyboard, sys.argv[1].encode())
sys.exit(subprocess.call(sys.argv[2:], stdin=terminal))";
    let mock = RunningMock::start("aws", WORLD);
    let show = || mock.nodelab(&["groups", "show", "lab", "--json"]).json();
    let first = show();
    for (typed, flags, index, code, target) in [
        ("n\n", &[][..], 0, 1, 3),
        ("\n", &[], 0, 1, 3),
        ("y\n", &[], 0, 0, 2),
        ("n\n", &["--yes"], 1, 0, 1),
    ] {
        let id = first["instances"][index]["providerId"].as_str().unwrap();
        let mut delete = isolated(&python);
        delete.args(["-c", at_a_terminal, typed, env!("CARGO_BIN_EXE_nodelab")]);
        delete.args(["groups", "delete", "lab", id, "--cloud=aws"]);
        let ended = finish(delete.args(["--mock", &mock.url]).args(flags)).exits(code);
        assert_eq!(ended.stderr.contains("may hold pods"), flags.is_empty());
        assert_eq!(show()["target"], target);
    }
}
