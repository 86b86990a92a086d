//! Counts what each of the benchmark's transactions shares with another connection's, which is
//! what many cores would contend for. Two connections take turns on one thread.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use latchwork::{Connection, Database, Durability, Index, IndexKind, Options, Result, Table, Type};
use latchwork_facade::model::{self, Access, Backend, Scheduler, Site, Touch};

const ROWS: u64 = 1_000_000;
const TRANSACTIONS: u64 = 50_000;
/// Rarer than this in a transaction is in the totals, and not listed.
const MIN_LISTED: f64 = 0.05;

#[derive(Default)]
struct Uses {
    name: &'static str,
    is_latch: bool,
    /// A bit for each connection.
    users: u8,
    last_writer: Option<u64>,
    writers: u64,
    exclusive: u64,
}

impl Uses {
    /// A latch lies beside its frame's state, and the registry's counters beside its lock.
    fn has_own_line(&self) -> bool {
        let counters = [
            "next id",
            "snapshot generation",
            "logged commits",
            "visible commits",
            "superseded count",
        ];
        !self.is_latch && !counters.contains(&self.name)
    }
}

#[derive(Default)]
struct Counter {
    transaction: Cell<u64>,
    by_address: RefCell<HashMap<usize, Uses>>,
}

impl Backend for Counter {
    fn let_through(&self, access: Access<'_>, touch: Touch) {
        let mut all = self.by_address.borrow_mut();
        let transaction = self.transaction.get();
        let uses = all.entry(std::ptr::from_ref(access.object).addr()).or_default();
        uses.name = access.label.name();
        uses.is_latch = access.label.is_latch();
        uses.users |= 1 << (transaction % 2);
        uses.exclusive += u64::from(matches!(touch, Touch::Lock(hold) if hold.is_exclusive()));
        if touch != Touch::Load && uses.last_writer.replace(transaction) != Some(transaction) {
            uses.writers += 1;
        }
    }

    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        None
    }

    fn actor(&self) -> usize {
        0
    }

    fn is_armed(&self, _: &str) -> bool {
        false
    }

    fn mark(&self, _: &'static str, _: Site) {}

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        panic!("{rule}: {message}");
    }
}

impl Counter {
    /// The mean for a transaction over the objects that both connections used, and its parts.
    fn mean(&self, count: impl Fn(&Uses) -> u64) -> String {
        let mut by_name = BTreeMap::<_, f64>::new();
        for uses in self.by_address.borrow().values().filter(|uses| uses.users == 0b11) {
            *by_name.entry(uses.name).or_default() += count(uses) as f64 / TRANSACTIONS as f64;
        }
        let listed = by_name.iter().filter(|part| *part.1 >= MIN_LISTED);
        let parts = Vec::from_iter(listed.map(|(name, mean)| format!("{name} {mean:.1}")));
        format!("{:5.1}  {}", by_name.values().sum::<f64>(), parts.join(", "))
    }
}

fn key(number: u64) -> i64 {
    fastrand::Rng::with_seed(number).i64(..)
}

fn insert(connection: &mut Connection, numbers: std::ops::Range<u64>) -> Result<()> {
    let rows = || numbers.clone().map(|number| (key(number), &[0u8; 16]));
    connection.retrying(|transaction| transaction.insert_all("job", rows()))
}

type Work = fn(&mut Connection, u64) -> Result<()>;

fn measure(name: &str, kind: IndexKind, work: Work) -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    // With no checkpoint, the log has no page images.
    let options = Options::default().pool_bytes(1 << 30).checkpoint_bytes(1 << 40);
    let database = Database::open(&directory, &options.durability(Durability::Written))?;
    let mut connections = [(); 2].map(|()| database.connect());
    let counter = Rc::<Counter>::default();
    let table = Table::new("job").required("key", Type::Integer).required("payload", Type::Bytes);
    connections[0].create_table(&table)?;
    connections[0].create_index("job", &Index::new("by_key", kind).on("key"))?;
    insert(&mut connections[0], 0..ROWS)?;

    let log_start = database.engine().pool.log.end().0;
    model::install(Some(counter.clone()));
    for nth in 0..TRANSACTIONS {
        counter.transaction.set(nth);
        work(&mut connections[nth as usize % 2], nth)?;
    }
    model::install(None);
    let log_bytes = (database.engine().pool.log.end().0 - log_start) / TRANSACTIONS;
    println!("{name}, with {log_bytes} bytes of log");
    println!("  exclusive acquisitions {}", counter.mean(|uses| uses.exclusive));
    println!(
        "  cache lines written    {}",
        counter.mean(|it| it.writers * it.has_own_line() as u64)
    );
    Ok(())
}

fn main() -> Result<()> {
    let lookup: Work = |connection, _| {
        let row = connection.begin()?.get("by_key", key(fastrand::u64(..ROWS)))?;
        assert!(row.is_some(), "the row is there");
        Ok(())
    };
    let update: Work = |connection, _| {
        let key = key(fastrand::u64(..ROWS));
        connection.retrying(|it| it.update("by_key", key, [("payload", &[1u8; 16])])).map(drop)
    };
    let insert1: Work = |connection, nth| insert(connection, ROWS + nth..ROWS + nth + 1);
    let insert10: Work =
        |connection, nth| insert(connection, ROWS + 10 * nth..ROWS + 10 * (nth + 1));
    fastrand::seed(1);
    measure("lookup-hash", IndexKind::Hash, lookup)?;
    measure("lookup-btree", IndexKind::BTree, lookup)?;
    measure("insert1-hash", IndexKind::Hash, insert1)?;
    measure("insert10-hash", IndexKind::Hash, insert10)?;
    measure("insert10-btree", IndexKind::BTree, insert10)?;
    measure("update", IndexKind::Hash, update)
}
