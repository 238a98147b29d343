//! Finds a core's program, and guesses whether it can be held on virtual time.

use std::{
    collections::BTreeSet,
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use nodelab_conformance::stepped::is_go_program;

/// How much of a script is searched for the names of programs, in bytes.
const LONGEST_SCRIPT: u64 = 1 << 16;
const MOST_NESTED_SCRIPTS: u8 = 3;

/// A bare name is looked for in `PATH`, and any other path starts from `folder`.
pub(super) fn find(program: &Path, folder: &Path) -> Result<PathBuf, String> {
    let is_bare = program.components().count() == 1;
    let folders = match is_bare {
        true => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
        false => vec![folder.to_owned()],
    };
    let can_run = |path: &PathBuf| {
        (path.metadata()).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let mut paths = (folders.iter()).filter_map(|f| std::path::absolute(f.join(program)).ok());
    paths.find(can_run).ok_or_else(|| match is_bare {
        true => format!("{} is not in PATH", program.display()),
        false => format!("{} is not an executable file", program.display()),
    })
}

/// Finds the program that a user named. A bare name is looked for in the working directory, and then in `PATH`.
pub(super) fn find_given(program: &Path) -> Result<PathBuf, String> {
    let here = Path::new(".");
    find(&here.join(program), here)
        .or_else(|_| find(program, here))
        .map_err(|_| format!("{} is not an executable file", program.display()))
}

/// Returns whether a word of the text names a Go program, or a shell script that names one. Paths start from `folder`.
/// This is only a guess, which saves other programs an attempt on virtual time; the attempt decides.
pub(super) fn names_go_program(text: &str, folder: &Path) -> bool {
    names_go_within(text, folder, MOST_NESTED_SCRIPTS, &mut BTreeSet::new())
}

fn names_go_within(text: &str, folder: &Path, depth: u8, tried: &mut BTreeSet<PathBuf>) -> bool {
    let is_break = |c: char| !c.is_alphanumeric() && !"/._-+@~".contains(c);
    let mut words = text.split(['"', '\'']).chain(text.split(is_break));
    words.any(|word| {
        // A script may put its own folder first, as in `$here/core`.
        let nearby = [word, word.split_once('/').unwrap_or_default().1].map(|it| folder.join(it));
        let mut files = (find(Path::new(word), folder).ok().into_iter()).chain(nearby);
        files.any(|file| {
            if !tried.insert(file.clone()) {
                return false;
            }
            let script = (depth > 0).then(|| shell_script(&file)).flatten();
            match (script, file.parent()) {
                (Some(script), Some(folder)) => names_go_within(&script, folder, depth - 1, tried),
                _ => is_go_program(&file),
            }
        })
    })
}

/// The lines of a shell script that are not comments.
fn shell_script(file: &Path) -> Option<String> {
    let opened = std::fs::File::open(Some(file).filter(|it| it.is_file())?).ok()?;
    let text = std::io::read_to_string(opened.take(LONGEST_SCRIPT)).ok()?;
    let interpreter = text.lines().next()?.strip_prefix("#!");
    let is_shell = |line: &str| line.split_whitespace().any(|word| word.ends_with("sh"));
    let code = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    (interpreter.map_or(file.extension() == Some("sh".as_ref()), is_shell))
        .then(|| code.collect::<Vec<_>>().join("\n"))
}
