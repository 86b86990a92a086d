//! Builds mutants into the copy, where the environment says which of them are armed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use latchwork_mutants::mutant::{Mutant, Sources};
use latchwork_mutants::tree::{KERNEL_FOLDERS, Tree, errors, rendered};
use latchwork_mutants::weave::{Region, weave_all};
use serde_json::Value;

/// Added to each of the kernel's crates. `MUTANTS` lists the switches to arm, and `MUTANT_LOG` names a file in which
/// to list those that are reached.
const SWITCHES: &str = r#"
pub(crate) fn is_mutant(number: usize) -> bool {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    static ARMED: std::sync::LazyLock<Vec<usize>> = std::sync::LazyLock::new(|| {
        let list = std::env::var("MUTANTS").unwrap_or_default();
        list.split_whitespace().map(|it| it.parse().unwrap()).collect()
    });
    static REACHED: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];
    if !REACHED[number].load(Relaxed) {
        REACHED[number].store(true, Relaxed);
        if let Some(log) = std::env::var_os("MUTANT_LOG") {
            let mut log = std::fs::OpenOptions::new().append(true).open(log).unwrap();
            std::io::Write::write_all(&mut log, format!("{number}\n").as_bytes()).unwrap();
        }
    }
    ARMED.contains(&number)
}
"#;

/// Each mutant's switches get the number of its place in `mutants`. Returns where they lie in each file.
pub(crate) fn weave(tree: &Tree, mutants: &[Mutant]) -> Result<BTreeMap<String, Vec<Region>>> {
    let mut files = Sources::new();
    let mut regions = BTreeMap::new();
    let is_armed = |number| format!("crate::is_mutant({number})");
    for (file, woven) in weave_all(&tree.sources, mutants, &is_armed) {
        let is_crate_root = KERNEL_FOLDERS.iter().any(|folder| file == format!("{folder}/lib.rs"));
        files.insert(file.clone(), woven.text + if is_crate_root { SWITCHES } else { "" });
        regions.insert(file, woven.regions);
    }
    tree.write_kernel(&files).map(|()| regions)
}

/// The first `count` of `candidates` that compile.
pub(crate) fn viable(tree: &Tree, candidates: Vec<Mutant>, count: usize) -> Result<Vec<Mutant>> {
    let mut untried = candidates.into_iter();
    let mut sample = Vec::new();
    loop {
        if sample.len() < count {
            // With some to spare, so that few rounds are needed.
            sample.extend(untried.by_ref().take(2 * count - sample.len()));
        }
        let unviable = check(tree, &sample)?;
        if unviable.is_empty() {
            sample.truncate(count);
            return Ok(sample);
        }
        unviable.into_iter().rev().for_each(|number| _ = sample.remove(number));
    }
}

/// The places of those that the compiler complains of. Mending them may bring more to light.
fn check(tree: &Tree, mutants: &[Mutant]) -> Result<BTreeSet<usize>> {
    let regions = weave(tree, mutants)?;
    let messages = tree.cargo(&["check", "--package", "latchwork", "--features", "model"])?;
    let blame = |error: &Value| {
        culprit(error, &regions)
            .with_context(|| format!("no mutant explains this:\n{}", rendered(error)))
    };
    errors(&messages).map(blame).collect()
}

/// The test program of the gate, and perhaps those of the properties.
pub(crate) fn test_programs(tree: &Tree, with_properties: bool) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(tree.path.join("proptests/tests"))? {
        names.extend(entry?.path().file_stem().and_then(|it| it.to_str()).map(str::to_owned));
    }
    // That one is about the checkers, and runs no kernel code.
    names.retain(|name| with_properties && name != "checkers");
    names.push("gate".into());
    let mut arguments = vec!["test", "--no-run"];
    arguments.extend(["--package", "latchwork-verify", "--package", "latchwork-proptests"]);
    arguments.extend(names.iter().flat_map(|name| ["--test", name]));
    let tests = tree.build(&arguments)?.into_iter().filter(|(name, _)| names.contains(name));
    Ok(tests.map(|(_, program)| program).collect())
}

/// The mutant whose code the error points at, or else the nearest one in its file.
fn culprit(error: &Value, regions: &BTreeMap<String, Vec<Region>>) -> Option<usize> {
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
