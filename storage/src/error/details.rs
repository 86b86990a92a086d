//! The message and the facts of an error that has no fields of its own.

use std::fmt;
use std::ops::Deref;

/// What an error is about. A field is `None` where it does not apply.
///
/// It also displays as, and dereferences to, the text that goes into the error's message. Match on
/// the fields, since that wording may change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Details {
    text: String,
    /// The table concerned.
    pub table: Option<String>,
    /// The index concerned.
    pub index: Option<String>,
    /// The column concerned.
    pub column: Option<String>,
    /// The name that was not found, or that is taken.
    pub name: Option<String>,
    /// A name that exists and is close to `name`.
    pub nearest: Option<String>,
    /// The directory of the database concerned.
    pub location: Option<String>,
    /// The method that was given a bad setting, such as `page_size`.
    pub option: Option<&'static str>,
    /// The most that is allowed, in bytes for a size and otherwise as a count.
    pub limit: Option<u64>,
    /// What was over the limit, in the same unit.
    pub actual: Option<u64>,
}

impl Details {
    /// The text that goes into the error's message.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// For Latchwork's own crates. They work on a box, which keeps an `Error` small.
#[doc(hidden)]
impl Details {
    #[cold]
    pub fn new(text: impl Into<String>) -> Box<Self> {
        Box::new(Self { text: text.into(), ..Self::default() })
    }

    /// Puts `place`, which says where the error happened, at the start of the text.
    pub fn prefixed(mut self: Box<Self>, place: impl fmt::Display) -> Box<Self> {
        self.text = format!("{place}: {}", self.text);
        self
    }

    pub fn in_table(mut self: Box<Self>, table: &str) -> Box<Self> {
        self.table = Some(table.into());
        self
    }

    pub fn in_index(mut self: Box<Self>, index: &str) -> Box<Self> {
        self.index = Some(index.into());
        self
    }

    pub fn in_column(mut self: Box<Self>, column: &str) -> Box<Self> {
        self.column = Some(column.into());
        self
    }

    pub fn named(mut self: Box<Self>, name: &str) -> Box<Self> {
        self.name = Some(name.into());
        self
    }

    pub fn near(mut self: Box<Self>, nearest: Option<&str>) -> Box<Self> {
        self.nearest = nearest.map(String::from);
        self
    }

    pub fn at(mut self: Box<Self>, location: &str) -> Box<Self> {
        self.location = Some(location.into());
        self
    }

    pub fn of_option(mut self: Box<Self>, option: &'static str) -> Box<Self> {
        self.option = Some(option);
        self
    }

    pub fn with_limit(mut self: Box<Self>, limit: impl TryInto<u64>) -> Box<Self> {
        self.limit = limit.try_into().ok();
        self
    }

    pub fn with_actual(mut self: Box<Self>, actual: impl TryInto<u64>) -> Box<Self> {
        self.actual = actual.try_into().ok();
        self
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Deref for Details {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl From<String> for Box<Details> {
    fn from(text: String) -> Self {
        Details::new(text)
    }
}

impl From<&str> for Box<Details> {
    fn from(text: &str) -> Self {
        Details::new(text)
    }
}

impl From<Box<Details>> for String {
    fn from(details: Box<Details>) -> Self {
        details.text
    }
}

impl PartialEq<str> for Box<Details> {
    fn eq(&self, text: &str) -> bool {
        self.text == text
    }
}

impl PartialEq<&str> for Box<Details> {
    fn eq(&self, text: &&str) -> bool {
        self.text == *text
    }
}
