//! The cost of an operation, counted in visits to pages, must not grow with the size of the table
//! or with its history.

use latchwork::{IndexKind, Transaction};

use super::*;

const KINDS: [IndexKind; 2] = [IndexKind::BTree, IndexKind::Hash];

/// A database with the table `test (id, value, tags)`, whose vacuum runs only when it is told to.
struct Bench {
    connection: Connection,
    database: Database,
    _directory: TempDir,
}

impl Bench {
    fn new(indexes: &[Index], rows: i64) -> Self {
        let mut options = Options::default().durability(Durability::Buffered).page_size(1024);
        options.background_threads = false;
        let (_directory, database) = open(&options);
        let mut connection = database.connect();
        let table = Table::new("test").required("id", Type::Integer).column("value", Type::Integer);
        connection.create_table(&table.column("tags", "integer[]".parse().unwrap())).unwrap();
        indexes.iter().for_each(|index| connection.create_index("test", index).unwrap());
        connection.retrying(|it| it.insert_all("test", (0..rows).map(row))).unwrap();
        Self { connection, database, _directory }
    }

    /// Runs `work` for each number below `times`, and returns its mean cost, with that of vacuum.
    fn mean_cost(&mut self, times: i64, mut work: impl FnMut(&mut Connection, i64)) -> f64 {
        let tables = self.database.table_layer();
        let visits = |it: &mut Connection| it.executor.page_visits() + tables.vacuum_page_visits();
        let before = visits(&mut self.connection);
        for n in 0..times {
            work(&mut self.connection, n);
            if n % 50 == 49 {
                tables.vacuum_step(&|| false).unwrap();
            }
        }
        (visits(&mut self.connection) - before) as f64 / times as f64
    }

