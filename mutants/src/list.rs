//! cargo-mutants' list, with each mutant tied to the expression that a switch can replace.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

#[derive(Deserialize)]
struct Listed {
    name: String,
    file: String,
    genre: String,
    replacement: String,
    span: ListedSpan,
}

#[derive(Deserialize)]
struct ListedSpan {
    start: Position,
    end: Position,
}

/// Both count from one, and the column is in characters.
#[derive(Deserialize)]
struct Position {
    line: usize,
    column: usize,
}

#[derive(Clone)]
pub(crate) struct Mutant {
    /// As cargo-mutants names it.
    pub name: String,
    /// The name without its line, so that it outlasts edits elsewhere in the file.
    pub key: String,
    pub file: String,
    pub switch: Switch,
}

/// In bytes of the file.
#[derive(Clone)]
pub(crate) enum Switch {
    /// At the start of a function's body.
    ReturnEarly {
        at: usize,
        value: String,
    },
    Replace {
        expression: Range<usize>,
        with: String,
    },
}

impl Switch {
    pub(crate) fn range(&self) -> Range<usize> {
        match self {
            Self::ReturnEarly { at, .. } => *at..*at,
            Self::Replace { expression, .. } => expression.clone(),
        }
    }
}

/// Also returns how many mutants no switch can express.
pub(crate) fn list(tree: &Path) -> Result<(Vec<Mutant>, usize)> {
    let mut command = Command::new("cargo");
    let arguments = ["mutants", "--list", "--json", "--package", "latchwork"];
    let output = command.args(arguments).current_dir(tree).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "is cargo-mutants installed? {complaint}");
    let listed: Vec<Listed> = serde_json::from_slice(&output.stdout)?;
    let (mut mutants, mut seen) = (Vec::new(), BTreeMap::<_, u32>::new());
    for in_file in listed.chunk_by(|a, b| a.file == b.file) {
        let file = &in_file[0].file;
        let source = std::fs::read_to_string(tree.join(file))?;
        let mut places = Places::default();
        places.visit_file(&syn::parse_file(&source).with_context(|| format!("in {file}"))?);
        for listed in in_file {
            let change = listed.name.split_once(": ").map_or("", |(_, change)| change);
            let count = seen.entry((file, change)).and_modify(|count| *count += 1).or_insert(1);
            let (name, key) = (listed.name.clone(), format!("{file}: {change} #{count}"));
            let switch = places.switch(&source, listed);
            mutants.extend(switch.map(|switch| Mutant { name, key, file: file.clone(), switch }));
        }
    }
    let left_out = listed.len() - mutants.len();
    Ok((mutants, left_out))
}

fn offset(source: &str, position: &Position) -> usize {
    let start: usize = source.split_inclusive('\n').take(position.line - 1).map(str::len).sum();
    start + source[start..].chars().take(position.column - 1).map(char::len_utf8).sum::<usize>()
}

/// Where code runs at run time.
#[derive(Default)]
struct Places {
    expressions: Vec<Range<usize>>,
    /// Of the functions that could return another value of the same type.
    bodies: Vec<Range<usize>>,
    is_in_function: bool,
}

impl Places {
    fn switch(&self, source: &str, listed: &Listed) -> Option<Switch> {
        let span = offset(source, &listed.span.start)..offset(source, &listed.span.end);
        let innermost = |ranges: &[Range<usize>]| {
            let around = ranges.iter().filter(|it| it.start <= span.start && span.end <= it.end);
            around.min_by_key(|range| range.len()).cloned()
        };
        if listed.genre == "FnValue" {
            let (at, value) = (innermost(&self.bodies)?.start + 1, listed.replacement.clone());
            return Some(Switch::ReturnEarly { at, value });
        }
        let expression = innermost(&self.expressions)?;
        let (before, after) = (expression.start..span.start, span.end..expression.end);
        let mut after = &source[after];
        if listed.genre == "StructField" {
            after = after.trim_start().trim_start_matches(',');
        }
        let with = [&source[before], &listed.replacement, after].concat();
        Some(Switch::Replace { expression, with })
    }

    fn function(&mut self, signature: &syn::Signature, body: &syn::Block) {
        let returns = signature.output.span().source_text().unwrap_or_default();
        if signature.constness.is_none() {
            self.bodies.extend((!returns.contains("impl ")).then(|| body.span().byte_range()));
            self.is_in_function = true;
            self.visit_block(body);
        }
    }
}

impl Visit<'_> for Places {
    fn visit_item(&mut self, item: &syn::Item) {
        let outer = std::mem::replace(&mut self.is_in_function, false);
        visit::visit_item(self, item);
        self.is_in_function = outer;
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.function(&function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.function(&function.sig, &function.block);
        self.is_in_function = false;
    }

    fn visit_trait_item_fn(&mut self, function: &syn::TraitItemFn) {
        function.default.iter().for_each(|body| self.function(&function.sig, body));
        self.is_in_function = false;
    }

    fn visit_expr(&mut self, expression: &syn::Expr) {
        self.expressions.extend(self.is_in_function.then(|| expression.span().byte_range()));
        visit::visit_expr(self, expression);
    }
}
