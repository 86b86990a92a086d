//! Mutations of a protocol's steps, which cargo-mutants does not make.
//!
//! They are chosen by syntax alone. The compiler weeds out those that make no sense.

use std::ops::Range;

use anyhow::Result;
use syn::spanned::Spanned;
use syn::{Block, Expr, Pat, Stmt};

use latchwork_mutants::mutant::{Keys, Mutant, Sources, Switch};
use latchwork_mutants::places::Places;

/// Calls that return the guard of a lock or of a page.
const LOCKS: [&str; 8] = [
    ".lock()",
    ".read()",
    ".write()",
    ".latch(",
    "::latch(",
    ".try_write(",
    ".try_latch_exclusive(",
    ".latch_for_overwrite(",
];
const WAITS: [&str; 3] = [".wait(", ".wait_", "park"];
/// Each way to wake everybody, and the same for one.
const WAKES: [(&str, &str); 2] =
    [(".notify_all()", ".notify_one()"), (".for_each(|waiter|", ".take(1).for_each(|waiter|")];

/// A new text for some statements of a block.
struct Mutation {
    kind: &'static str,
    statements: Range<usize>,
    with: String,
}

pub(crate) fn list(sources: &Sources) -> Result<Vec<Mutant>> {
    let mut mutants = Vec::new();
    let mut keys = Keys::default();
    let ships = |file: &str| file.ends_with(".rs") && !file.contains("/test");
    for (file, source) in sources.iter().filter(|(file, _)| ships(file)) {
        for (function, block) in Places::of(file, source)?.blocks {
            let whole = block.span().byte_range();
            for Mutation { kind, statements, with } in mutations(source, &block) {
                let line = source[..statements.start].matches('\n').count() + 1;
                let first_line = source[statements.clone()].lines().next().unwrap_or_default();
                let change = format!("{kind} in {function}: {first_line}");
                let before = &source[whole.start..statements.start];
                let with = [before, &with, &source[statements.end..whole.end]].concat();
                mutants.push(Mutant {
                    name: format!("{file}:{line}: {change}"),
                    key: keys.next(file, &change),
                    switches: vec![(file.clone(), Switch::Block { block: whole.clone(), with })],
                });
            }
        }
    }
    Ok(mutants)
}

fn has_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

/// A call whose result is unused, or is only checked for an error.
fn is_call(statement: &Stmt) -> bool {
    let is_plain_call = |it: &Expr| matches!(it, Expr::Call(_) | Expr::MethodCall(_));
    match statement {
        Stmt::Expr(Expr::Try(tried), Some(_)) => is_plain_call(&tried.expr),
        Stmt::Expr(expression, Some(_)) => is_plain_call(expression),
        _ => false,
    }
}

/// An `if` that only leaves its block.
fn is_check(statement: &Stmt) -> bool {
    let Stmt::Expr(Expr::If(check), _) = statement else { return false };
    let leaves = matches!(
        check.then_branch.stmts.last(),
        Some(Stmt::Expr(Expr::Return(_) | Expr::Continue(_) | Expr::Break(_), _))
    );
    leaves && check.else_branch.is_none()
}

/// The value of a binding such as `_guard`, which is kept only for its drop.
fn guard_of(statement: &Stmt) -> Option<&Expr> {
    let Stmt::Local(local) = statement else { return None };
    let is_guard = matches!(&local.pat, Pat::Ident(it) if it.ident.to_string().starts_with('_'));
    local.init.as_ref().filter(|_| is_guard).map(|init| &*init.expr)
}

fn mutations(source: &str, block: &Block) -> Vec<Mutation> {
    let text = |node: &dyn Spanned| &source[node.span().byte_range()];
    let mut found = Vec::new();
    let mut has_waited = false;
    for (n, statement) in block.stmts.iter().enumerate() {
        let own = text(statement);
        if own.starts_with("#[") {
            continue;
        }
        let range = statement.span().byte_range();
        let mut add = |kind, with| found.push(Mutation { kind, statements: range.clone(), with });
        if is_call(statement) {
            add("drop the call", String::new());
            if let Some(call) = own.strip_suffix("?;") {
                add("ignore the error", format!("_ = {call};"));
            }
            for (all, one) in WAKES.iter().filter(|(all, _)| own.contains(all)) {
                add("wake one", own.replace(all, one));
            }
        }
        if let Some(guard) = guard_of(statement) {
            add("drop the guard", String::new());
            add("release the guard at once", format!("drop({});", text(guard)));
        }
        if has_waited && is_check(statement) {
            add("drop the re-check", String::new());
        }
        if matches!(statement, Stmt::Expr(Expr::While(_), _)) && has_any(own, &WAITS) {
            add("drop the re-check", own.replacen("while", "if", 1));
        }
        let takes_lock = matches!(statement, Stmt::Local(_)) && has_any(own, &LOCKS);
        has_waited |= takes_lock || has_any(own, &WAITS);

        let Some(next) = block.stmts.get(n + 1) else { continue };
        let is_step =
            |it: &Stmt| is_call(it) || has_any(text(it), &LOCKS) && text(it).ends_with(';');
        let kind = match next {
            Stmt::Local(_) if takes_lock && !is_step(next) => "read before the lock",
            _ if is_call(next) && text(next).starts_with("drop(") => "release the guard early",
            _ if is_step(statement) && is_step(next) => "swap with the next step",
            _ => continue,
        };
        let statements = range.start..next.span().byte_range().end;
        found.push(Mutation { kind, statements, with: format!("{} {own}", text(next)) });
    }
    found
}

#[test]
fn each_kind_is_found_where_it_applies() {
    let cases: [(&str, &[(&str, &str)]); 7] = [
        ("{ let x = 1; x }", &[]),
        ("{ a()?; }", &[("drop the call", ""), ("ignore the error", "_ = a();")]),
        ("{ c.notify_all(); }", &[("drop the call", ""), ("wake one", "c.notify_one();")]),
        (
            "{ let _g = m.lock(); let v = n; }",
            &[
                ("drop the guard", ""),
                ("release the guard at once", "drop(m.lock());"),
                ("read before the lock", "let v = n; let _g = m.lock();"),
            ],
        ),
        (
            "{ if a { return } while b { c.wait(g) } if d { return } }",
            &[("drop the re-check", "if b { c.wait(g) }"), ("drop the re-check", "")],
        ),
        (
            "{ a(); b(); }",
            &[
                ("drop the call", ""),
                ("swap with the next step", "b(); a();"),
                ("drop the call", ""),
            ],
        ),
        (
            "{ x = 1; drop(g); }",
            &[("release the guard early", "drop(g); x = 1;"), ("drop the call", "")],
        ),
    ];
    for (source, expected) in cases {
        let found = mutations(source, &syn::parse_str(source).unwrap());
        let found = Vec::from_iter(found.iter().map(|it| (it.kind, it.with.as_str())));
        assert_eq!(found, expected, "in {source}");
    }
}
