//! The results, for programs. Rates are transactions a second.

use serde_json::{Value, json};

use super::results::{CaseResult, Results};
use super::{Arguments, targets};
use crate::Result;
use crate::latency::Latency;

/// Replaces the file that `--json` names, if any.
pub(super) fn write(results: &Results, arguments: &Arguments) -> Result {
    let Some(path) = &arguments.json else { return Ok(()) };
    std::fs::write(path, format!("{:#}\n", of(results, arguments)))
        .map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

fn of(results: &Results, arguments: &Arguments) -> Value {
    let sizes = results.sizes.iter().map(|it| {
        json!({
            "engine": it.engine,
            "settings": it.tuning.to_string(),
            "index": it.index.to_string(),
            "data_bytes": it.size.data_bytes,
            "log_bytes": it.size.log_bytes,
        })
    });
    let targets = targets::others(results).into_iter().map(|it| {
        json!({
            "what": it.what,
            "settings": it.tuning.to_string(),
            "value": it.value,
            "target": it.bound.value(),
            "met": it.is_met(),
        })
    });
    json!({
        "rows": results.rows,
        "rounds": arguments.rounds,
        "seconds": arguments.seconds.as_secs_f64(),
        "long_rounds": arguments.long_rounds,
        "checkpoints": arguments.checkpoints,
        "checked": !arguments.timing_only,
        "results": Value::from_iter(results.cases.iter().map(of_case)),
        "sizes": Value::from_iter(sizes),
        "targets": Value::from_iter(targets),
    })
}

fn of_case(result: &CaseResult) -> Value {
    let heat_only = result.engines.iter().filter(|engine| engine.is_heat_only);
    let mut json = json!({
        "work": result.case.work.to_string(),
        "threads": result.case.threads,
        "settings": result.case.tuning.to_string(),
        "fastest_peer": result.fastest_peer().map(|peer| &peer.name),
        "ratio": result.ratio(),
        "target": result.target(),
        "met": result.is_met(),
        "checkpoints": result.checkpoints(),
        "checkpoint_latency_us": result.across_checkpoints.as_ref().map(Latency::to_json),
        "heat_only": Vec::from_iter(heat_only.map(|engine| &engine.name)),
        "failures": {},
    });
    for engine in &result.engines {
        let name = &engine.name;
        json[name] = engine.rate().into();
        json["round_rates"][name] = engine.rounds.iter().map(|round| round.rate()).collect();
        json["round_seconds"][name] = engine.round_seconds().into();
        json["latency_us"][name] = engine.latency().as_ref().map(Latency::to_json).into();
        json["deferred_seconds"][name] = engine.deferred_seconds().into();
        if let Some(cause) = &engine.failure {
            json["failures"][name] = cause.as_str().into();
        }
    }
    json
}
