//! Many threads move money between accounts, and none is ever made or lost.
//!
//! It shows a connection for each thread, `retrying`, and an error of the program's own that rolls a
//! transaction back.
//!
//! ```sh
//! cargo run --example transfers
//! ```

#![allow(
    clippy::disallowed_methods,
    reason = "Latchwork's own lint, for code that is model-checked"
)]

use latchwork::{Connection, Database, Index, Options, Query, Table, Transaction, Type};

const ACCOUNTS: i64 = 10;
const OPENING_BALANCE: i64 = 100;

#[derive(Debug)]
enum TransferError {
    NoSuchAccount(i64),
    InsufficientFunds,
    Database(latchwork::Error),
}

/// This lets `retrying` return it.
impl From<latchwork::Error> for TransferError {
    fn from(error: latchwork::Error) -> Self {
        Self::Database(error)
    }
}

fn balance(transaction: &Transaction<'_>, id: i64) -> Result<i64, TransferError> {
    let row = transaction.get("accounts_by_id", id)?.ok_or(TransferError::NoSuchAccount(id))?;
    Ok(row.get("balance")?)
}

/// Transactions are serializable, so no other transfer can spend the money between the test and the
/// update. If one tries, one of the two conflicts, and `retrying` runs its closure again.
fn transfer(
    connection: &mut Connection,
    from: i64,
    to: i64,
    amount: i64,
) -> Result<(), TransferError> {
    connection.retrying(|transaction| {
        let available = balance(transaction, from)?;
        if available < amount {
            return Err(TransferError::InsufficientFunds);
        }
        transaction.update("accounts_by_id", from, [("balance", available - amount)])?;
        let held = balance(transaction, to)?;
        transaction.update("accounts_by_id", to, [("balance", held + amount)])?;
        Ok(())
    })
}

/// The table, its index and its rows appear together or not at all.
fn open_accounts(connection: &mut Connection) -> latchwork::Result<()> {
    let mut transaction = connection.begin_exclusive()?;
    let accounts =
        Table::new("accounts").required("id", Type::Integer).required("balance", Type::Integer);
    transaction.create_table(&accounts)?;
    transaction.create_index("accounts", &Index::hash("accounts_by_id").on("id").unique())?;
    transaction.insert_all("accounts", (0..ACCOUNTS).map(|id| (id, OPENING_BALANCE)))?;
    transaction.commit()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let database = Database::open(&directory, &Options::default())?;
    open_accounts(&mut database.connect())?;

    std::thread::scope(|threads| {
        for thread in 1..=4 {
            let mut connection = database.connect();
            threads.spawn(move || {
                for n in 0..50 {
                    match transfer(&mut connection, n % ACCOUNTS, n * thread % ACCOUNTS, 30) {
                        Ok(()) | Err(TransferError::InsufficientFunds) => {}
                        Err(TransferError::NoSuchAccount(id)) => panic!("there is no account {id}"),
                        Err(TransferError::Database(error)) => panic!("{error}"),
                    }
                }
            });
        }
    });

    let mut total = 0;
    for row in database.connect().begin()?.query(&Query::new("accounts"))? {
        total += row?.get::<i64>("balance")?;
    }
    assert_eq!(total, ACCOUNTS * OPENING_BALANCE);
    println!("the {ACCOUNTS} accounts still hold {total}");
    Ok(database.close()?)
}
