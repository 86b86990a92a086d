//! Computes the value of a tree for a row.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::builtin::{Args, Builtin, MAX_ARGUMENTS};
use super::cast;
use super::dispatch::Dispatch;
use super::node::{Comparison, Constant, ExprNode, Op};
use crate::value::{MAX_BYTES, Value};
use latchwork_storage::error::{Details, Error, Result};

/// The limit on the total size of the values that one evaluation creates, which bounds its memory.
const MAX_BYTES_MADE: usize = 4 * MAX_BYTES;

/// SQL's three truth values, with `None` for unknown.
type Truth = Option<bool>;

pub(super) struct Evaluator<'a> {
    row: &'a [Value],
    bytes_made: usize,
}

/// Adds the size of `value`, which is about to be kept or copied, to the total in `bytes_made`.
/// Fails if that passes the limit.
pub(super) fn charge(bytes_made: &mut usize, value: &Value) -> Result<()> {
    *bytes_made = bytes_made.saturating_add(value.measure()?);
    if *bytes_made > MAX_BYTES_MADE {
        let most = MAX_BYTES_MADE >> 30;
        let text = format!("an expression may make {most} GiB of values");
        return Err(Error::LimitReached(Details::new(text).with_limit(MAX_BYTES_MADE)));
    }
    Ok(())
}

fn compare(comparison: Comparison, left: &Value, right: &Value) -> Truth {
    (!left.is_null() && !right.is_null()).then(|| comparison.holds(left.compare(right)))
}

