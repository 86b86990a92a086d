//! A standby's replay and promotion, racing with the other calls that its handle offers: reads,
//! checks, syncs and checkpoints.

use latchwork::{Connection, IndexKind};
use latchwork_harness::{Bug, Cast, DATA_RACE, Outcome, Play, Scenario, Suite, Weakening};

use crate::fixture::OrBroken;
use crate::fixture::isolation::TableOp::{Delete, Get, Insert, Scan};
use crate::fixture::pair::StandbyPair;
use crate::fixture::table::{TABLE, TableLayout, audit, commit};
use crate::fixture::{locked, no_damage};

pub(super) fn add(suite: &mut Suite) {
    let mut add = |name, about, focus, bug: Bug, rule, set_up: fn() -> Outcome<Cast>| {
        suite.scenario(Scenario::new(name, about, set_up).dfs(2).focus(focus));
        suite.bug(bug.caught_by(name, rule));
    };
    let unlocked = |name, about, label| Bug::new(name, about).weakens(Weakening::SkipLock(label));
    add(
        "standby/check-vs-replay",
        "A standby is checked and checkpointed during replay",
        &[],
        unlocked("standby/check-during-replay", "A check does not keep replay out", "maintenance"),
        "unexpected-error",
        || {
            Play::new(StandbyPair::open(&TableLayout::TWO_ROWS)?)
                .actor("primary and replay", |pair| {
                    pair.advance(&[|it| commit(it, &[Delete(1), Insert(5)]), Connection::vacuum])
                })
                .actor("admin", |pair| {
                    no_damage(&pair.replica.connect().check().or_broken()?)?;
                    // Replay may go on once the check has ended, and make this scan too old.
                    pair.read(&[Scan])?;
                    Ok(pair.replica.checkpoint()?)
                })
                .check(|pair| sound(&pair))
        },
    );
    add(
        "standby/opening-vs-replay",
        "A reader opens a table and its index while replay changes their metapages",
        &["redone page"],
        unlocked(
            "standby/metapage-unlatched",
            "A heap's metapage is read unlatched",
            "heap metapage",
        ),
        DATA_RACE,
        || {
            let layout = TableLayout {
                rows: 4,
                padding: 200,
                by_id: IndexKind::Hash,
                ..TableLayout::TWO_ROWS
            };
            Play::new(StandbyPair::unread(&layout)?)
                .actor("primary and replay", |pair| {
                    pair.advance(&[|it| {
                        it.retrying(|it| it.insert(TABLE, (5, 5, 0, &PADDING[..])))
                    }])
                })
                .actor("reader", |pair| pair.read(&[Get(1)]))
                .check(|pair| sound(&pair))
        },
    );
    add(
        "standby/promotion-vs-reader",
        "A standby is read, synced and checkpointed while it is promoted",
        &[],
        unlocked(
            "standby/promotion-unlocked",
            "Promotion does not keep checkpoints out",
            "checkpoint",
        ),
        DATA_RACE,
        || {
            Play::new(StandbyPair::open(&TableLayout::TWO_ROWS)?)
                .actor("promoter", |pair| {
                    let standby = locked(&pair.standby).take().expect("one actor has it");
                    standby.promote().map(drop).or_broken()
                })
                .actor("reader", |pair| {
                    pair.read(&[Get(1)])?;
                    pair.replica.sync().and_then(|()| pair.replica.checkpoint()).or_broken()
                })
                .check(|pair| {
                    commit(&mut pair.replica.connect(), &[Insert(5)]).or_broken()?;
                    sound(&pair)
                })
        },
    );
}

/// Padding that does not fit in the room that four padded rows leave in their page, so that
/// inserting it extends the heap.
const PADDING: [u8; 150] = [0; 150];

fn sound(pair: &StandbyPair) -> Outcome {
    audit(&pair.replica).map(drop)
}
