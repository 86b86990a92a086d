//! Reads every heap and index, to measure it and to find damage, while writers go on.
//!
//! The check decides which rows are visible by one snapshot, and holding that snapshot keeps those
//! rows and their index entries from being removed. It also holds the maintenance lock, which keeps
//! vacuum out, so no slot that an index points to is freed and no B-tree page is deleted. Writers
//! can still add rows, entries and pages, and each structure's own check allows for that.

use latchwork_facade::mark;
use latchwork_facade::sync::{Ordering::Relaxed, unmodelled::Arc};

use super::Tables;
use super::catalog::IndexDef;
use super::definition::IndexKind;
use super::entries::IndexEntries;
use super::executor::{Executor, TxnMode};
use super::indexes::IndexHandle;
use super::key_lookup::has_key;
use super::row::StoredRow;
use super::state::TableReader;
use super::stats::{IndexStats, TableStats};
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::error::{Error, Result, collect_damage};
use latchwork_storage::heap::{HeapSurvey, RowId, RowSet};
use latchwork_storage::index::btree::Span;

/// Reporting stops after this many disagreements between an index and its table, since more would
/// say nothing new.
const MAX_MISMATCHES: usize = 100;

/// Checks the structure of every heap and index, and returns each table's statistics and all the
/// damage found. If `compares` is set, it also decodes every row, compares each index with its
/// table, and checks the buffer pool.
pub(crate) fn inspect(
    executor: &mut Executor,
    compares: bool,
) -> Result<(Vec<TableStats>, Vec<Damage>)> {
    executor.close_tables();
    let tables = Arc::clone(&executor.state().tables);
    tables.active_checks.fetch_add(1, Relaxed);
    let maintenance = tables.maintenance.lock();
    let inspected = inspect_snapshot(executor, &tables, compares);
    drop(maintenance);
    tables.active_checks.fetch_sub(1, Relaxed);
    inspected
}

/// Does the work of `inspect`, in one snapshot. The catalog's own table is checked too, but left
/// out of the statistics.
fn inspect_snapshot(
    executor: &mut Executor,
    tables: &Tables,
    compares: bool,
) -> Result<(Vec<TableStats>, Vec<Damage>)> {
    let mut found = Vec::new();
    if collect_damage(executor.begin(TxnMode::Snapshot, None), &mut found)?.is_none() {
        return Ok((Vec::new(), found));
    }
    let catalog = Arc::clone(&executor.catalog);
    let has_own_table = executor.state().txn.snapshot.catalog.0 > 0;
    let own_table = has_own_table.then_some(&tables.catalog_table);
    let mut stats = Vec::new();
    let outcome = own_table.into_iter().chain(catalog.tables()).try_for_each(|def| {
        let table = executor.state().reader(def);
        let inspected = table.and_then(|mut table| inspect_table(&mut table, compares, &mut found));
        let is_users = def.stored.id != latchwork_storage::txn::TableId::CATALOG;
        collect_damage(inspected, &mut found).map(|it| stats.extend(it.filter(|_| is_users)))
    });
    executor.abort();
    if compares {
        found.extend(tables.engine.pool.check());
    }
    outcome.map(|()| (stats, found))
}

fn inspect_table(
    table: &mut TableReader<'_>,
    compares: bool,
    found: &mut Vec<Damage>,
) -> Result<TableStats> {
    let rows = table.rows.heaps.rows.check(table.rows.session, table.rows.txn, found)?;
    let large = table.rows.heaps.large_values.check(table.rows.session, table.rows.txn, found)?;
    let def = table.rows.def;
    let mut indexes = Vec::new();
    // Only the indexes with no damage of their own are compared with the rows.
    let mut sound = Vec::new();
    for index in &def.indexes {
        let before = found.len();
        let mut visible_entries = 0;
        let checked = inspect_index(table, index, (&rows, &mut visible_entries), found);
        indexes.extend(collect_damage(checked, found)?);
        sound.extend((found.len() == before).then_some((index, visible_entries)));
    }
    if compares {
        compare_with_rows(table, &rows, &large, sound, found)?;
    }
    let tally = table.rows.heaps.rows.tally();
    Ok(TableStats {
        name: def.name().into(),
        rows: rows.visible_count,
        pages: rows.pages,
        used_bytes: rows.used_bytes,
        large_value_pages: large.pages - 1,
        held_versions: rows.held_versions,
        held_bytes: rows.held_bytes + large.held_bytes,
        updates: tally.updates,
        heap_only_updates: tally.heap_only_updates,
        indexes,
    })
}