    /// As `mean_cost`, with a transaction for each number.
    fn mean_cost_of_commits(
        &mut self,
        times: i64,
        work: impl Fn(&mut Transaction<'_>, i64),
    ) -> f64 {
        self.mean_cost(times, |connection, n| {
            let mut transaction = connection.begin().unwrap();
            work(&mut transaction, n);
            transaction.commit().unwrap();
        })
    }

    /// Measures `work` while another transaction is open, if `bystander` says so. That one must
    /// still find through `index` what it found at first.
    fn beside(mut self, bystander: Bystander, index: &str, work: impl Fn(&mut Self) -> f64) -> f64 {
        let mut other = self.database.connect();
        other.create_table(&Table::new("other").column("id", Type::Integer)).unwrap();
        let mut old = (bystander != Bystander::None).then(|| other.begin().unwrap());
        if let (Some(old), Bystander::Writer) = (&mut old, bystander) {
            old.insert("other", 1).unwrap();
        }
        let read = |it: &Transaction<'_>| sorted_pairs(it.prefix(index, 0));
        let before = old.as_ref().map(read);
        let cost = work(&mut self);
        assert_eq!(old.as_ref().map(read), before);
        cost
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bystander {
    None,
    Reader,
    Writer,
}

const BYSTANDERS: [Bystander; 3] = [Bystander::None, Bystander::Reader, Bystander::Writer];

fn row(id: i64) -> (i64, i64, Vec<i64>) {
    (id, 0, vec![-1, -2, id])
}

fn by_id(kind: IndexKind) -> Index {
    Index::new("by_id", kind).on("id").unique()
}

fn id_of(row: Option<latchwork::Result<latchwork::Row>>) -> i64 {
    row.unwrap().unwrap().get("id").unwrap()
}

#[track_caller]
fn assert_scales(what: impl std::fmt::Debug, size: i64, cost: impl Fn(i64) -> f64) {
    let [small, large] = [size, 10 * size].map(cost);
    println!("{what:?}: {small:.1} pages, and {large:.1} at ten times the size");
    assert!(large <= 2.0 * small, "{what:?}: {small:.1} pages, and then {large:.1}");
}

#[test]
fn popping_a_queue_costs_the_same_however_much_has_been_popped() {
    for bystander in BYSTANDERS {
        for sign in [1, -1] {
            assert_scales((bystander, sign), 400, |pops| {
                let by_turn = Index::btree("by_turn").on(format!("id * {sign}"));
                let backlog = 5 * pops;
                let pop = |it: &mut Transaction<'_>, n| {
                    it.insert("test", row(backlog + n)).unwrap();
                    let mut rows = it.prefix("by_turn", ()).unwrap();
                    assert_eq!(id_of(if sign > 0 { rows.next() } else { rows.next_back() }), n);
                    assert_eq!(it.delete("by_turn", n * sign).unwrap(), 1);
                };
                let bench = Bench::new(&[by_turn], backlog);
                bench.beside(bystander, "by_turn", |it| it.mean_cost_of_commits(pops, pop))
            });
        }
    }
}

#[test]
fn so_does_taking_any_row_with_a_common_key() {
    let indexes = [
        (Index::btree("pending").on("value"), "value = 0"),
        (Index::hash("pending").on("value"), "value = 0"),
        (Index::inverted("pending").on("tags"), "tags @> ARRAY[-1]"),
    ];
    for (index, filter) in indexes {
        for bystander in [Bystander::None, Bystander::Reader] {
            assert_scales((index.kind, bystander), 300, |pops| {
                let take = |it: &mut Transaction<'_>, _| {
                    let id = id_of(it.query(&all().filter(filter)).unwrap().next());
                    assert_eq!(it.delete("by_id", id).unwrap(), 1);
                };
                let bench = Bench::new(&[by_id(IndexKind::BTree), index.clone()], 5 * pops);
                bench.beside(bystander, "by_id", |it| it.mean_cost_of_commits(pops, take))
            });
        }
    }
}

#[test]
fn so_does_draining_a_queue_in_one_transaction_which_may_then_roll_back() {
    assert_scales("drain", 400, |rows| {
        let mut bench = Bench::new(&[by_id(IndexKind::BTree)], rows);
        let cost = bench.mean_cost(1, |connection, _| {
            let mut it = connection.begin().unwrap();
            for n in 0..rows {
                assert_eq!(id_of(it.prefix("by_id", ()).unwrap().next()), n);
                it.delete("by_id", n).unwrap();
            }
        });
        let after = bench.connection.begin().unwrap();
        assert_eq!(column(after.prefix("by_id", ()).unwrap(), "id"), Vec::from_iter(0..rows));
        cost / rows as f64
    });
}

#[test]
fn a_busy_row_costs_the_same_however_long_its_history() {
    type Change = fn(&mut Transaction<'_>, i64);
    let update: Change = |it, n| assert_eq!(it.update("by_id", 0, [("value", n)]).unwrap().rows, 1);
    let replace: Change = |it, _| {
        assert_eq!(it.delete_where(&all().filter("value = 0")).unwrap(), 1);
        it.insert("test", row(0)).unwrap();
    };
    for kind in KINDS {
        let by_value = Index::btree("by_value").on("value");
        for (name, change, others) in [
            ("heap-only", update, None),
            ("indexed", update, Some(by_value.clone())),
            ("replaced", replace, Some(by_value)),
        ] {
            for bystander in [Bystander::Reader, Bystander::Writer] {
                assert_scales((kind, name, bystander), 300, |changes| {
                    let indexes = Vec::from_iter(others.iter().cloned().chain([by_id(kind)]));
                    let bench = Bench::new(&indexes, 1);
                    bench.beside(bystander, "by_id", |it| it.mean_cost_of_commits(changes, change))
                });
            }
        }
    }
}

#[test]
fn a_row_that_is_added_among_skipped_entries_is_found_and_keeps_its_key() {
    for kind in KINDS {
        let mut bench = Bench::new(&[by_id(kind), Index::new("by_value", kind).on("value")], 600);
        let mut other = bench.database.connect();
        let old = other.begin().unwrap();
        bench.connection.retrying(|it| it.delete_where(&all())).unwrap();
        for id in (0..600).rev().step_by(7) {
            let mut it = bench.connection.begin().unwrap();
            let before = it.count(&all().filter("id >= 0 AND value = 0")).unwrap();
            it.insert("test", row(id)).unwrap();
            assert_fails(it.insert("test", row(id)), "already");
            assert_eq!(it.prefix("by_value", 0).unwrap().count() as u64, before + 1);
            assert_eq!(it.count(&all().filter("id >= 0")).unwrap(), before + 1);
            it.commit().unwrap();
        }
        assert_eq!(old.prefix("by_value", 0).unwrap().count(), 600);
        assert_eq!(old.count(&all().filter("id >= 0")).unwrap(), 600);
    }
}

#[test]
fn a_table_that_was_once_large_costs_no_more_to_vacuum_or_to_scan() {
    for kind in KINDS {
        let drained = |peak| {
            let mut bench = Bench::new(&[by_id(kind)], peak);
            bench.connection.retrying(|it| it.delete_where(&all())).unwrap();
            bench.connection.vacuum().unwrap();
            bench
        };
        let churn = |it: &mut Transaction<'_>, n| {
            it.insert("test", row(n)).and_then(|()| it.delete("by_id", n - 10)).unwrap();
        };
        assert_scales((kind, "vacuum"), 3000, |peak| {
            let mut bench = drained(peak);
            let cost = bench.mean_cost_of_commits(3000, churn);
            assert!(checked_stats(&mut bench.connection).indexes[0].entries < 1500);
            // A hash index cannot shrink, so it is read whole, but seldom.
            let vacuum = bench.database.table_layer().vacuum_page_visits() as f64 / 3000.0;
            if kind == IndexKind::Hash { cost } else { vacuum }
        });
        assert_scales((kind, "scan"), 1000, |peak| {
            drained(peak).mean_cost_of_commits(20, |it, n| {
                it.insert("test", row(n)).unwrap();
                assert_eq!(it.count(&all()).unwrap(), n as u64 + 1);
                assert_eq!(id_of(it.query(&all()).unwrap().next_back()), n);
            })
        });
    }
}

#[test]
fn a_table_with_a_row_left_in_every_page_is_not_read_whole_for_a_few_deletions() {
    let mut bench = Bench::new(&[by_id(IndexKind::BTree)], 100_000);
    bench.connection.retrying(|it| it.delete_where(&all().filter("id % 25 > 0"))).unwrap();
    bench.connection.vacuum().unwrap();
    let pages = bench.connection.stats().unwrap()[0].pages;
    let mut is_vacuumed_after = |deletions: u64| {
        bench.mean_cost_of_commits(deletions as i64, |it, _| {
            it.insert("test", row(-1)).and_then(|()| it.delete("by_id", -1)).unwrap();
        });
        bench.database.table_layer().vacuum_page_visits() > pages
    };
    assert!(!is_vacuumed_after(pages / 2));
    assert!(is_vacuumed_after(700));
}

#[test]
fn the_first_rows_of_a_query_cost_the_same_however_many_follow() {
    let indexes = [Index::hash("by_value").on("value"), Index::inverted("by_tags").on("tags")];
    let filters = [
        "value = 0",
        "value IN (0, 1)",
        "tags @> ARRAY[-1]",
        "tags @> ARRAY[-1, -2]",
        "tags && ARRAY[-1, -2]",
    ];
    let benches = [2000, 20_000].map(|rows| (rows, Bench::new(&indexes, rows)));
    let benches = std::cell::RefCell::new(std::collections::BTreeMap::from(benches));
    for filter in filters {
        let query = all().filter(filter);
        assert_scales(filter, 2000, |rows| {
            let mut benches = benches.borrow_mut();
            let bench = benches.get_mut(&rows).unwrap();
            let it = bench.connection.begin().unwrap();
            assert!(it.explain(&query).unwrap().index().is_some());
            let mut both_ends = it.query(&query).unwrap();
            let mut ids = column(both_ends.by_ref().take(100), "id");
            ids.extend(column(both_ends.by_ref().rev().take(100), "id"));
            ids.extend(column(both_ends, "id"));
            ids.sort_unstable();
            assert_eq!(ids, Vec::from_iter(0..rows));
            drop(it);
            bench.mean_cost_of_commits(1, |it, _| {
                assert_eq!(it.query(&query).unwrap().take(5).count(), 5);
                assert_eq!(it.query(&query).unwrap().rev().take(5).count(), 5);
            })
        });
    }
}

#[test]
fn a_change_of_definition_costs_the_same_however_many_tables_there_are() {
    let table = |name: String| Table::new(name).column("id", Type::Integer);
    for bystander in [Bystander::None, Bystander::Reader] {
        assert_scales(bystander, 20, |tables| {
            let mut bench = Bench::new(&[by_id(IndexKind::BTree)], 1);
            let mut it = bench.connection.begin_exclusive().unwrap();
            (0..tables).for_each(|n| it.create_table(&table(format!("table {n}"))).unwrap());
            it.commit().unwrap();
            bench.database.table_layer().vacuum_step(&|| false).unwrap();
            bench.beside(bystander, "by_id", |bench| {
                let mut other = bench.database.connect();
                let changes = tables / 4 + 45;
                let own = bench.mean_cost(changes, |connection, n| {
                    connection.create_table(&table("new".into())).unwrap();
                    connection.create_index("new", &Index::btree("of new").on("id")).unwrap();
                    connection.rename("new", &format!("new {n}")).unwrap();
                    other.retrying(|it| it.insert(&format!("new {n}"), 1)).unwrap();
                    connection.drop_table(&format!("new {n}")).unwrap();
                });
                own + other.executor.page_visits() as f64 / changes as f64
            })
        });
    }
}

#[test]
fn an_index_is_not_searched_for_a_list_that_names_much_of_the_table() {
    for kind in KINDS {
        let indexes = [by_id(kind), Index::inverted("by_tags").on("tags")];
        let mut bench = Bench::new(&indexes, 12_000);
        for (filter, index) in [("id = ANY($1)", "by_id"), ("tags && $1", "by_tags")] {
            let every = |step| all().filter(filter).bind(Vec::from_iter((0..12_000).step_by(step)));
            let mut cost = |query: &Query| {
                bench.mean_cost_of_commits(1, |it, _| assert_eq!(it.count(query).unwrap(), 4000))
            };
            assert!(cost(&every(3)) <= 2.0 * cost(&every(3).without_index()));
            let it = bench.connection.begin().unwrap();
            assert_eq!(it.explain(&every(10)).unwrap().index(), Some(index));
        }
        let with_other = all().filter("id = ANY($1) AND tags @> ARRAY[7]");
        let with_other = with_other.bind(Vec::from_iter(0..12_000));
        let it = bench.connection.begin().unwrap();
        assert_eq!(it.explain(&with_other).unwrap().index(), Some("by_tags"));
        assert_eq!(column(it.query(&with_other).unwrap(), "id"), [7]);
    }
}

#[test]
fn the_first_rows_in_an_order_and_a_claim_cost_the_same_in_any_table() {
    let last = all().order_by("id DESC").limit(5);
    assert_scales("limit", 2000, |rows| {
        Bench::new(&[by_id(IndexKind::BTree)], rows).mean_cost_of_commits(10, |it, _| {
            assert_eq!(column(it.query(&last).unwrap(), "id")[4], rows - 5);
        })
    });
    assert_scales("claim", 400, |pops| {
        Bench::new(&[by_id(IndexKind::BTree)], 5 * pops).mean_cost_of_commits(pops, |it, n| {
            assert_eq!(id_of(it.claim(&all().order_by("id")).transpose()), n);
            it.delete("by_id", n).unwrap();
        })
    });
}

#[test]
fn an_index_only_read_leaves_the_table_alone() {
    let scattered = Index::btree("scattered").on("id * 7919 % 5000").include("id");
    let mut bench = Bench::new(&[scattered], 5000);
    let mut cost_of = |selected| {
        let query = all().order_by("id * 7919 % 5000").select([selected]);
        let count =
            |it: &mut Transaction<'_>, _| assert_eq!(it.query(&query).unwrap().count(), 5000);
        bench.mean_cost_of_commits(1, count)
    };
    let [_first, fetched, later] = ["id", "value", "id"].map(&mut cost_of);
    assert!(fetched - later > 4900.0, "{later} pages, and {fetched} with a visit for each row");
}

#[test]
fn taking_the_first_row_of_a_scan_costs_the_same_however_many_have_been_taken() {
    let take = |it: &mut Transaction<'_>, n| {
        assert_eq!(id_of(it.claim(&all()).transpose()), n);
        it.delete("by_id", n).unwrap();
    };
    let bench = |pops| Bench::new(&[by_id(IndexKind::BTree)], 8 * pops);
    for bystander in BYSTANDERS {
        assert_scales(bystander, 400, |pops| {
            bench(pops).beside(bystander, "by_id", |it| it.mean_cost_of_commits(pops, take))
        });
    }
    assert_scales("in one transaction", 400, |pops| {
        let take_all = |it: &mut Transaction<'_>, _| (0..pops).for_each(|n| take(it, n));
        bench(pops).mean_cost_of_commits(1, take_all) / pops as f64
    });
}

