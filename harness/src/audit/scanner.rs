//! Finds the synchronisation sites in Rust source, by syntax alone.
//!
//! A site is a call that names an ordering, or has the name and arity of one of the facade's. A
//! `#[track_caller]` function hands its sites on to its callers, as it does at run time, and
//! so does a macro. Where functions share a name and an arity, a call is taken to mean the
//! nearest in the tree of files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::Ordering;

use proc_macro2::Span;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Signature, Token};

use super::macro_body;
use crate::types::change::{Change, Place};

/// A function's name, and its number of arguments apart from `self`. A macro's name ends with `!`,
/// and its number is zero.
type Callee = (String, usize);

/// What the text of a call shows.
pub(super) struct CallSyntax {
    /// The last name in a method's receiver.
    owner: Option<String>,
    callee: Callee,
    /// The names that its arguments end with.
    argument_names: Vec<String>,
}

impl CallSyntax {
    pub(super) fn new(owner: Option<String>, name: String, arguments: Vec<Option<String>>) -> Self {
        let callee = (name, arguments.len());
        Self { owner, callee, argument_names: arguments.into_iter().flatten().collect() }
    }

    pub(super) fn of_macro(name: &syn::Ident, arguments: Vec<Option<String>>) -> Self {
        Self { callee: macro_callee(name), ..Self::new(None, String::new(), arguments) }
    }
}

fn macro_callee(name: &syn::Ident) -> Callee {
    (format!("{name}!"), 0)
}

#[derive(Clone, Debug)]
pub(super) struct AuditedCall {
    pub place: Place,
    /// The function that it stands in.
    pub function: String,
    /// Such as `tail.lock`.
    pub text: String,
    pub changes: BTreeSet<Change>,
    callee: Callee,
    argument_names: Vec<String>,
    /// `None` inside a closure, which never hands a site on.
    caller: Option<Callee>,
}

impl AuditedCall {
    /// Whether it has the name and arity of a fence, or of a method of std's atomics.
    pub(super) fn is_on_atomic(&self) -> bool {
        match (self.callee.0.as_str(), self.callee.1) {
            ("load" | "fence", 1) | ("store" | "swap", 2) => true,
            ("compare_exchange" | "compare_exchange_weak", 4) => true,
            ("compare_and_swap" | "try_update" | "update", 3) => true,
            (name, _) => name.starts_with("fetch_"),
        }
    }
}

#[derive(Default)]
pub(super) struct Scanner {
    file: String,
    function: String,
    caller: Option<Callee>,
    calls: Vec<AuditedCall>,
    /// The file of each definition, and whether it is `#[track_caller]`.
    definitions: BTreeMap<Callee, Vec<(String, bool)>>,
    /// Each constant that stands for an ordering.
    constants: BTreeMap<String, Ordering>,
    /// Functions whose `cfg` names it are left out.
    pub hidden_feature: Option<&'static str>,
    /// There, an attribute comes from the trait.
    is_in_trait_impl: bool,
}

fn facade_changes((name, arguments): &Callee) -> &'static [Change] {
    match (name.as_str(), arguments) {
        ("lock" | "try_lock" | "read" | "try_read", 0) | ("read_as" | "try_read_as", 1) => {
            &[Change::SkipLock]
        }
        ("write" | "try_write", 0) | ("write_as" | "try_write_as", 1) => {
            &[Change::SkipLock, Change::ShareLock]
        }
        ("upgradable_read" | "try_upgradable_read", 0)
        | ("try_lock_for" | "try_lock_until" | "try_read_for" | "try_read_until", 1) => {
            &[Change::SkipLock]
        }
        ("try_write_for" | "try_write_until", 1) => &[Change::SkipLock, Change::ShareLock],
        ("sync" | "sync_names", 0) => &[Change::IgnoreSync],
        ("fence", 1) => &[Change::DropFence],
        _ => &[],
    }
}

fn last_name(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        Expr::Field(field) => match &field.member {
            syn::Member::Named(name) => Some(name.to_string()),
            syn::Member::Unnamed(_) => last_name(&field.base),
        },
        Expr::Index(index) => last_name(&index.expr),
        Expr::MethodCall(call) => Some(format!("{}()", call.method)),
        _ => None,
    }
}

fn ordering(name: &str) -> Option<Ordering> {
    let all = [Ordering::Acquire, Ordering::Release, Ordering::AcqRel, Ordering::SeqCst];
    all.into_iter().find(|order| format!("{order:?}") == name)
}

fn mentions(attributes: &[Attribute], words: &str) -> bool {
    let text = |attribute: &Attribute| attribute.meta.span().source_text().unwrap_or_default();
    attributes.iter().filter(|it| !it.path().is_ident("doc")).any(|it| text(it).contains(words))
}

fn is_test(attributes: &[Attribute]) -> bool {
    mentions(attributes, "cfg(test)") || attributes.iter().any(|it| it.path().is_ident("test"))
}

fn nearest_tracks_caller(definitions: &[(String, bool)], from: &str) -> bool {
    let nearness = |file: &str| {
        Path::new(file).iter().zip(Path::new(from)).take_while(|(a, b)| a == b).count()
    };
    let nearest = definitions.iter().max_by_key(|(file, tracks)| (nearness(file), *tracks));
    nearest.is_some_and(|(_, tracks)| *tracks)
}

