//! Which engines take part, and which program has each.
//!
//! The peers are a program of their own. So they are compiled and linked only on request, a change
//! to the kernel does not link them again, and their dependencies turn on no feature in ours.

use std::path::PathBuf;
use std::time::Duration;

use super::process;
use crate::Result;
use crate::worker::Request;

const PEERS_PROGRAM: &str = "latchwork-bench-peers";
const LISTING_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Entrant {
    pub name: String,
    pub program: PathBuf,
    pub is_ours: bool,
}

/// Ours comes first. If `wanted` is empty, all are chosen.
pub(super) fn choose(ours: &str, wanted: &[String]) -> Result<Vec<Entrant>> {
    let this_program = std::env::current_exe()?;
    let peers_program = this_program.with_file_name(PEERS_PROGRAM);
    let mut entrants = vec![Entrant { name: ours.into(), program: this_program, is_ours: true }];
    if wanted == [ours] {
        return Ok(entrants);
    }
    if !peers_program.exists() {
        let profile = if cfg!(debug_assertions) { "" } else { " --release" };
        return Err(format!(
            "the other engines are not built. In bench/, run `cargo build{profile} --package \
             {PEERS_PROGRAM}` first, or pass `--engines {ours}` to time it alone"
        )
        .into());
    }
    let peers: Vec<String> = process::ask(&peers_program, &Request::Engines, LISTING_LIMIT)?;
    let peer = |name| Entrant { name, program: peers_program.clone(), is_ours: false };
    entrants.extend(peers.into_iter().map(peer));

    let known = Vec::from_iter(entrants.iter().map(|entrant| &entrant.name));
    if let Some(name) = wanted.iter().find(|name| !known.contains(name)) {
        return Err(format!("there is no engine {name:?}, only {known:?}").into());
    }
    entrants.retain(|entrant| wanted.is_empty() || wanted.contains(&entrant.name));
    Ok(entrants)
}