/// Computes SQL's OR of `truths` if `decisive` is true, and their AND if it is false. It stops at
/// the first truth that equals `decisive`.
fn combine(decisive: bool, truths: impl Iterator<Item = Result<Truth>>) -> Result<Truth> {
    let mut outcome = Some(!decisive);
    for truth in truths {
        match truth? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}

/// Computes `wanted IN sorted` by binary search. Nulls sort last, so a miss is unknown instead of
/// false if the last element is null.
fn search(sorted: &Value, wanted: &Value) -> Truth {
    let Value::Array(sorted) = sorted else { return None };
    let Some(last) = sorted.last() else { return Some(false) };
    let is_found = sorted.binary_search_by(|value| value.compare(wanted)).is_ok();
    (!wanted.is_null() && (is_found || !last.is_null())).then_some(is_found)
}

// Each operation has a function of its own, to keep the recursion's stack frames small.
impl<'a> Evaluator<'a> {
    pub(super) fn new(row: &'a [Value]) -> Self {
        Self { row, bytes_made: 0 }
    }

    #[inline]
    pub(super) fn value(&mut self, node: &'a ExprNode) -> Result<Cow<'a, Value>> {
        match &node.op {
            Op::Constant(Constant(value)) => Ok(Cow::Borrowed(value)),
            Op::Column(column) => Ok(Cow::Borrowed(&self.row[*column])),
            _ => self.compute(node),
        }
    }

    fn compute(&mut self, node: &'a ExprNode) -> Result<Cow<'a, Value>> {
        let args = &node.args[..];
        let truth = match &node.op {
            Op::Constant(_) | Op::Column(_) => return self.value(node),
            Op::Case => return self.case(None, args),
            Op::Switch => return self.case(Some(&args[0]), &args[1..]),
            Op::Coalesce => return self.coalesce(args),
            Op::NullIf => return self.null_if(args),
            Op::Extreme(wanted) => return self.extreme(*wanted, args),
            Op::Array | Op::Concat => return self.gather(node),
            Op::Cast(_) | Op::Admit(_) => return self.convert(node),
            Op::Call(builtin) => return self.call(builtin, args),
            Op::And | Op::Or => combine(node.op == Op::Or, args.iter().map(|arg| self.truth(arg))),
            Op::Dispatch(dispatch) => self.dispatch(dispatch, args),
            Op::Not | Op::IsNull | Op::Is(_) | Op::InSorted(_) => self.test_one(node),
            Op::Compare(_) | Op::IsDistinct | Op::Any(_) => self.test_two(node),
            Op::Between | Op::In => self.test_many(node),
        };
        truth.map(|truth| Cow::Owned(truth.into()))
    }

    fn truth(&mut self, node: &'a ExprNode) -> Result<Truth> {
        self.value(node)
            .map(|value| if let Value::Bool(truth) = *value { Some(truth) } else { None })
    }

    /// Evaluates a long run of ANDs or of ORs, passing over the branches that cannot matter.
    fn dispatch(&mut self, dispatch: &'a Dispatch, branches: &'a [ExprNode]) -> Result<Truth> {
        let selected = dispatch.select(&mut |subject| self.value(subject).ok());
        // Without a selection, every branch is tried.
        let every = 0..if selected.is_none() { branches.len() } else { 0 };
        for at in selected.into_iter().flatten().chain(every) {
            if dispatch.is_decided_by(self.truth(&branches[at])?) {
                return Ok(Some(dispatch.decisive));
            }
        }
        Ok(Some(!dispatch.decisive))
    }

    /// Counts a newly computed value against the memory limit, and returns it.
    fn made(&mut self, value: Result<Value>) -> Result<Cow<'a, Value>> {
        let value = value?;
        charge(&mut self.bytes_made, &value)?;
        Ok(Cow::Owned(value))
    }

    /// Evaluates a condition with one operand: `NOT`, `IS ...`, or `IN` a constant list.
    fn test_one(&mut self, node: &'a ExprNode) -> Result<Truth> {
        let value = self.value(&node.args[0])?;
        Ok(match &node.op {
            Op::IsNull => Some(value.is_null()),
            Op::Is(truth) => Some(*value == Value::Bool(*truth)),
            Op::InSorted(Constant(sorted)) => search(sorted, &value),
            _ => (!value.is_null()).then(|| *value == Value::Bool(false)),
        })
    }

    /// Evaluates a condition with two operands: a comparison, `ANY` or `IS DISTINCT FROM`.
    fn test_two(&mut self, node: &'a ExprNode) -> Result<Truth> {
        let left = self.value(&node.args[0])?;
        let right = self.value(&node.args[1])?;
        match (&node.op, &*right) {
            (Op::Compare(comparison), _) => Ok(compare(*comparison, &left, &right)),
            (Op::Any(comparison), Value::Array(elements)) => {
                combine(true, elements.iter().map(|right| Ok(compare(*comparison, &left, right))))
            }
            (Op::Any(_), _) => Ok(None),
            _ => Ok(Some(left.compare(&right).is_ne())),
        }
    }

    /// Evaluates `BETWEEN` or `IN`, which compare their first operand with each of the others.
    fn test_many(&mut self, node: &'a ExprNode) -> Result<Truth> {
        let left = self.value(&node.args[0])?;
        let truths = node.args[1..].iter().enumerate().map(|(at, right)| {
            let comparison = match (&node.op, at) {
                (Op::In, _) => Comparison::Equal,
                (_, 0) => Comparison::AtLeast,
                _ => Comparison::AtMost,
            };
            self.value(right).map(|right| compare(comparison, &left, &right))
        });
        combine(node.op == Op::In, truths)
    }

    fn case(
        &mut self,
        subject: Option<&'a ExprNode>,
        args: &'a [ExprNode],
    ) -> Result<Cow<'a, Value>> {
        let subject = match subject {
            Some(subject) => self.value(subject)?,
            None => Cow::Owned(Value::Bool(true)),
        };
        for [when, then] in args.as_chunks().0 {
            if compare(Comparison::Equal, &subject, &*self.value(when)?) == Some(true) {
                return self.value(then);
            }
        }
        self.value(&args[args.len() - 1])
    }

    fn coalesce(&mut self, args: &'a [ExprNode]) -> Result<Cow<'a, Value>> {
        for arg in args {
            let value = self.value(arg)?;
            if !value.is_null() {
                return Ok(value);
            }
        }
        Ok(Cow::default())
    }

    fn null_if(&mut self, args: &'a [ExprNode]) -> Result<Cow<'a, Value>> {
        let left = self.value(&args[0])?;
        let right = self.value(&args[1])?;
        Ok(if left.compare(&right).is_eq() { Cow::default() } else { left })
    }

    fn extreme(&mut self, wanted: Ordering, args: &'a [ExprNode]) -> Result<Cow<'a, Value>> {
        let mut best = Cow::<Value>::default();
        for arg in args {
            let value = self.value(arg)?;
            if !value.is_null() && (best.is_null() || value.compare(&best) == wanted) {
                best = value;
            }
        }
        Ok(best)
    }

    /// Evaluates `ARRAY[...]` or `concat(...)`.
    fn gather(&mut self, node: &'a ExprNode) -> Result<Cow<'a, Value>> {
        let mut values = Vec::with_capacity(node.args.len());
        for arg in &node.args {
            values.push(self.value(arg)?);
        }
        self.join(&node.op, values)
    }

    fn join(&mut self, op: &Op, values: Vec<Cow<'a, Value>>) -> Result<Cow<'a, Value>> {
        let size = values.iter().map(|value| value.measure()).sum::<Result<usize>>()?;
        self.made(if size > MAX_BYTES {
            Err(crate::value::too_large())
        } else if *op == Op::Array {
            Ok(Value::Array(values.into_iter().map(Cow::into_owned).collect()))
        } else {
            let present = values.iter().filter(|value| !value.is_null());
            present.map(|value| cast::to_item_text(value)).collect::<Result<_>>().map(Value::Text)
        })
    }

    fn convert(&mut self, node: &'a ExprNode) -> Result<Cow<'a, Value>> {
        let value = self.value(&node.args[0])?;
        match &node.op {
            Op::Cast(to) => self.made(cast::apply(&value, to)),
            Op::Admit(to) => self.made(to.admit(value.into_owned())),
            _ => Ok(value),
        }
    }

    fn call(&mut self, builtin: &Builtin, args: &'a [ExprNode]) -> Result<Cow<'a, Value>> {
        let mut values: [Cow<Value>; MAX_ARGUMENTS] = Default::default();
        for (value, arg) in values.iter_mut().zip(args) {
            *value = self.value(arg)?;
        }
        self.made(builtin.apply(Args(&values[..args.len()])))
    }
}