impl Scanner {
    pub(super) fn add(&mut self, file: &str, source: &str) -> syn::Result<()> {
        file.clone_into(&mut self.file);
        syn::parse_file(source).map(|parsed| self.visit_file(&parsed))
    }

    pub(super) fn sites(mut self) -> Vec<AuditedCall> {
        // The macros of other crates hide nothing that is ours to audit.
        self.calls.retain(|call| {
            !call.callee.0.ends_with('!') || self.definitions.contains_key(&call.callee)
        });
        for call in self.calls.iter_mut().filter(|call| call.changes.is_empty()) {
            let named = |name: &String| ordering(name).or(self.constants.get(name).copied());
            let orderings = call.argument_names.iter().filter_map(named);
            call.changes.extend(orderings.flat_map(Change::steps_down_from));
        }
        let mut handed_on = BTreeMap::<Callee, BTreeSet<Change>>::new();
        loop {
            let before = handed_on.clone();
            for call in &mut self.calls {
                let tracks = |callee: &Callee| {
                    let definitions = self.definitions.get(callee).map_or(&[][..], Vec::as_slice);
                    nearest_tracks_caller(definitions, &call.place.file)
                };
                let inherited = before.get(&call.callee).filter(|_| tracks(&call.callee));
                call.changes.extend(inherited.into_iter().flatten());
                call.caller.take_if(|caller| !tracks(caller));
                if let Some(caller) = &call.caller {
                    handed_on.entry(caller.clone()).or_default().extend(&call.changes);
                }
            }
            if handed_on == before {
                // With nobody here to hand them to, a function keeps its sites, which stay unreached.
                let called = BTreeSet::from_iter(self.calls.iter().map(|call| call.callee.clone()));
                self.calls.retain(|call| {
                    !call.changes.is_empty()
                        && !call.caller.as_ref().is_some_and(|it| called.contains(it))
                });
                return self.calls;
            }
        }
    }

    fn within(&mut self, attributes: &[Attribute], signature: &Signature, body: &syn::Block) {
        let callee = self.declare(attributes, signature);
        let function = std::mem::replace(&mut self.function, callee.0.clone());
        let caller = self.caller.replace(callee);
        let is_hidden = |name| mentions(attributes, "cfg(") && mentions(attributes, name);
        if !is_test(attributes) && !self.hidden_feature.is_some_and(is_hidden) {
            self.visit_block(body);
        }
        self.function = function;
        self.caller = caller;
    }

    fn declare(&mut self, attributes: &[Attribute], signature: &Signature) -> Callee {
        let arguments = signature.inputs.len() - usize::from(signature.receiver().is_some());
        let callee = (signature.ident.to_string(), arguments);
        let tracks_caller = mentions(attributes, "track_caller");
        if tracks_caller || !self.is_in_trait_impl {
            let definitions = self.definitions.entry(callee.clone()).or_default();
            definitions.push((self.file.clone(), tracks_caller));
        }
        callee
    }

    fn note_constant(&mut self, name: &syn::Ident, value: &Expr) {
        if let Some(order) = last_name(value).as_deref().and_then(ordering) {
            self.constants.insert(name.to_string(), order);
        }
    }

    fn note(&mut self, at: Span, syntax: CallSyntax) {
        let CallSyntax { owner, callee, argument_names } = syntax;
        let changes = BTreeSet::from_iter(facade_changes(&callee).iter().copied());
        let line = at.start().line as u32;
        let column = at.start().column as u32 + 1;
        self.calls.push(AuditedCall {
            place: Place { file: self.file.clone(), line, column },
            function: self.function.clone(),
            text: owner.map_or(callee.0.clone(), |owner| format!("{owner}.{}", callee.0)),
            changes,
            callee,
            argument_names,
            caller: self.caller.clone(),
        });
    }
}

