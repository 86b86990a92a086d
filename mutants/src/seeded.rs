//! The copy of the kernel that has the seeded bugs in it.
//!
//! The bug `hash/claim-without-recheck` is the [edits](crate::edits) in
//! `verify/bugs/hash/claim-without-recheck.toml`. In the copy, each function that it edits starts by
//! asking `seeded_bug!` whether that bug is armed, and if so runs the edited body.
//!
//! A counterexample must point at the real lines. So the edited body lies in a file of its own, at the
//! lines that it has in the real one, and the switch that includes it adds no line. That file is named
//! like `overflow.rs@hash.claim-without-recheck.0`, and the harness shows a site without the part from `@`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;

use crate::edits::{Edit, Locator};
use crate::mutant::{Mutant, Sources, Switch};
use crate::tree::{Tree, checkout, files_under};
use crate::weave::weave_all;

const FOLDER: &str = "verify/bugs";
/// Set for a test that has been started again in the copy.
const IS_COPY_VARIABLE: &str = "LATCHWORK_IN_SEEDED_COPY";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BugFile {
    edit: Vec<Edit>,
}

/// Every bug that has a file, by name: its change, or why its edits do not apply to `sources`.
pub fn read_bugs(checkout: &Path, sources: &Sources) -> Result<BTreeMap<String, Result<Mutant>>> {
    let mut locator = Locator::new(sources);
    let mut bugs = BTreeMap::new();
    for file in files_under(&checkout.join(FOLDER))? {
        let Some(name) = file.strip_suffix(".toml") else { continue };
        let mut read = || {
            let text = fs::read_to_string(checkout.join(FOLDER).join(&file))?;
            let switches = locator.switches(&toml::from_str::<BugFile>(&text)?.edit)?;
            anyhow::Ok(Mutant { name: name.into(), key: name.into(), switches })
        };
        bugs.insert(name.into(), read().with_context(|| format!("{FOLDER}/{file} does not apply")));
    }
    Ok(bugs)
}

/// The kernel's files with the `bugs` woven in, and the files that hold their edited bodies.
fn with_bugs(sources: &Sources, mut bugs: Vec<Mutant>) -> Sources {
    let mut edited_bodies = Sources::new();
    for bug in &mut bugs {
        for (count, (file, switch)) in bug.switches.iter_mut().enumerate() {
            let Switch::Block { block, with } = switch else {
                unreachable!("edits replace blocks")
            };
            let path = format!("{file}@{}.{count}", bug.name.replace('/', "."));
            let (_, file_name) = path.rsplit_once('/').expect("it is in a folder");
            let body = std::mem::replace(with, format!("include!({file_name:?})"));
            let lines_before = sources[file][..block.start].matches('\n').count();
            edited_bodies.insert(path, "\n".repeat(lines_before) + &body);
        }
    }
    let is_armed =
        |number: usize| format!("latchwork_facade::seeded_bug!({:?})", bugs[number].name);
    let woven = weave_all(sources, &bugs, &is_armed).into_iter();
    woven.map(|(file, woven)| (file, woven.text)).chain(edited_bodies).collect()
}

/// A program of the copy.
struct Built {
    program: PathBuf,
    /// For each bug that has a file: `None` if it is built in, or else why it is not.
    bugs: BTreeMap<String, Option<String>>,
}

impl Built {
    /// A bug that no longer applies is left out, so that it keeps no other from running.
    fn new(arguments: &[&str], target: &str) -> Result<Self> {
        let checkout = checkout()?;
        let tree = Tree::copy(checkout, "seeded")?;
        let mut applying = Vec::new();
        let mut bugs = BTreeMap::new();
        for (name, bug) in read_bugs(checkout, &tree.sources)? {
            bugs.insert(name, bug.map(|bug| applying.push(bug)).err().map(|it| format!("{it:#}")));
        }
        tree.write_kernel(&with_bugs(&tree.sources, applying))?;
        let program = tree.build(arguments)?.into_iter().find(|(name, _)| name == target);
        Ok(Self { program: program.with_context(|| format!("cargo built no {target}"))?.1, bugs })
    }

    fn require(&self, bug: &str) -> Result<()> {
        match self.bugs.get(bug) {
            Some(None) => Ok(()),
            Some(Some(cause)) => bail!("{cause}"),
            None => bail!("there is no {FOLDER}/{bug}.toml to say how it changes the kernel"),
        }
    }
}

/// The copy of `latchwork-verify` in which `bug` can be armed. The first call in a process builds it,
/// which takes minutes if the kernel has changed.
pub fn verify_program(bug: &str) -> Result<PathBuf> {
    static BUILT: OnceLock<Result<Built>> = OnceLock::new();
    let built = BUILT.get_or_init(|| {
        eprintln!("building a copy of the kernel with the seeded bugs, if it is out of date");
        let arguments: &[_] = match cfg!(feature = "workspace-tests") {
            true => &["test", "--no-run", "--workspace", "--test", "gate"],
            false => &["build", "--package", "latchwork-verify"],
        };
        Built::new(arguments, "latchwork-verify")
    });
    let built = built.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    built.require(bug).map(|()| built.program.clone())
}

/// For a `#[test]` that arms bugs in its own process: starts that test again in the copy, where `check`
/// is called with each of the `bugs`. `target` is the test's target, which is `env!("CARGO_CRATE_NAME")`.
///
/// # Panics
///
/// If the test fails there, or cannot be built.
pub fn test_in_copy(target: &str, bugs: &[&'static str], check: impl FnMut(&'static str)) {
    if env::var_os(IS_COPY_VARIABLE).is_some() {
        return bugs.iter().copied().for_each(check);
    }
    let thread = std::thread::current();
    let test = thread.name().expect("a test's thread is named after it");
    let run = || {
        let built = Built::new(&["test", "--no-run", "--workspace", "--test", target], target)?;
        bugs.iter().try_for_each(|bug| built.require(bug))?;
        let mut command = Command::new(built.program);
        anyhow::Ok(command.args(["--exact", test]).env(IS_COPY_VARIABLE, "1").output()?)
    };
    let output = run().unwrap_or_else(|error| panic!("{error:#}"));
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains(" 1 passed"), "in the copy:\n{said}");
}

#[test]
fn the_real_body_and_the_edited_one_both_keep_their_lines() {
    let sources = Sources::from([("src/a.rs".into(), "\nfn f() {\n    a;\n}\nfn g() {}".into())]);
    let switch = Switch::Block { block: 8..18, with: "{\n    b;\n}".into() };
    let bug = Mutant {
        name: "x/y".into(),
        key: String::new(),
        switches: vec![("src/a.rs".into(), switch)],
    };
    let files = with_bugs(&sources, vec![bug]);
    assert_eq!(
        files["src/a.rs"],
        "\nfn f() {match latchwork_facade::seeded_bug!(\"x/y\") { true => include!(\"a.rs@x.y.0\"), \
         false => {\n    a;\n} }}\nfn g() {}"
    );
    assert_eq!(files["src/a.rs@x.y.0"], "\n{\n    b;\n}");
}
