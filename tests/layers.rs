//! The shape of the source: no import goes back up a layer, and the kernel holds no laboratory code.

#![allow(clippy::disallowed_methods, reason = "not kernel code")]

use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

/// The folders in the harness's `explore` that only `explore/mod.rs` may name.
const CHECKERS: [&str; 4] = ["dpor", "loom", "shuttle", "threads"];

/// A module or an item, as the names that lead to it from the crate's root.
type ItemPath = Vec<String>;

/// Adds every path in `tokens` that starts at `crate` or `super`. Comments are not tokens.
fn collect_paths(tokens: TokenStream, module: &[String], paths: &mut Vec<ItemPath>) {
    let tokens = Vec::from_iter(tokens);
    for (at, token) in tokens.iter().enumerate() {
        match (token, &tokens[..at]) {
            (TokenTree::Group(body), [.., TokenTree::Ident(keyword), name]) if keyword == "mod" => {
                collect_paths(body.stream(), &[module, &[name.to_string()]].concat(), paths);
            }
            (TokenTree::Group(group), _) => collect_paths(group.stream(), module, paths),
            // `$crate` in a macro is expanded in the user's crate, and is no import.
            (_, [.., TokenTree::Punct(before)]) if before.as_char() == '$' => {}
            (TokenTree::Ident(word), before) if word == "crate" || word == "super" => {
                let is_inside_path =
                    matches!(before, [.., word, _, _] if word.to_string() == "super");
                if !is_inside_path && tokens.len() > at + 1 {
                    follow_path(&tokens[at..], module.to_vec(), paths);
                }
            }
            _ => {}
        }
    }
}

/// Follows the path at the start of `tokens`, and each branch of it if it ends in braces.
fn follow_path(tokens: &[TokenTree], mut path: ItemPath, paths: &mut Vec<ItemPath>) {
    for token in tokens {
        match token {
            TokenTree::Ident(word) if word == "crate" => path.clear(),
            TokenTree::Ident(word) if word == "super" => _ = path.pop(),
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Punct(punct) if punct.as_char() == ':' => {}
            TokenTree::Group(group) if group.delimiter() == proc_macro2::Delimiter::Brace => {
                let inside = Vec::from_iter(group.stream());
                let branches = inside.split(|token| token.to_string() == ",");
                for branch in branches.filter(|branch| !branch.is_empty()) {
                    follow_path(branch, path.clone(), paths);
                }
                return;
            }
            _ => break,
        }
    }
    paths.push(path);
}

fn layer_of(layers: &[&str], path: &[String]) -> Option<usize> {
    layers.iter().position(|layer| path.first().is_some_and(|first| first == layer))
}

fn checker_of(path: &[String]) -> Option<&String> {
    path.get(1).filter(|folder| path[0] == "explore" && CHECKERS.contains(&folder.as_str()))
}

/// A path to a re-export at the crate's root has no layer, and is refused: it could hide anything.
fn may_use(layers: &[&str], module: &[String], path: &[String]) -> bool {
    let goes_down =
        layer_of(layers, path).is_some_and(|used| Some(used) <= layer_of(layers, module));
    goes_down && checker_of(path).is_none_or(|checker| checker_of(module) == Some(checker))
}

fn module_of(file: &Path) -> ItemPath {
    let file = file.with_extension("");
    file.iter().map(|part| part.to_string_lossy().into_owned()).filter(|it| it != "mod").collect()
}

/// Each Rust file under `folder`, by its path from there, with its text.
fn sources_in(folder: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let paths =
        WalkDir::new(&root).sort_by_file_name().into_iter().map(|it| it.unwrap().into_path());
    let read = |path: PathBuf| {
        (path.strip_prefix(&root).unwrap().to_owned(), std::fs::read_to_string(&path).unwrap())
    };
    paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(read).collect()
}

/// Each of the `layers` may use those before it. A file of unit tests may use any.
fn assert_layered(folder: &str, layers: &[&str]) {
    let mut imports = 0;
    let mut wrong = Vec::new();
    for (file, source) in sources_in(folder) {
        let module = module_of(&file);
        if module.iter().any(|part| ["lib", "tests", "testing"].contains(&part.as_str())) {
            continue;
        }
        assert!(layer_of(layers, &module).is_some(), "{} is in no layer", file.display());
        let mut paths = Vec::new();
        collect_paths(source.parse().unwrap(), &module, &mut paths);
        imports += paths.len();
        let refused = paths.iter().filter(|path| !may_use(layers, &module, path));
        wrong.extend(refused.map(|path| format!("{} uses {}", file.display(), path.join("::"))));
    }
    assert!(imports > 100, "only {imports} imports were found, so the scan is broken");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_import_goes_back_up_in_storage() {
    let layers = [
        "codec", "sortable", "damage", "error", "page", "rank", "wal", "buffer", "txn", "heap",
        "index", "config", "recovery",
    ];
    assert_layered("storage/src", &layers);
}

#[test]
fn no_import_goes_back_up_in_the_public_crate() {
    assert_layered("src", &["value", "expr", "table", "options", "store", "inspect", "salvage"]);
}

#[test]
fn no_import_goes_back_up_in_the_harness() {
    let layers = [
        "types",
        "linearizability",
        "explore",
        "generate",
        "run",
        "report",
        "in_process",
        "audit",
        "cli",
    ];
    assert_layered("harness/src", &layers);
}

/// So the code that is checked is the code that ships. One attribute only moves a step's line in a
/// counterexample from a helper to its caller. The other only adds calls, and the gate has them.
#[test]
fn the_kernel_has_no_seeded_bug_and_no_feature_switch() {
    const ALLOWED: [&str; 2] =
        [r#"#[cfg_attr(feature = "model", track_caller)]"#, r#"#[cfg(feature = "serde")]"#];
    let mut wrong = Vec::new();
    for (file, source) in [sources_in("storage/src"), sources_in("src")].concat() {
        let is_switch = |line: &&str| line.contains("seeded_bug") || line.contains("feature =");
        let switches =
            source.lines().map(str::trim).filter(is_switch).filter(|it| !ALLOWED.contains(it));
        wrong.extend(switches.map(|line| format!("{}: {line}", file.display())));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