impl Visit<'_> for Scanner {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if !is_test(&module.attrs) {
            visit::visit_item_mod(self, module);
        }
    }

    fn visit_item_impl(&mut self, block: &syn::ItemImpl) {
        let outer = std::mem::replace(&mut self.is_in_trait_impl, block.trait_.is_some());
        visit::visit_item_impl(self, block);
        self.is_in_trait_impl = outer;
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.within(&function.attrs, &function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.within(&function.attrs, &function.sig, &function.block);
    }

    fn visit_trait_item_fn(&mut self, function: &syn::TraitItemFn) {
        match &function.default {
            Some(body) => self.within(&function.attrs, &function.sig, body),
            None => _ = self.declare(&function.attrs, &function.sig),
        }
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        let caller = self.caller.take();
        visit::visit_expr_closure(self, closure);
        self.caller = caller;
    }

    /// What runs only under a seeded bug does not ship.
    fn visit_expr_if(&mut self, branch: &syn::ExprIf) {
        let is_switch =
            |path: &syn::Path| path.segments.last().is_some_and(|it| it.ident == "seeded_bug");
        if matches!(&*branch.cond, Expr::Macro(call) if is_switch(&call.mac.path)) {
            branch.else_branch.iter().for_each(|(_, otherwise)| self.visit_expr(otherwise));
        } else {
            visit::visit_expr_if(self, branch);
        }
    }

    fn visit_item_const(&mut self, constant: &syn::ItemConst) {
        self.note_constant(&constant.ident, &constant.expr);
        visit::visit_item_const(self, constant);
    }

    fn visit_impl_item_const(&mut self, constant: &syn::ImplItemConst) {
        self.note_constant(&constant.ident, &constant.expr);
        visit::visit_impl_item_const(self, constant);
    }

    /// The compiler gives what a macro expands to the place where the macro is used.
    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        if is_test(&item.attrs) {
            return;
        }
        let Some(name) = &item.ident else { return self.visit_macro(&item.mac) };
        let callee = macro_callee(name);
        self.definitions.entry(callee.clone()).or_default().push((self.file.clone(), true));
        let function = std::mem::replace(&mut self.function, callee.0.clone());
        let caller = self.caller.replace(callee);
        for (at, syntax) in macro_body::calls_in(item.mac.tokens.clone()) {
            self.note(at, syntax);
        }
        self.function = function;
        self.caller = caller;
    }

    /// A use of a macro, and the leading expressions of `assert!`, `matches!` and the like.
    fn visit_macro(&mut self, call: &syn::Macro) {
        if let Some(last) = call.path.segments.last() {
            let arguments = macro_body::argument_names(call.tokens.clone());
            self.note(call.path.span(), CallSyntax::of_macro(&last.ident, arguments));
        }
        let _ = call.parse_body_with(|input: ParseStream<'_>| -> syn::Result<()> {
            loop {
                self.visit_expr(&input.parse()?);
                input.parse::<Token![,]>()?;
            }
        });
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        let arguments = call.args.iter().map(last_name).collect();
        let syntax = CallSyntax::new(last_name(&call.receiver), call.method.to_string(), arguments);
        self.note(call.method.span(), syntax);
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Some(name) = last_name(&call.func) {
            let arguments = call.args.iter().map(last_name).collect();
            self.note(call.func.span(), CallSyntax::new(None, name, arguments));
        }
        visit::visit_expr_call(self, call);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sites(source: &str) -> Vec<String> {
        let mut scanner = Scanner::default();
        scanner.add("a.rs", source).unwrap();
        let describe = |call: AuditedCall| {
            let changes: Vec<_> = call.changes.iter().map(Change::to_string).collect();
            format!("{} {} {} {}", call.place, call.function, call.text, changes.join("+"))
        };
        scanner.sites().into_iter().map(describe).collect()
    }

    #[test]
    fn each_kind_of_site_is_found_where_the_compiler_puts_it() {
        let source = "fn f() {
a.b.swap(1, Ordering::AcqRel);
fence(SeqCst);
matches!(c.write(), A | B if x);
file.sync();
d.load(Relaxed); e.read(&mut bytes);
}";
        assert_eq!(
            sites(source),
            [
                "a.rs:2:5 f b.swap acq-rel-to-acquire+acq-rel-to-release",
                "a.rs:3:1 f fence drop-fence",
                "a.rs:4:12 f c.write skip-lock+share-lock",
                "a.rs:5:6 f file.sync ignore-sync",
            ]
        );
    }

    #[test]
    fn track_caller_hands_sites_on_except_from_closures() {
        let source = "fn top() { x.middle(1); x.middle(); }
trait T { #[track_caller] fn middle(&self, n: u8); }
impl T for X { fn middle(&self, n: u8) { bottom(); } }
#[cfg_attr(feature = \"model\", track_caller)] fn bottom() {
a.lock(); || b.load(Acquire); }";
        assert_eq!(
            sites(source),
            ["a.rs:1:14 top x.middle skip-lock", "a.rs:5:16 bottom b.load acquire-to-relaxed"]
        );
    }

    #[test]
    fn a_site_is_not_handed_to_a_caller_outside_the_sources() {
        let source = "#[track_caller] pub fn push() { a.try_lock_for(limit); }";
        assert_eq!(sites(source), ["a.rs:1:35 push a.try_lock_for skip-lock"]);
    }

    #[test]
    fn a_call_means_the_nearest_function_of_its_name() {
        let mut scanner = Scanner::default();
        scanner.add("a/x.rs", "#[track_caller] fn root() { a.lock(); }").unwrap();
        scanner.add("b/x.rs", "fn root() {}").unwrap();
        for file in ["a/y.rs", "b/y.rs"] {
            scanner.add(file, "fn f() { root(); }").unwrap();
        }
        assert_eq!(Vec::from_iter(scanner.sites().iter().map(|it| &it.place.file)), ["a/y.rs"]);
    }

    #[test]
    fn tests_and_seeded_bugs_are_left_out() {
        let source = "#[cfg(test)] mod tests { fn f() { a.lock(); } }
fn g() { if seeded_bug!(\"x\") { b.lock(); } else {
c.lock(); } }";
        assert_eq!(sites(source), ["a.rs:3:3 g c.lock skip-lock"]);
    }
}
