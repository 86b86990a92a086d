//! Queries, as users write them and once they are parsed.

use super::catalog::{Catalog, IndexDef, TableDef};
use crate::expr::order::{OrderTerm, is_fixed};
use crate::expr::{Expr, Statement};
use crate::value::Value;
use latchwork_storage::error::{Details, Error, Result};

/// The rows of a table that pass a filter, perhaps in some order and up to a limit.
///
/// ```
/// # let typed_by_a_user = "x' OR true --";
/// let query = latchwork::Query::new("people").filter("name = $1 AND age > $2").bind(typed_by_a_user).bind(30);
/// ```
#[derive(Clone, Debug)]
pub struct Query {
    table: String,
    filters: Vec<String>,
    order: Vec<String>,
    limit: Option<u64>,
    selected: Option<Vec<String>>,
    parameters: Vec<Value>,
    uses_indexes: bool,
}

impl Query {
    /// Starts a query that matches every row of `table`, until it is given a filter.
    pub fn new(table: impl Into<String>) -> Self {
        Self {
            table: table.into(),
            filters: Vec::new(),
            order: Vec::new(),
            limit: None,
            selected: None,
            parameters: Vec::new(),
            uses_indexes: true,
        }
    }

    /// Sets the filter, a SQL expression. A row passes if it is true, and not if it is false or
    /// null.
    ///
    /// A query that is given a second filter fails when it is run: join conditions with `AND`.
    pub fn filter(mut self, expression: impl Into<String>) -> Self {
        self.filters.push(expression.into());
        self
    }

    /// Adds to the order of the rows, as SQL's `ORDER BY` does: expressions with commas between
    /// them, each perhaps followed by `DESC`, and by `NULLS FIRST` or `NULLS LAST`. Null is less
    /// than every value unless that says otherwise, and ties come in no promised order.
    ///
    /// A B-tree whose key has this order is read in it, and no further than is needed. Otherwise the
    /// rows are sorted.
    ///
    /// ```
    /// # use latchwork::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let mut connection = Database::open(&directory, &Options::default())?.connect();
    /// # connection.create_table(&Table::new("stock").column("item", Type::Text).column("count", Type::Integer))?;
    /// # let mut transaction = connection.begin()?;
    /// transaction.insert_all("stock", [("nut", 40), ("bolt", 75), ("washer", 12)])?;
    /// let most = Query::new("stock").order_by("count DESC, item").limit(2).select(["item"]);
    /// let items = transaction.query(&most)?.map(|row| row?.get("item"));
    /// assert_eq!(items.collect::<Result<Vec<String>>>()?, ["bolt", "nut"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn order_by(mut self, terms: impl Into<String>) -> Self {
        self.order.push(terms.into());
        self
    }

    /// Keeps only the first `rows` rows. It also limits a count, an update or a delete.
    pub fn limit(mut self, rows: u64) -> Self {
        self.limit = Some(rows);
        self
    }

    /// Gives the rows only these columns, in this order.
    ///
    /// If the query reads a B-tree that holds every column that it uses, in the key or as
    /// [included](crate::Index::include) columns, the values come from there. The table is then
    /// visited only to learn whether a row is visible, which is remembered.
    pub fn select(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selected.get_or_insert_default().extend(columns.into_iter().map(Into::into));
        self
    }

    /// Gives the next parameter its value, starting with `$1`. The filter, the order and the
    /// assignments of an update share these values.
    ///
    /// A statement fails if it does not use every value. A bare `?` means the next value, and is
    /// allowed only if all of the statement's parameters are `?` and are in one expression.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.parameters.push(value.into());
        self
    }

    /// Reads the whole table, even if an index applies.
    pub fn without_index(mut self) -> Self {
        self.uses_indexes = false;
        self
    }

    /// Parses the query against the catalog.
    pub(crate) fn prepare<'c>(&self, catalog: &'c Catalog) -> Result<Prepared<'c>> {
        self.prepare_update(catalog, std::iter::empty()).map(|(prepared, _)| prepared)
    }

    /// Like `prepare`, but also parses each `COLUMN = EXPRESSION` into the column's position and
    /// the expression.
    pub(super) fn prepare_update<'c, 'a>(
        &self,
        catalog: &'c Catalog,
        assignments: impl Iterator<Item = &'a str>,
    ) -> Result<(Prepared<'c>, Vec<(usize, Expr)>)> {
        let table = catalog.table(&self.table)?;
        let filter = match &self.filters[..] {
            [] => None,
            [text] => Some(text.as_str()),
            _ => {
                let advice = "a query takes one filter: join its conditions with AND";
                return Err(Error::InvalidOption(Details::new(advice).in_table(&self.table)));
            }
        };
        let Statement { filter, mut order, assignments } =
            Statement::parse(filter, &self.order, assignments, &table.scope(&self.parameters))?;
        order.retain(|term| !is_fixed(&term.expression, filter.as_ref()));
        let required = |expression: &Expr| {
            expression.as_column().filter(|&column| !table.stored.table.columns[column].is_nullable)
        };
        for OrderTerm { expression, direction } in &mut order {
            direction.is_null_greatest &= required(expression).is_none();
        }
        // The terms that make up a unique key leave no ties for later ones to break.
        let terms_of_key = |index: &IndexDef| {
            index.keys.iter().try_fold(0, |terms, key| {
                let column = required(key)?;
                let place =
                    order.iter().position(|it| it.expression.as_column() == Some(column))?;
                Some(terms.max(place + 1))
            })
        };
        let unique = table.indexes.iter().filter(|it| it.index.is_unique && it.predicate.is_none());
        order.truncate(unique.filter_map(terms_of_key).min().unwrap_or(usize::MAX));
        let places = |names: &Vec<String>| names.iter().map(|name| table.place_of(name)).collect();
        let selected = self.selected.as_ref().map(places).transpose()?;
        let Self { limit, uses_indexes, .. } = *self;
        Ok((Prepared { table, filter, order, limit, selected, uses_indexes }, assignments))
    }
}

/// A query that has been parsed.
#[derive(Clone)]
pub(crate) struct Prepared<'c> {
    pub table: &'c TableDef,
    pub filter: Option<Expr>,
    /// The terms of the order, less those that cannot change it.
    pub order: Vec<OrderTerm>,
    pub limit: Option<u64>,
    /// The positions of the only columns that the caller will read, or `None` if it needs the rows
    /// as they are stored.
    pub selected: Option<Vec<usize>>,
    pub uses_indexes: bool,
}

impl Prepared<'_> {
    /// Adapts the query to a statement that changes its rows. Their order matters only to a limit.
    pub(super) fn for_change(self) -> Self {
        let order = if self.limit.is_some() { self.order } else { Vec::new() };
        Self { order, selected: None, ..self }
    }

    /// Adapts the query to counting its rows.
    pub(crate) fn for_count(self) -> Self {
        Self { order: Vec::new(), selected: Some(Vec::new()), ..self }
    }
}
