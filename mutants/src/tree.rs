//! A copy of the checkout, in which the mutants are built.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use crate::mutant::{Mutant, Sources};
use crate::weave::{Region, SWITCHES, weave};

const CRATE_ROOT: &str = "src/lib.rs";

pub(crate) struct Tree {
    path: PathBuf,
    target: PathBuf,
    /// As they are in the checkout. They are written to the copy when it is woven.
    pub sources: Sources,
}

/// Cargo goes by the time of a change, so a file that is right is left alone.
fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).ok().as_deref() != Some(bytes) {
        fs::create_dir_all(path.parent().expect("it is a file"))?;
        fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

impl Tree {
    pub(crate) fn copy(checkout: &Path, into: &Path) -> Result<Self> {
        let arguments = ["ls-files", "--cached", "--others", "--exclude-standard", "-z"];
        let files = Command::new("git").args(arguments).current_dir(checkout).output()?.stdout;
        let path = into.join("tree");
        let mut sources = Sources::new();
        for entry in WalkDir::new(&path).into_iter().flatten().filter(|it| it.file_type().is_file())
        {
            if !checkout.join(entry.path().strip_prefix(&path)?).exists() {
                fs::remove_file(entry.path())?;
            }
        }
        for file in String::from_utf8(files)?.split_terminator('\0') {
            // A file that has been deleted is still listed.
            let Ok(bytes) = fs::read(checkout.join(file)) else { continue };
            if file.starts_with("src/") {
                sources.insert(file.to_owned(), String::from_utf8(bytes)?);
            } else {
                write_if_changed(&path.join(file), &bytes)?;
            }
        }
        Ok(Self { path, target: into.join("target"), sources })
    }

    /// The first `count` of `candidates` that compile.
    pub(crate) fn viable(&self, candidates: Vec<Mutant>, count: usize) -> Result<Vec<Mutant>> {
        let mut untried = candidates.into_iter();
        let mut sample = Vec::new();
        loop {
            if sample.len() < count {
                // With some to spare, so that few rounds are needed.
                sample.extend(untried.by_ref().take(2 * count - sample.len()));
            }
            let unviable = self.check(&sample)?;
            if unviable.is_empty() {
                sample.truncate(count);
                return Ok(sample);
            }
            unviable.into_iter().rev().for_each(|number| _ = sample.remove(number));
        }
    }

    /// Each mutant's switches get the number of its place in `mutants`.
    pub(crate) fn weave(&self, mutants: &[Mutant]) -> Result<BTreeMap<&str, Vec<Region>>> {
        let mut regions = BTreeMap::new();
        for (file, source) in &self.sources {
            let mut here = Vec::new();
            for (number, mutant) in mutants.iter().enumerate() {
                let in_file = mutant.switches.iter().filter(|(other, _)| other == file);
                here.extend(in_file.map(|(_, switch)| (number, switch)));
            }
            let woven = weave(source, here);
            let text = woven.text + if file == CRATE_ROOT { SWITCHES } else { "" };
            write_if_changed(&self.path.join(file), text.as_bytes())?;
            regions.insert(file.as_str(), woven.regions);
        }
        Ok(regions)
    }

    /// The places of those that the compiler complains of. Mending them may bring more to light.
    fn check(&self, mutants: &[Mutant]) -> Result<BTreeSet<usize>> {
        let regions = self.weave(mutants)?;
        let messages = self.cargo(&["check", "--package", "latchwork", "--features", "model"])?;
        let blame = |error: &Value| {
            culprit(error, &regions)
                .with_context(|| format!("no mutant explains this:\n{}", rendered(error)))
        };
        errors(&messages).map(blame).collect()
    }

    /// The test program of the gate, and perhaps those of the properties.
    pub(crate) fn build_tests(&self, with_properties: bool) -> Result<Vec<PathBuf>> {
        let mut arguments = vec!["test", "--no-run", "--test", "gate"];
        arguments.extend(["--package", "latchwork-verify", "--package", "latchwork-proptests"]);
        let mut names = Vec::new();
        for entry in fs::read_dir(self.path.join("proptests/tests"))? {
            names.extend(entry?.path().file_stem().and_then(|it| it.to_str()).map(str::to_owned));
        }
        // That one is about the checkers, and runs no kernel code.
        names.retain(|name| with_properties && name != "checkers");
        arguments.extend(names.iter().flat_map(|name| ["--test", name]));
        let messages = self.cargo(&arguments)?;
        let complaints: String = errors(&messages).map(rendered).collect();
        ensure!(complaints.is_empty(), "the tests do not build:\n{complaints}");
        let tests = messages.iter().filter(|message| message["profile"]["test"] == true);
        Ok(tests.filter_map(|test| test["executable"].as_str()).map(PathBuf::from).collect())
    }

    fn cargo(&self, arguments: &[&str]) -> Result<Vec<Value>> {
        let mut command = Command::new("cargo");
        command.args(arguments).args(["--message-format", "json"]).current_dir(&self.path);
        let output = command.env("CARGO_TARGET_DIR", &self.target).output()?;
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let messages: Vec<Value> = messages.collect::<Result<_, _>>()?;
        let is_explained = output.status.success() || errors(&messages).next().is_some();
        ensure!(is_explained, "cargo failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(messages)
    }
}

fn errors(messages: &[Value]) -> impl Iterator<Item = &Value> {
    let has_place = |it: &&Value| it["spans"].as_array().is_some_and(|spans| !spans.is_empty());
    messages.iter().map(|it| &it["message"]).filter(|it| it["level"] == "error").filter(has_place)
}

fn rendered(error: &Value) -> &str {
    error["rendered"].as_str().unwrap_or_default()
}

/// The mutant whose code the error points at, or else the nearest one in its file.
fn culprit(error: &Value, regions: &BTreeMap<&str, Vec<Region>>) -> Option<usize> {
    let mut suspects = Vec::new();
    for mut span in error["spans"].as_array()? {
        while span["expansion"].is_object() {
            span = &span["expansion"]["span"];
        }
        let at = span["byte_start"].as_u64()? as usize;
        suspects.extend(regions.get(span["file_name"].as_str()?).into_iter().flatten().map(|it| {
            let distance = it.switch.start.saturating_sub(at).max(at.saturating_sub(it.switch.end));
            (!it.mutated.contains(&at), distance, it.switch.len(), it.number)
        }));
    }
    suspects.into_iter().min().map(|suspect| suspect.3)
}