#[test]
fn work_that_a_transaction_has_undone_does_not_slow_its_later_work() {
    let mean_cost = |indexes: &[Index], steps: i64, step: fn(&mut Transaction<'_>, i64)| {
        let work = |it: &mut Transaction<'_>, _| (0..steps).for_each(|n| step(it, n));
        Bench::new(indexes, steps).mean_cost_of_commits(1, work) / steps as f64
    };
    assert_scales("claims", 300, |jobs| {
        mean_cost(&[by_id(IndexKind::BTree)], jobs, |it, n| {
            assert_eq!(id_of(it.claim(&all().order_by("id")).transpose()), n);
            it.savepoint().unwrap().update("by_id", n, [("value", 1)]).unwrap();
            it.delete("by_id", n).unwrap();
        })
    });
    for kind in KINDS {
        assert_scales((kind, "rolled back"), 300, |inserts| {
            mean_cost(&[by_id(kind)], inserts, |it, _| {
                it.savepoint().unwrap().insert("test", row(-1)).unwrap()
            })
        });
        assert_scales((kind, "refused"), 300, |inserts| {
            let first = Index::new("first", kind).on("id + value").unique();
            mean_cost(&[first, by_id(kind)], inserts, |it, _| {
                assert_fails(it.insert("test", (0, -1)), "by_id")
            })
        });
    }
}

