//! The workspace that this program was built in, if it is still there.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Never the current directory, which may hold other code.
static ROOT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let starts = [env::current_exe().ok(), env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from)];
    let mut folders = starts.iter().flatten().flat_map(|start| start.ancestors());
    folders.find(|folder| folder.join("Cargo.lock").is_file()).map(Path::to_owned)
});

/// A site's file, from the workspace's root. The compiler gives most paths so, but not those of `#[path]`
/// modules. A file named `NAME.rs@TAG` holds changed lines of `NAME.rs` at their own numbers, and is shown
/// as that: see [`Suite::runs_bugs_in`](crate::Suite::runs_bugs_in).
pub(crate) fn relative(file: &str) -> &str {
    let file = file.find(".rs@").map_or(file, |at| &file[..at + ".rs".len()]);
    let within = ROOT.as_ref().and_then(|root| Path::new(file).strip_prefix(root).ok());
    within.and_then(Path::to_str).unwrap_or(file)
}

pub(crate) fn read(file: &str) -> Option<String> {
    std::fs::read_to_string(ROOT.as_ref()?.join(file)).ok()
}

/// In words, with whether the files differ from it.
pub(crate) static COMMIT: LazyLock<String> = LazyLock::new(|| {
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        command.arg("--no-optional-locks").args(arguments).current_dir(ROOT.as_ref()?);
        let output = command.output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    // A report that was written into the checkout is no change to the code.
    let is_change = |line: &str| !line.starts_with("??") || line.ends_with(".rs");
    let status = git(&["status", "--porcelain", "--untracked-files=all"]);
    match git(&["rev-parse", "--short=12", "HEAD"]).zip(status) {
        Some((commit, status)) if !status.lines().any(is_change) => commit,
        Some((commit, _)) => format!("{commit}, with changes that are not committed"),
        None => "unknown, as this program is not in a git checkout".into(),
    }
});
