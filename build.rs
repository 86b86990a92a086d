//! Lists the files in `src/variants`, so that a new variant is one new file. It does nothing for a
//! build without `internals`.
#![allow(clippy::disallowed_methods, reason = "not kernel code")]

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/variants");
    if env::var_os("CARGO_FEATURE_INTERNALS").is_none() {
        return Ok(());
    }
    let folder = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let files = fs::read_dir(folder("CARGO_MANIFEST_DIR").join("src/variants"))?;
    let mut paths = files.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension().is_some_and(|end| end == "rs") && !path.ends_with("mod.rs")
    });
    paths.sort();

    let name =
        |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
    let modules =
        paths.iter().map(|path| format!("#[path = {path:?}] pub(crate) mod {};\n", name(path)));
    let variants = paths.iter().map(|path| format!("{}::VARIANT,", name(path)));
    let modules: String = modules.collect();
    let variants: String = variants.collect();
    fs::write(
        folder("OUT_DIR").join("variants.rs"),
        format!("{modules}pub const VARIANTS: &[Variant] = &[{variants}];"),
    )
}
