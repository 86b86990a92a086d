//! Sequences of operations with crashes and a standby, against the properties' models. The ranges
//! are those of the properties' strategies.

use arbitrary::{Arbitrary, Result, Unstructured};
use latchwork::Durability;
use latchwork_harness::Fault;
use latchwork_proptests::tables::{self, Change, Ending, FILTERS, IDS, INDEXES, Machine, Reached};
use latchwork_proptests::tables::{Row, Statement};
use latchwork_proptests::{self as index, CONNECTIONS, Kind, Pair};
use latchwork_storage::index::hash::HashShape;

use crate::Seen;

const MAX_STEPS: usize = 40;

#[derive(Debug)]
pub(crate) enum Input {
    Table(tables::Setting, Vec<tables::Step>),
    Index(index::Setting, Vec<index::Step>),
}

impl Arbitrary<'_> for Input {
    fn arbitrary(input: &mut Unstructured<'_>) -> Result<Self> {
        Ok(match input.arbitrary()? {
            true => Self::Table(table_setting(input)?, to_the_end(input, table_step)?),
            false => Self::Index(index_setting(input)?, to_the_end(input, index_step)?),
        })
    }
}

type Draw<T> = fn(&mut Unstructured<'_>) -> Result<T>;

fn to_the_end<T>(input: &mut Unstructured<'_>, draw: Draw<T>) -> Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| draw(input))).take(MAX_STEPS).collect()
}

fn up_to<T>(most: usize, input: &mut Unstructured<'_>, draw: Draw<T>) -> Result<Vec<T>> {
    (0..input.int_in_range(1..=most)?).map(|_| draw(input)).collect()
}

fn seed(input: &mut Unstructured<'_>) -> Result<u64> {
    input.int_in_range(0..=255)
}

fn table_setting(input: &mut Unstructured<'_>) -> Result<tables::Setting> {
    Ok(tables::Setting {
        page_size: 1024,
        fillfactor: input.int_in_range(30..=100)?,
        heap_only_updates: input.ratio(4u8, 5)?,
        has_tiny_nodes: input.ratio(4u8, 5)?,
        // Two at first, since each costs time. Steps add more.
        indexes: 1 << input.choose_index(INDEXES.len())?
            | 1 << input.choose_index(INDEXES.len())?,
    })
}

fn text(input: &mut Unstructured<'_>) -> Result<(usize, bool)> {
    Ok((*input.choose(&[0, 3, 7, 11, 120, 210, 390, 2500])?, input.arbitrary()?))
}

fn row(input: &mut Unstructured<'_>) -> Result<Row> {
    let id = input.int_in_range(IDS.start..=IDS.end - 1)?;
    let a = input.int_in_range(0..=6)?;
    let b = input.int_in_range(0..=9)?;
    let tags = input.arbitrary::<u8>()?;
    let tags = (0..5).filter(|tag| tags >> tag & 1 == 1).collect();
    Ok(Row { id, a: (a < 6).then_some(a), b, text: text(input)?, name: b % 3, size: 0, tags })
}

fn statement(input: &mut Unstructured<'_>) -> Result<Statement> {
    let filter = |input: &mut Unstructured<'_>| input.choose_index(FILTERS.len());
    Ok(match input.int_in_range(0..=15u8)? {
        0..=1 => Statement::Insert(row(input)?),
        2..=4 => Statement::UpsertRun(row(input)?, input.int_in_range(1..=24)?),
        5..=9 => Statement::Update(filter(input)?, *input.choose(&Change::PLAIN)?),
        10 => Statement::Update(filter(input)?, text(input).map(|it| Change::SetText(it.0, it.1))?),
        11 => Statement::Delete(filter(input)?),
        12 => Statement::DeleteId(input.int_in_range(IDS.start..=IDS.end - 1)?),
        13 => Statement::Vacuum,
        14 => Statement::Checkpoint,
        _ => Statement::Ship,
    })
}

fn table_step(input: &mut Unstructured<'_>) -> Result<tables::Step> {
    match input.int_in_range(0..=11u8)? {
        11 => up_to(5, input, plain_table_step).map(tables::Step::Holding),
        _ => plain_table_step(input),
    }
}

fn plain_table_step(input: &mut Unstructured<'_>) -> Result<tables::Step> {
    use tables::Step;
    let ending = match input.int_in_range(0..=23u8)? {
        0..=9 => Ending::Commit,
        10..=11 => Ending::RollBack,
        12..=14 => Ending::Crash { after: input.int_in_range(0..=39)?, seed: seed(input)? },
        15 => return Ok(Step::ToggleIndex(input.choose_index(INDEXES.len())?)),
        16 => return Ok(Step::AddColumn),
        17 => return Ok(Step::Vacuum),
        18 => return Ok(Step::BackgroundStep),
        19 => return Ok(Step::Compact),
        20 => return Ok(Step::Reopen),
        21 => return Ok(Step::Ship),
        22 => return Ok(Step::CrashStandby(seed(input)?)),
        _ => return Ok(Step::Failover),
    };
    Ok(Step::Transaction(up_to(3, input, statement)?, ending))
}

fn index_setting(input: &mut Unstructured<'_>) -> Result<index::Setting> {
    let kind = match input.arbitrary()? {
        true => Kind::Hash(HashShape {
            entries_per_page: input.int_in_range(1..=3)?,
            slots_per_bitmap: input.int_in_range(2..=11)?,
            extension: input.int_in_range(1..=4)?,
            ..HashShape::new(input.int_in_range(50..=100)?, input.int_in_range(0..=3)?)
        }),
        false => Kind::Tree { items_per_node: input.int_in_range(3..=4)? },
    };
    Ok(index::Setting {
        page_size: 1024,
        frames: input.int_in_range(8..=39)?,
        durability: *input.choose(&[
            Durability::Synced,
            Durability::Written,
            Durability::Buffered,
        ])?,
        checkpoint_bytes: *input.choose(&[1 << 30, 1 << 12])?,
        kind,
    })
}

fn index_step(input: &mut Unstructured<'_>) -> Result<index::Step> {
    use index::Step;
    let connection = input.choose_index(CONNECTIONS)?;
    Ok(match input.int_in_range(0..=23u8)? {
        0..=8 => Step::Insert {
            connection,
            key: input.int_in_range(0..=63)?,
            stride: input.int_in_range(0..=1)?,
            count: input.int_in_range(1..=6)?,
        },
        9..=11 => Step::Delete {
            connection,
            pick: input.choose_index(256)?,
            is_contended: input.arbitrary()?,
        },
        12..=13 => Step::Vacuum { connection, keep: *input.choose(&[1, 2, 3, 1000])? },
        14 => Step::Reconnect { connection },
        15 => Step::Checkpoint,
        16 => Step::RecreateIndex,
        17 => Step::Reopen,
        18..=19 => Step::Fault {
            fault: *input.choose(Fault::ALL)?,
            after: input.int_in_range(0..=11)?,
            seed: seed(input)?,
        },
        20 => Step::CrashPrimary { seed: seed(input)? },
        21 => Step::CrashStandby { after: input.int_in_range(0..=29)?, seed: seed(input)? },
        22 => Step::Ship,
        _ => Step::Failover,
    })
}

pub(crate) fn run(input: Input, seen: &mut Seen) {
    match input {
        Input::Table(setting, steps) => {
            let mut reached = Reached::default();
            Machine::new(&setting, &mut reached).run(&steps);
            let counts = [
                (reached.heap_only_updates, "a heap-only update"),
                (reached.other_updates, "an update of indexes"),
                (reached.commits_lost_to_a_crash, "a commit lost to a crash"),
                (reached.standby_snapshots_served, "a snapshot served by the standby"),
            ];
            counts.iter().filter(|it| it.0 > 0).for_each(|it| seen.note(it.1));
        }
        Input::Index(setting, steps) => {
            let mut pair = Pair::new(&setting, true);
            pair.run(&steps);
            pair.redone.iter().for_each(|edit| seen.note(format_args!("redid {edit}")));
        }
    }
}
