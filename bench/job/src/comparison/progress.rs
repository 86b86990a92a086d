//! The details of one case, printed as it ends.

use super::results::{CaseResult, EngineResult};
use crate::latency::Latency;
use crate::verdict;

pub(super) fn print(result: &CaseResult) {
    println!("  {:14} {:>8} round, s deferred, s spread{} us", "engine", "k/s", Latency::HEADING);
    for engine in &result.engines {
        let failure = || format!("FAILED: {}", engine.failure.as_deref().unwrap_or("no round"));
        println!("  {:14} {}", engine.name, figures(engine).unwrap_or_else(failure));
        if let Some(latency) = result.across_checkpoints.as_ref().filter(|_| engine.is_ours) {
            println!("  {:51}{latency}  {} samples", " checkpointing", latency.samples());
        }
    }
    if let Some(spanned) = result.checkpoints().filter(|_| !result.case.work.only_reads()) {
        let is_short = result.wanted_checkpoints.is_some_and(|wanted| spanned < wanted);
        println!("  checkpoints spanned: {spanned}{}", if is_short { ", TOO FEW" } else { "" });
    }
    if let (Some(ratio), Some(peer)) = (result.ratio(), result.fastest_peer()) {
        let judge = |target| format!(", target {target}: {}", verdict(ratio >= target));
        println!(
            "  {ratio:.2} times {}{}",
            peer.name,
            result.target().map_or(String::new(), judge)
        );
    }
}

fn figures(engine: &EngineResult) -> Option<String> {
    let spread = match engine.spread() {
        Some(spread) => format!("{:.0}%", spread * 100.0),
        None if engine.is_heat_only => "heat".into(),
        None => "-".into(),
    };
    Some(format!(
        "{:8.1} {:8.2} {:11.3} {spread:>6}{}",
        engine.rate()? / 1e3,
        engine.round_seconds()?,
        engine.deferred_seconds()?,
        engine.latency()?,
    ))
}
