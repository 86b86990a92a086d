//! `latchwork stats`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use indicatif::HumanBytes;
use latchwork::{BTreeStats, HashStats, IndexStats, SnapshotStats, TableStats};
use serde_json::{Value as Json, json};

use crate::args::DatabaseArgs;
use crate::open::{self, Cache};
use crate::output::{self, counted, harmless_json, note, progress, say};

const NO_OWNER: &str = "no oldest snapshot: nobody has the database open for writing";

pub(crate) fn run(args: &DatabaseArgs, as_json: bool) -> Result<()> {
    let database = open::reading(args, Cache::Sequential);
    if database.is_err() && open::has_owner(&args.path).unwrap_or(false) {
        // The tables cannot be counted, which is still a failure, but this much can be told.
        snapshot(&args.path, as_json)?;
    }
    let mut connection = database?.connect();
    let (tables, damage) = progress::during("Counting", || connection.stats_and_damage())?;
    let inspector = open::inspector(&args.path)?;
    let page_size = inspector.page_size().unwrap_or_default() as u64;
    if let [first, ..] = &damage[..] {
        let first = super::inspect::describe(&inspector, std::slice::from_ref(first)).concat();
        note(format!(
            "these figures leave out what cannot be read; see `latchwork check`: {first}"
        ));
    }
    if as_json {
        let tables = Vec::from_iter(tables.iter().map(|table| table_json(table, page_size)));
        let mut json = json!({ "oldest_snapshot": null, "page_size": page_size, "tables": tables });
        // They are sorted already, unless some crate has turned on `preserve_order`.
        json.sort_all_objects();
        return say(harmless_json(&json.to_string()));
    }
    let mut out = output::stdout();
    writeln!(out, "{}, in pages of {page_size} bytes", counted(tables.len() as u64, "table"))?;
    writeln!(out, "{NO_OWNER}")?;
    for table in &tables {
        writeln!(out, "\ntable {:?}", table.name)?;
        output::write_aligned(&mut out, &table_lines(table, page_size))?;
        for index in &table.indexes {
            writeln!(out, "{} index {:?}", index.kind.name(), index.name)?;
            output::write_aligned(&mut out, &index_lines(index, page_size))?;
        }
    }
    Ok(out.flush()?)
}

/// Shows what the database's owner reports of its oldest snapshot.
pub(crate) fn snapshot(path: &Path, as_json: bool) -> Result<()> {
    let inspector = open::inspector(path)?;
    // With no owner, a report is only what a crash has left.
    let has_owner = open::has_owner(path)?;
    let oldest = if has_owner { inspector.oldest_snapshot()? } else { None };
    match oldest {
        _ if as_json => say(json!({ "oldest_snapshot": oldest.map(snapshot_json) })),
        None if has_owner => say("no oldest snapshot: the owner reports none older than a second"),
        None => say(NO_OWNER),
        Some(oldest) => {
            let mut out = output::stdout();
            writeln!(out, "oldest snapshot, held by a transaction that is still open")?;
            output::write_aligned(&mut out, &snapshot_lines(oldest))?;
            Ok(out.flush()?)
        }
    }
}

fn snapshot_json(oldest: SnapshotStats) -> Json {
    json!({
        "age_seconds": oldest.age.as_secs_f64(),
        "held_file_bytes": oldest.held_file_bytes,
        "held_versions": oldest.held_versions,
        "later_writers": oldest.later_writers,
    })
}

fn snapshot_lines(oldest: SnapshotStats) -> Vec<Vec<String>> {
    let versions = counted(oldest.held_versions, "row version");
    let files = HumanBytes(oldest.held_file_bytes);
    vec![
        line("age", counted(oldest.age.as_secs(), "second")),
        line("writers since", oldest.later_writers),
        line("holds back", format!("{versions}, and {files} of unused files")),
    ]
}

fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The metapage holds no rows.
fn table_fill(table: &TableStats, page_size: u64) -> f64 {
    share(table.used_bytes, table.pages.saturating_sub(1) * page_size)
}

fn leaf_fill(tree: &BTreeStats, page_size: u64) -> f64 {
    share(tree.leaf_bytes, tree.leaf_pages * page_size)
}

fn mean_chain_pages(hash: &HashStats) -> f64 {
    1.0 + share(hash.overflow_pages.into(), hash.buckets.into())
}

fn table_json(table: &TableStats, page_size: u64) -> Json {
    json!({
        "name": table.name,
        "rows": table.rows,
        "pages": table.pages,
        "fill": table_fill(table, page_size),
        "large_value_pages": table.large_value_pages,
        "updates": table.updates,
        "hot_updates": table.heap_only_updates,
        "indexes": Vec::from_iter(table.indexes.iter().map(|index| index_json(index, page_size))),
    })
}

fn index_json(index: &IndexStats, page_size: u64) -> Json {
    let IndexStats { name, kind, entries, pages, .. } = index;
    let mut json = json!({ "name": name, "kind": kind.name(), "entries": entries, "pages": pages });
    if let Some(hash) = index.hash {
        json["ntuples"] = hash.ntuples.into();
        json["ffactor"] = hash.ffactor.into();
        json["buckets"] = hash.buckets.into();
        json["overflow_pages"] = hash.overflow_pages.into();
    }
    if let Some(tree) = index.tree {
        json["leaf_pages"] = tree.leaf_pages.into();
        json["levels"] = tree.levels.into();
        json["fill"] = leaf_fill(&tree, page_size).into();
    }
    json
}

fn line(name: &str, value: impl ToString) -> Vec<String> {
    vec![String::new(), name.into(), value.to_string()]
}

fn size(pages: u64, page_size: u64) -> String {
    format!("{} in {}", HumanBytes(pages * page_size), counted(pages, "page"))
}

fn table_lines(table: &TableStats, page_size: u64) -> Vec<Vec<String>> {
    let updates = table.updates;
    let hot = table.heap_only_updates;
    vec![
        line("rows", table.rows),
        line("size", size(table.pages, page_size)),
        line("fill", percent(table_fill(table, page_size))),
        line("large values", size(table.large_value_pages, page_size)),
        line("updates", format!("{updates}, {hot} heap-only ({})", percent(share(hot, updates)))),
    ]
}

fn index_lines(index: &IndexStats, page_size: u64) -> Vec<Vec<String>> {
    let mut lines =
        vec![line("entries", index.entries), line("size", size(index.pages, page_size))];
    if let Some(hash) = &index.hash {
        let load = share(index.entries, u64::from(hash.buckets) * u64::from(hash.ffactor));
        let pages = counted(hash.overflow_pages.into(), "page");
        let mean = mean_chain_pages(hash);
        lines.extend([
            line("buckets", hash.buckets),
            line("fill", format!("{} of {} entries a bucket", percent(load), hash.ffactor)),
            line("overflow", format!("{pages}; the mean chain is {mean:.2} pages long")),
        ]);
    }
    if let Some(tree) = index.tree {
        lines.extend([
            line("levels", tree.levels),
            line("leaf pages", tree.leaf_pages),
            line("fill", percent(leaf_fill(&tree, page_size))),
        ]);
    }
    lines
}