/// Checks an index's structure, and that each entry points to a root in the heap. Adds to
/// `visible_entries` the number of entries whose row is visible.
fn inspect_index(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    (rows, visible_entries): (&HeapSurvey, &mut u64),
    found: &mut Vec<Damage>,
) -> Result<IndexStats> {
    let name = index.index.name.clone();
    let kind = index.index.kind;
    let mut unknown_rows = RowSet::default();
    let pages = table.rows.session.pool.files.page_count(index.file)?.unwrap_or(0);
    let mut stats = IndexStats { name, kind, entries: 0, pages, tree: None, hash: None };
    let mut visit = |row: u64| {
        stats.entries += 1;
        *visible_entries += u64::from(rows.visible.contains(row));
        let is_known = !rows.damaged_pages.contains(RowId(row).page().0.into());
        if is_known && !rows.roots.contains(row) {
            unknown_rows.insert(row);
        }
    };
    let engine = &table.indexes.tables.engine;
    let is_on_standby = table.rows.txn.snapshot.is_on_standby;
    match table.indexes.get(index)? {
        IndexHandle::Hash(hash, shared) => {
            // The metapage's entry count can be verified only if no part of it is held elsewhere,
            // by another connection or by the primary, and none has been lost.
            let is_count_whole =
                || shared.index.has_one_handle() && !is_on_standby && !engine.has_lost_counts();
            let pending = || is_count_whole().then_some(0);
            found.extend(hash.check(pending, &mut |row| visit(row.0))?);
            stats.hash = collect_damage(hash.stats(), found)?;
        }
        IndexHandle::Tree(tree) => {
            let (shape, damage) = tree.check()?;
            if damage.is_empty() {
                tree.read_all(Span::new(&[], None), &mut |_, row| visit(row))?;
            }
            stats.tree = Some(shape);
            stats.entries = shape.entries;
            found.extend(damage);
        }
    }
    // An entry that points to no root in the survey may belong to a row inserted since. A row goes
    // into the heap before its entries (rule 1 in `table`), so such a row is found by looking
    // again.
    let mut dangling = Vec::new();
    for row in unknown_rows.map(RowId) {
        if dangling.len() == MAX_MISMATCHES {
            break;
        } else if table.rows.heaps.rows.has_root(table.rows.session, row)? {
            mark!("check met a newer row");
        } else {
            dangling.push(row);
        }
    }
    found.extend(dangling.into_iter().map(|row| {
        let slot = row.slot();
        let page = row.page().0;
        let detail =
            format!("index {:?} names slot {slot} of page {page}, where no row starts", stats.name);
        Damage::in_file(index.file, Rule::IndexMatchesTable, detail)
    }));
    Ok(stats)
}

/// Checks that each index has exactly the entries that the visible rows call for, and that no chunk
/// of a large value has leaked.
///
/// Each of `indexes` comes with its number of entries for visible rows. If every expected entry is
/// found and the numbers agree, the index has no extra ones.
fn compare_with_rows(
    table: &mut TableReader<'_>,
    rows: &HeapSurvey,
    large: &HeapSurvey,
    mut indexes: Vec<(&IndexDef, u64)>,
    found: &mut Vec<Damage>,
) -> Result<()> {
    let before = found.len();
    let mut expected = vec![0; indexes.len()];
    let mut chunks = 0;
    for root in rows.visible.clone().map(RowId) {
        let mut row = table.rows.fetch(root)?.ok_or_else(|| table.rows.undecodable(root))?;
        let read = count_chunks(table, &mut row).and_then(|count| {
            chunks += count;
            table.rows.decode_all(row)
        });
        let Some(values) = collect_damage(read, found)? else { continue };
        for ((index, _), expected) in indexes.iter().zip(&mut expected) {
            let entries = index.entries(&values).map_err(|_| table.rows.undecodable(root))?;
            *expected += entries.iter().count() as u64;
            if found.len() < before + MAX_MISMATCHES {
                collect_damage(require_entries(table, index, root, &entries), found)?;
            }
        }
    }
    if found.len() > before {
        return Ok(());
    }
    for ((index, present), expected) in indexes.drain(..).zip(expected) {
        if present != expected {
            let name = &index.index.name;
            let detail =
                format!("index {name:?} has {present} entries for live rows, not {expected}");
            found.push(Damage::in_file(index.file, Rule::IndexMatchesTable, detail));
        }
    }
    if chunks != large.visible_count && rows.damaged_pages.is_empty() {
        let detail = format!("it has {} chunks, and its rows use {chunks}", large.visible_count);
        found.push(Damage::in_file(table.rows.heaps.large_values.file, Rule::NoLeakedPage, detail));
    }
    Ok(())
}

/// Returns how many chunks of the large-value heap the row uses.
fn count_chunks(table: &TableReader<'_>, row: &mut StoredRow) -> Result<u64> {
    table.rows.load_spilled_image(row)?;
    let fields = table.rows.fields_of(&row.image, row.place.version)?;
    let mut count = 0;
    for pointer in fields.iter().filter_map(|field| field.pointer()).chain(row.spill) {
        let heap = &table.rows.heaps.large_values;
        let by = (table.rows.session, table.rows.txn);
        heap.read_large(by, (pointer.first, pointer.stored), |_, _| count += 1)?;
    }
    Ok(count)
}

/// Fails if the index lacks any of the row's `entries`, or if an earlier visible row has the same
/// unique key.
fn require_entries(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    root: RowId,
    entries: &IndexEntries,
) -> Result<()> {
    let page = table.rows.heaps.rows.page_of(root);
    let name = &index.index.name;
    let broken = |rule, what| {
        Error::from(
            page.damage(rule, format!("the row in slot {} {what} index {name:?}", root.slot())),
        )
    };
    for (key, payload) in entries.iter() {
        let mut is_there = false;
        match table.indexes.get(index)? {
            IndexHandle::Hash(hash, shared) => {
                hash.lookup(shared.index.code_of(key), &mut |row| is_there |= row.0 == root.0)?;
            }
            IndexHandle::Tree(tree) => {
                tree.read_all(Span::of_entry(key, root.0), &mut |item, _| {
                    is_there |= item.payload == payload
                })?;
            }
        }
        if !is_there {
            return Err(broken(Rule::IndexMatchesTable, "lacks its entry in"));
        }
    }
    if let Some(key) = entries.unique_key(index) {
        // A `RowScan` is not used here: it would remove the dead entries that it passes, and a
        // check must write nothing.
        let mut holders = Vec::new();
        table.indexes.get(index)?.for_each_root(key, |other| holders.push(other))?;
        for other in holders.into_iter().take_while(|&other| other != root) {
            if let Some(mut row) = table.rows.fetch(other)?
                && (index.index.kind != IndexKind::Hash
                    || has_key(table.rows, &mut row, index, key)?)
            {
                return Err(broken(Rule::KeysUnique, "shares its key with another in"));
            }
        }
    }
    Ok(())
}
