//! A copy of the checkout, in which a changed kernel is built.
//!
//! The copy shares the checkout's build directory, so it does not compile the dependencies again. Its
//! packages get a version of their own, such as `0.1.0+seeded`, which keeps their artifacts apart from
//! those of the real source.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::mutant::Sources;

/// The folders whose files can be changed.
pub const KERNEL_FOLDERS: [&str; 2] = ["storage/src", "src"];

pub struct Tree {
    pub path: PathBuf,
    /// The kernel as it is in the checkout. `write_kernel` puts it, or a changed one, into the copy.
    pub sources: Sources,
    folders: Folders,
    /// Keeps other processes out of the copy.
    _lock: fs::File,
}

/// As `cargo metadata` gives them.
#[derive(Deserialize)]
struct Folders {
    target_directory: PathBuf,
    build_directory: PathBuf,
}

/// The checkout that this program was built from.
pub fn checkout() -> Result<&'static Path> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    checkout
        .filter(|it| KERNEL_FOLDERS.iter().all(|folder| it.join(folder).is_dir()))
        .context("it rebuilds the kernel from a checkout of Latchwork, and this program has none")
}

/// The files under `folder`, each by its path from there with `/` between the parts. It leaves out what
/// is hidden, and cargo's output.
pub fn files_under(folder: &Path) -> Result<Vec<String>> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_output = name == "target" || entry.path().join("CACHEDIR.TAG").exists();
        entry.depth() == 0 || !(name.starts_with('.') || is_output)
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_source) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let parts = entry.path().strip_prefix(folder)?.iter().map(|it| it.to_string_lossy());
            files.push(Vec::from_iter(parts).join("/"));
        }
    }
    Ok(files)
}

pub fn read_kernel(checkout: &Path) -> Result<Sources> {
    let mut sources = Sources::new();
    for folder in KERNEL_FOLDERS {
        for file in files_under(&checkout.join(folder))? {
            let file = format!("{folder}/{file}");
            let text = fs::read_to_string(checkout.join(&file));
            sources.insert(file.clone(), text.with_context(|| format!("cannot read {file}"))?);
        }
    }
    Ok(sources)
}

fn cargo_in(folder: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(folder);
    command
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
    /// Brings the copy called `name` up to date, apart from the kernel. It lies in cargo's target folder.
    pub fn copy(checkout: &Path, name: &str) -> Result<Self> {
        let arguments = ["metadata", "--no-deps", "--format-version", "1"];
        let metadata = cargo_in(checkout).args(arguments).output().context("cannot run cargo")?;
        ensure!(metadata.status.success(), "{}", String::from_utf8_lossy(&metadata.stderr));
        let mut folders: Folders = serde_json::from_slice(&metadata.stdout)?;
        let own_folder = folders.target_directory.join(name);
        folders.target_directory = own_folder.join("target");
        let path = own_folder.join("tree");
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
        let lock = fs::File::create(own_folder.join("lock"))?;
        lock.lock()?;
        let tree = Self { path, sources: read_kernel(checkout)?, folders, _lock: lock };
        tree.copy_packages(checkout, name)?;
        Ok(tree)
    }

    fn copy_packages(&self, checkout: &Path, name: &str) -> Result<()> {
        let mut manifest: toml::Table = fs::read_to_string(checkout.join("Cargo.toml"))?.parse()?;
        let workspace = &mut manifest["workspace"];
        workspace["package"]["version"] = format!("{}+{name}", env!("CARGO_PKG_VERSION")).into();
        let members = workspace["members"].as_array().into_iter().flatten();
        let mut files = BTreeSet::from(["Cargo.lock", "README.md"].map(String::from));
        for member in members.filter_map(toml::Value::as_str) {
            let within = files_under(&checkout.join(member))?;
            files.extend(within.iter().map(|file| format!("{member}/{file}")));
        }
        files.retain(|file| !is_in_kernel(file));
        for file in &files {
            let bytes =
                fs::read(checkout.join(file)).with_context(|| format!("cannot read {file}"))?;
            write_if_changed(&self.path.join(file), &bytes)?;
        }
        self.remove_files(|file| {
            !is_in_kernel(file) && file != "Cargo.toml" && !files.contains(file)
        })?;
        write_if_changed(&self.path.join("Cargo.toml"), manifest.to_string().as_bytes())
    }

    /// Makes the copy's kernel consist of these files.
    pub fn write_kernel(&self, files: &Sources) -> Result<()> {
        for (file, text) in files {
            write_if_changed(&self.path.join(file), text.as_bytes())?;
        }
        self.remove_files(|file| is_in_kernel(file) && !files.contains_key(file))
    }

    fn remove_files(&self, is_stale: impl Fn(&str) -> bool) -> Result<()> {
        let mut stale = files_under(&self.path)?.into_iter().filter(|file| is_stale(file));
        Ok(stale.try_for_each(|file| fs::remove_file(self.path.join(file)))?)
    }

    /// Runs a cargo command in the copy, and returns its messages. Compile errors are among them, and
    /// are no failure of this call.
    pub fn cargo(&self, arguments: &[&str]) -> Result<Vec<Value>> {
        let mut command = cargo_in(&self.path);
        command.args(arguments).args(["--message-format", "json"]);
        command.env("CARGO_TARGET_DIR", &self.folders.target_directory);
        command.env("CARGO_BUILD_BUILD_DIR", &self.folders.build_directory);
        let output = command.output().context("cannot run cargo")?;
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let messages: Vec<Value> = messages.collect::<Result<_, _>>()?;
        let is_explained = output.status.success() || errors(&messages).next().is_some();
        ensure!(is_explained, "cargo failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(messages)
    }

    /// Runs a cargo command that builds programs, and returns each with the name of its target.
    pub fn build(&self, arguments: &[&str]) -> Result<Vec<(String, PathBuf)>> {
        let messages = self.cargo(arguments)?;
        let complaints: String = errors(&messages).map(rendered).collect();
        ensure!(complaints.is_empty(), "the changed kernel does not build:\n{complaints}");
        let program = |message: &Value| {
            Some((
                message["target"]["name"].as_str()?.into(),
                message["executable"].as_str()?.into(),
            ))
        };
        Ok(messages.iter().filter_map(program).collect())
    }
}

fn is_in_kernel(file: &str) -> bool {
    KERNEL_FOLDERS.iter().any(|folder| Path::new(file).starts_with(folder))
}

/// The compiler's errors that point at some source.
pub fn errors(messages: &[Value]) -> impl Iterator<Item = &Value> {
    let has_place = |it: &&Value| it["spans"].as_array().is_some_and(|spans| !spans.is_empty());
    messages.iter().map(|it| &it["message"]).filter(|it| it["level"] == "error").filter(has_place)
}

pub fn rendered(error: &Value) -> &str {
    error["rendered"].as_str().unwrap_or_default()
}
