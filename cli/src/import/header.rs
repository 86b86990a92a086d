//! Tells a header from a row, by comparing each of its cells with the column below it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::records::{Cell, Record};
use super::shape::{self, Shape};

const YEARS: RangeInclusive<i64> = 1700..=2200;

/// What one cell of a file's first record says about that record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clue {
    /// It differs from values that have a shape, as `age` does above numbers.
    Heading,
    /// It has the shape of the values below it.
    Value,
    /// It is like a value in its column, or is missing above values that have a shape.
    WeakValue,
    Nothing,
}

/// A cell of the first record, and the cells below it.
struct Column<'a> {
    top: Cell<'a>,
    shape: Shape,
    below: Vec<Cell<'a>>,
    /// Of most of `below`.
    usual_shape: Option<Shape>,
}

impl Column<'_> {
    fn clue(&self) -> Clue {
        let is_set_off = self.top.is_quoted && self.has_bare_value();
        let recurs = self.below.iter().any(|it| it.text.trim() == self.top.text.trim());
        match (&self.shape, &self.usual_shape) {
            (Shape::Missing, None | Some(Shape::Words)) => Clue::Nothing,
            (Shape::Missing, _) => Clue::WeakValue,
            (Shape::Words, _) if recurs => Clue::WeakValue,
            (Shape::Words, None | Some(Shape::Words)) if self.has_like_value() => Clue::WeakValue,
            (Shape::Pattern(_), None) if self.is_among_codes() => Clue::WeakValue,
            (_, Some(Shape::Words)) | (Shape::Words | Shape::Pattern(_), None) => Clue::Nothing,
            // This is how `query` writes a column named `2024`.
            (Shape::Number | Shape::Bool, _) if is_set_off => Clue::Heading,
            (_, None) => Clue::Value,
            (shape, Some(usual)) if shape == usual => Clue::Value,
            (Shape::Words, _) | (_, Some(Shape::Number)) => Clue::Heading,
            _ => Clue::Nothing,
        }
    }

    fn has_like_value(&self) -> bool {
        self.below.iter().any(|it| shape::are_alike(self.top.text.trim(), it.text.trim()))
    }

    /// As a street address or a telephone number, above others that are written in other ways.
    fn is_among_codes(&self) -> bool {
        !self.top.text.trim().starts_with(char::is_alphabetic)
            && !self.below.is_empty()
            && self.below.iter().all(|it| matches!(Shape::of(it.text), Shape::Pattern(_)))
    }

    fn has_bare_value(&self) -> bool {
        self.below.iter().any(|it| !it.is_quoted && !it.text.is_empty())
    }

    fn is_over_numbers(&self) -> bool {
        let is_number = |it: &Cell<'_>| it.text.is_empty() || Shape::of(it.text) == Shape::Number;
        self.has_bare_value() && self.below.iter().all(is_number)
    }

    fn is_over_years(&self) -> bool {
        let mut values =
            self.below.iter().filter(|it| Shape::of(it.text) != Shape::Missing).peekable();
        values.peek().is_some() && values.all(is_year)
    }

    /// As `name` above `Ann` and `Bob`.
    fn differs_in_case(&self) -> bool {
        self.top.text.trim().starts_with(char::is_lowercase)
            && !self.below.is_empty()
            && self.below.iter().all(|it| it.text.trim().starts_with(char::is_uppercase))
    }
}

/// The first record of a table, beside some of its rows.
pub(super) struct FirstRecord<'a> {
    columns: Vec<Column<'a>>,
}

