//! Planned queries and expressions, racing with a writer and with changes of definition.
//!
//! [`assorted`] has the table, the transaction that revises it, and the expected answers.

use latchwork::{Connection, Database, Index, Table, Type};
use latchwork_harness::{Bug, Cast, Outcome, Play, Scenario, Suite, ensure, reached};

use crate::fixture::OrBroken;
use crate::fixture::assorted::{self, AGREEMENT, ISOLATION, ITEMS, View, expect_refusal};

type Questions = fn(&View<'_>) -> Outcome;

pub(super) fn add(suite: &mut Suite) {
    const SIDES: &[&str] = &["read before the revision", "read after the revision"];
    suite
        .scenario(
            Scenario::new(
                "inverted/queries-vs-writer",
                "Queries through every kind of index see all of a revision or none of it",
                || {
                    let ask: Questions =
                        |view| view.ask_planned_queries().and_then(|()| view.ask_for_ranges());
                    against_revision(ask, |_| Ok(()))
                },
            )
            .pct(16)
            .marks(SIDES),
        )
        .scenario(
            Scenario::new(
                "txn/expressions-vs-writer",
                "Every operator reads a row that is rewritten, after many refused statements",
                || against_revision(|view| view.ask_for_values(), assorted::make_mistakes),
            )
            .pct(12)
            .marks(SIDES),
        )
        .bug(
            Bug::new("inverted/recheck-skipped", "A row that an index finds is not filtered")
                .caught_by("generated/queries-vs-changes", "matches-the-model")
                .caught_by("generated/faults-in-queries", "matches-the-model")
                .caught_by("inverted/queries-vs-writer", AGREEMENT)
                .caught_by("txn/expressions-vs-writer", AGREEMENT),
        )
        .scenario(
            Scenario::new(
                "heap/queries-vs-definitions",
                "A reader plans with its snapshot's definitions, while they change or are refused",
                against_definitions,
            )
            .pct(24)
            .marks(&["read the old definitions", "read the new definitions"]),
        )
        .bug(
            Bug::new(
                "heap/parsed-definition-kept",
                "A table's parsed definition is reused for as long as its name is the same",
            )
            .caught_by("generated/definitions", "matches-the-model")
            .caught_by("heap/queries-vs-definitions", ISOLATION),
        );
}

/// A writer runs `first` and then the revision, in one transaction. A reader runs `ask`, and its
/// answers must all be from before the revision or all from after it.
fn against_revision(
    ask: Questions,
    first: fn(&mut latchwork::Transaction<'_>) -> Outcome,
) -> Outcome<Cast> {
    Play::new(assorted::open()?)
        .actor("writer", move |database| {
            let mut connection = database.connect();
            let mut transaction = connection.begin()?;
            first(&mut transaction)?;
            assorted::revise(&mut transaction)?;
            transaction.commit().or_broken()
        })
        .actor("reader", move |database| {
            let mut connection = database.connect();
            let transaction = connection.begin()?;
            let view = View::of(&transaction)?;
            reached(match view.is_revised {
                true => "read after the revision",
                false => "read before the revision",
            });
            ask(&view)
        })
        .check(|database| {
            assorted::audit(&database)?;
            let is_revised = View::of(&database.connect().begin()?)?.is_revised;
            ensure!(is_revised, ISOLATION, "the revision is lost");
            Ok(())
        })
}

/// Tries invalid changes of definition, and checks the error that each gives.
fn refused_definitions(it: &mut Connection) -> Outcome {
    let tree = Index::btree("new");
    let table = Table::new("new").column("a", Type::Text);
    for (outcome, kind) in [
        (it.create_table(&Table::new("new")), "LimitReached"),
        (it.create_table(&table.column("a", Type::Bool)), "AlreadyExists"),
        (it.create_index(ITEMS, &tree), "InvalidOption"),
        (it.create_index(ITEMS, &Index::hash("new").on("n").include("x")), "InvalidOption"),
        (it.create_index(ITEMS, &Index::inverted("new").on("n")), "TypeMismatch"),
        (it.create_index(ITEMS, &tree.clone().on("n").include("absent")), "NotFound"),
        (it.create_index(ITEMS, &tree.on("flag").unique()), "DuplicateKey"),
        (it.rename("x", ITEMS), "AlreadyExists"),
        (it.rename("x", ""), "LimitReached"),
        (it.rename("absent", "new"), "NotFound"),
        (it.add_column(ITEMS, "lower(name)", Type::Text), "InvalidOption"),
    ] {
        expect_refusal(outcome, kind, "a definition")?;
    }
    Ok(())
}

/// Returns how many of the four changes in [`against_definitions`] a new snapshot sees, and checks
/// that its queries find the right rows. The changes commit one by one, so it must see the first
/// few and none of the rest.
fn read_definitions(database: &Database) -> Outcome<usize> {
    let mut connection = database.connect();
    let transaction = connection.begin()?;
    let view = View::of(&transaction)?;
    let table = transaction.tables().remove(0);
    let by_new = view.query("doc->>'s' = 'hi' OR doc->>'s' IS NULL AND flag");
    let by_old = view.query("tags @> '{y}'");
    let changes = [
        table.columns.iter().any(|column| column.name == "note"),
        transaction.explain(&by_new)?.index() == Some("greeting"),
        transaction.explain(&by_old)?.index().is_none(),
        table.name == "things",
    ];
    let count = changes.iter().take_while(|&&is_made| is_made).count();
    ensure!(!changes[count..].contains(&true), ISOLATION, "the changes seen are {changes:?}");
    view.expect(&by_new, "14", "")?;
    view.expect(&by_old, "2", "")?;
    if count > 0 {
        view.expect(&view.query("note IS NULL"), "1234", "")?;
    }
    Ok(count)
}

/// An owner adds a column, builds an index, drops another and renames the table. A reader looks
/// twice, and must not see fewer of those changes the second time.
fn against_definitions() -> Outcome<Cast> {
    Play::new(assorted::open()?)
        .actor("owner", |database| {
            let mut it = database.connect();
            it.add_column(ITEMS, "note", Type::Text)?;
            let count = read_definitions(database)?;
            ensure!(count == 1, ISOLATION, "its own new column counts as {count} changes");
            it.create_index(ITEMS, &Index::btree("greeting").on("doc->>'s'"))?;
            refused_definitions(&mut it)?;
            it.drop_index("tags")?;
            it.rename(ITEMS, "things").or_broken()
        })
        .actor("reader", |database| {
            let counts = [read_definitions(database)?, read_definitions(database)?];
            ensure!(counts.is_sorted(), ISOLATION, "the changes seen went back: {counts:?}");
            reached(match counts[1] {
                0 => "read the old definitions",
                _ => "read the new definitions",
            });
            Ok(())
        })
        .check(|database| {
            assorted::audit(&database)?;
            let count = read_definitions(&database)?;
            ensure!(count == 4, ISOLATION, "only {count} changes were made");
            Ok(())
        })
}
