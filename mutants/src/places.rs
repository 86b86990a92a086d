//! The places in a file where a switch can stand: code that ships, and runs at run time.

use std::ops::Range;

use anyhow::{Context, Result};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

#[derive(Default)]
pub struct Places {
    pub expressions: Vec<Range<usize>>,
    /// Of the functions that could return another value of the same type.
    pub bodies: Vec<Range<usize>>,
    /// Each with the name of its function.
    pub blocks: Vec<(String, syn::Block)>,
    function: Option<String>,
}

/// The shortest of the ranges that holds all of `part`.
pub fn innermost(ranges: &[Range<usize>], part: &Range<usize>) -> Option<Range<usize>> {
    let around = ranges.iter().filter(|it| it.start <= part.start && part.end <= it.end);
    around.min_by_key(|range| range.len()).cloned()
}

/// In the kernel, whatever is conditional is for tests.
fn is_conditional(node: &impl Spanned) -> bool {
    let text = node.span().source_text().unwrap_or_default();
    let mut preamble = text.lines().map(str::trim).take_while(|it| it.starts_with(['#', '/']));
    preamble.any(|line| line.starts_with("#[cfg("))
}

impl Places {
    pub fn of(file: &str, source: &str) -> Result<Self> {
        let mut places = Self::default();
        places.visit_file(&syn::parse_file(source).with_context(|| format!("in {file}"))?);
        Ok(places)
    }

    fn visit_function(&mut self, signature: &syn::Signature, body: &syn::Block) {
        let returns = signature.output.span().source_text().unwrap_or_default();
        if signature.constness.is_none() {
            self.bodies.extend((!returns.contains("impl ")).then(|| body.span().byte_range()));
            self.function = Some(signature.ident.to_string());
            self.visit_block(body);
            self.function = None;
        }
    }
}

impl Visit<'_> for Places {
    fn visit_item(&mut self, item: &syn::Item) {
        let outer = self.function.take();
        if !is_conditional(item) {
            visit::visit_item(self, item);
        }
        self.function = outer;
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.visit_function(&function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_conditional(function) {
            self.visit_function(&function.sig, &function.block);
        }
    }

    fn visit_trait_item_fn(&mut self, function: &syn::TraitItemFn) {
        function.default.iter().for_each(|body| self.visit_function(&function.sig, body));
    }

    fn visit_block(&mut self, block: &syn::Block) {
        self.blocks.extend(self.function.clone().map(|name| (name, block.clone())));
        block.stmts.iter().filter(|it| !is_conditional(it)).for_each(|it| self.visit_stmt(it));
    }

    fn visit_expr(&mut self, expression: &syn::Expr) {
        self.expressions.extend(self.function.is_some().then(|| expression.span().byte_range()));
        visit::visit_expr(self, expression);
    }
}

#[test]
fn code_that_does_not_ship_has_no_place() {
    let source = "const N: u8 = 1;\n#[cfg(test)]\nfn a() { 2; }\nfn b() { 3;\n#[cfg(test)]\n4; }";
    let places = Places::of("a.rs", source).unwrap();
    assert_eq!(Vec::from_iter(places.expressions.into_iter().map(|it| &source[it])), ["3"]);
}