impl<'a> FirstRecord<'a> {
    pub(super) fn new(first: &'a Record, rows: &[&'a Record]) -> Self {
        let column = |top: Cell<'a>| Column {
            top,
            shape: Shape::of(top.text),
            below: Vec::new(),
            usual_shape: None,
        };
        let mut columns = Vec::from_iter(first.cells().map(column));
        for row in rows.iter().filter(|row| !row.repeats(first)) {
            columns.iter_mut().zip(row.cells()).for_each(|(column, cell)| column.below.push(cell));
        }
        for column in &mut columns {
            column.usual_shape = Shape::of_most(column.below.iter().map(|cell| cell.text));
        }
        Self { columns }
    }

    fn count(&self, clue: Clue) -> usize {
        self.columns.iter().filter(|column| column.clue() == clue).count()
    }

    /// Whether some cell could not be a value of its column. Quoted values may be any text.
    pub(super) fn has_heading(&self) -> bool {
        self.columns.iter().any(|it| it.clue() == Clue::Heading && it.has_bare_value())
    }

    /// Whether more speaks for a header than against one. Words above words say nothing.
    pub(super) fn is_clearly_header(&self) -> bool {
        let is_heading = |it: &&Column<'_>| it.clue() == Clue::Heading || it.differs_in_case();
        self.columns.iter().filter(is_heading).count() > self.count(Clue::Value)
    }

    /// A column that makes the record look like a row, if it does.
    pub(super) fn value_column(&self) -> Option<usize> {
        let are_names = self.numbers_are_names();
        let is_value =
            |it: &Column<'_>| it.clue() == Clue::Value && !(are_names && it.shape == Shape::Number);
        let headings = self.count(Clue::Heading);
        if self.columns.iter().filter(|it| is_value(it)).count() > headings {
            return self.columns.iter().position(is_value);
        }
        // An index column has no name, and a list of words may have its own heading among them.
        let is_weak_value = |(at, it): (usize, &Column<'_>)| {
            let is_excused =
                if it.shape == Shape::Missing { at == 0 } else { self.columns.len() == 1 };
            (it.clue() == Clue::WeakValue && !is_excused).then_some(at)
        };
        let is_header =
            headings > 0 || are_names || self.columns.iter().any(Column::differs_in_case);
        self.columns.iter().enumerate().find_map(is_weak_value).filter(|_| !is_header)
    }

    /// Whether the record's numbers name their columns, as in `country,2023,2024` or `id,1,2,3`.
    fn numbers_are_names(&self) -> bool {
        let columns = Vec::from_iter(self.columns.iter().filter(|it| it.shape == Shape::Number));
        let number = |cell: &Cell<'_>| cell.text.trim().parse::<f64>().ok();
        let Some(tops) = columns.iter().map(|it| number(&it.top)).collect::<Option<Vec<_>>>()
        else {
            return false;
        };
        let has_other_heading =
            self.count(Clue::Heading) > 0 || self.columns.iter().any(Column::differs_in_case);
        if !tops.is_empty() && columns.iter().all(|it| is_year(&it.top)) {
            let are_close =
                tops.len() > 1 && tops.windows(2).all(|it| (it[1] - it[0]).abs() <= 10.0);
            // A lone year could as well be an amount, if the amounts below it are of its size.
            let is_among_amounts =
                |it: &&Column<'_>| it.below.iter().any(|it| is_whole_in(it, 100..=99_999));
            return has_other_heading
                || !columns.iter().any(|it| it.is_over_years())
                    && (are_close || !columns.iter().any(is_among_amounts));
        }
        let is_ordered = tops.is_sorted_by(|a, b| a < b) || tops.is_sorted_by(|a, b| a > b);
        let is_counting = |numbers: &[f64]| {
            numbers.len() > 3 && numbers.windows(2).all(|it| it[1] - it[0] == 1.0)
        };
        let next_row = Vec::from_iter(columns.iter().filter_map(|it| number(it.below.first()?)));
        let has_index_column = self.columns[0].top.text.is_empty();
        tops.len() > 1 && is_ordered && (has_other_heading || has_index_column)
            || is_counting(&tops) && !is_counting(&next_row)
    }

    /// Whether the record has only units or further headings, as `,kg,cm` has above numbers.
    pub(super) fn is_subheading(&self) -> bool {
        let has_value = |it: &Column<'_>| it.clue() == Clue::Value || it.shape == Shape::Number;
        if self.columns.len() == 1 || self.columns.iter().any(has_value) {
            return false;
        }
        let (over_numbers, others): (Vec<_>, Vec<_>) =
            self.columns.iter().partition(|it| it.is_over_numbers());
        let is_label = |it: &&Column<'_>| !matches!(it.shape, Shape::Missing | Shape::Amount);
        let labels =
            BTreeSet::from_iter(over_numbers.into_iter().filter(is_label).map(|it| it.top.text));
        let is_blank_or_unit = |it: &&Column<'_>| {
            it.shape == Shape::Missing || it.top.text.trim().starts_with(['(', '['])
        };
        // One word may stand for a missing value, as in `Al,ill,ill`, so it needs more against it.
        let is_only_word = self.columns.iter().all(|it| {
            it.below.len() > 2 && it.shape == Shape::Words && !it.top.text.starts_with('#')
        });
        labels.len() > 1
            || labels.len() == 1 && (is_only_word || others.iter().all(is_blank_or_unit))
    }
}

pub(super) fn is_year(cell: &Cell<'_>) -> bool {
    is_whole_in(cell, YEARS)
}

fn is_whole_in(cell: &Cell<'_>, range: RangeInclusive<i64>) -> bool {
    cell.text.trim().parse().is_ok_and(|whole| range.contains(&whole))
}