#[test]
fn an_index_whose_first_rows_are_all_rejected_does_not_delay_the_first_that_pass() {
    let scattered = [Index::btree("scattered").on("id * 7919 % 1000")];
    let dearest = all().filter("id * 7919 % 1000 > 0 AND id * 7919 % 1000 / 800 = 1");
    assert_scales("limit", 2000, |rows| {
        let mut bench = Bench::new(&scattered, rows);
        let transaction = bench.connection.begin().unwrap();
        let expected = sorted_pairs(transaction.query(&dearest.clone().without_index()));
        assert_eq!(sorted_pairs(transaction.query(&dearest)), expected);
        drop(transaction);
        bench.mean_cost_of_commits(1, |it, _| {
            assert_eq!(it.query(&dearest.clone().limit(10)).unwrap().count(), 10)
        })
    });
}

#[test]
fn an_order_from_an_index_is_given_up_if_few_rows_pass() {
    let mut bench = Bench::new(&[Index::btree("scattered").on("id * 7919 % 5000")], 5000);
    let none = all().filter("id * 7919 % 5000 >= 0 AND value = 1").order_by("id * 7919 % 5000");
    let cost =
        bench.mean_cost_of_commits(1, |it, _| assert_eq!(it.query(&none).unwrap().count(), 0));
    assert!(cost < 3000.0, "{cost} pages, where a fetch of each row is 5000");
}
