//! The results, for programs. Rates are transactions a second.

use serde_json::{Value, json};

use super::results::{Case, Results};
use super::{Arguments, targets};
use crate::latency::Latency;

pub(super) fn of(results: &Results, arguments: &Arguments) -> Value {
    let sizes = results.sizes.iter().map(|it| {
        json!({
            "engine": it.engine,
            "index": it.index.to_string(),
            "data_bytes": it.size.data_bytes,
            "log_bytes": it.size.log_bytes,
        })
    });
    let targets = targets::own(results).into_iter().map(
        |it| json!({"what": it.what, "value": it.value, "target": it.target, "met": it.is_met}),
    );
    json!({
        "rows": results.rows,
        "rounds": arguments.rounds,
        "seconds": arguments.seconds.as_secs_f64(),
        "checked": !arguments.timing_only,
        "results": Value::from_iter(results.cases.iter().map(|it| of_case(it, results.ours))),
        "sizes": Value::from_iter(sizes),
        "targets": Value::from_iter(targets),
    })
}

fn of_case(case: &Case, ours: &str) -> Value {
    let mut result = json!({
        "work": case.work.to_string(),
        "threads": case.threads,
        "fastest_peer": case.fastest_peer(ours).map(|peer| peer.name),
        "ratio": case.ratio(ours),
        "target": case.target(),
        "met": case.is_met(ours),
        "checkpoint_latency_us": case.across_checkpoints.as_ref().map(Latency::to_json),
    });
    for engine in &case.engines {
        result[engine.name] = engine.rate().into();
        result["round_rates"][engine.name] = engine.rates.clone().into();
        result["latency_us"][engine.name] = engine.latency.to_json();
        result["deferred_seconds"][engine.name] = engine.deferred_seconds().into();
    }
    result
}
