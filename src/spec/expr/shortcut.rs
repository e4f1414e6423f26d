//! Runs the most common expressions without the interpreter, which boxes every value.
//!
//! It decides nothing that is in doubt: on any other operation, type or failure it gives up, and the
//! interpreter has the word. A property test holds the two to the same results.

use std::cmp::Ordering;

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators as op};
use regex::Regex;

use super::{input_index, pattern_index};
use crate::model::Value;

type Unary = fn(&Value<'_>) -> Option<Value<'static>>;
type Binary = fn(&Value<'_>, &Value<'_>) -> Option<Value<'static>>;

#[derive(Clone)]
pub enum Shortcut {
    Constant(Value<'static>),
    Input(usize),
    /// A condition and its two outcomes, which also expresses `&&`, `||` and `!`.
    Choice(Box<[Shortcut; 3]>),
    Unary(Unary, Box<Shortcut>),
    Binary(Binary, Box<[Shortcut; 2]>),
    Matches(Box<Shortcut>, Regex),
    In(Box<Shortcut>, Vec<Shortcut>),
}

impl Shortcut {
    /// The shortcut for a bound tree, if it has only operations that are known here.
    pub fn of(node: &IdedExpr, patterns: &[Regex]) -> Option<Self> {
        let of = |node| Self::of(node, patterns);
        let call = match &node.expr {
            Expr::Literal(literal) => return constant(literal).map(Self::Constant),
            Expr::Ident(name) => return input_index(name).map(Self::Input),
            Expr::Call(call) => call,
            _ => return None,
        };
        let truth = |truth| Self::Constant(Value::Boolean(truth));
        let choice = |test, yes, no| Self::Choice([test, yes, no].into());
        let condition = |node| Some(choice(of(node)?, truth(true), truth(false)));
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        Some(match (call.func_name.as_str(), &operands[..]) {
            (op::CONDITIONAL, &[test, yes, no]) => choice(of(test)?, of(yes)?, of(no)?),
            (op::LOGICAL_AND, &[a, b]) => choice(of(a)?, condition(b)?, truth(false)),
            (op::LOGICAL_OR, &[a, b]) => choice(of(a)?, truth(true), condition(b)?),
            (op::LOGICAL_NOT, &[a]) => choice(of(a)?, truth(false), truth(true)),
            (op::IN, &[item, IdedExpr { expr: Expr::List(list), .. }]) if list.optional_indices.is_empty() => {
                Self::In(of(item)?.into(), list.elements.iter().map(of).collect::<Option<_>>()?)
            }
            (name, &[a]) => match pattern_index(name) {
                Some(index) => Self::Matches(of(a)?.into(), patterns.get(index)?.clone()),
                None => Self::Unary(unary(name)?, of(a)?.into()),
            },
            (name, &[a, b]) => Self::Binary(binary(name)?, [of(a)?, of(b)?].into()),
            _ => return None,
        })
    }

    /// The result: NULL, text, an integer, a float or a boolean.
    pub fn run<'v>(&'v self, inputs: &'v [Value<'v>]) -> Option<Value<'v>> {
        match self {
            Self::Constant(value) => Some(value.borrowed()),
            Self::Input(index) => match &inputs[*index] {
                Value::Decimal(digits) => digits.parse().ok().map(Value::Float),
                Value::Date(_) | Value::Timestamp(_) | Value::Json(_) => None,
                value => Some(value.borrowed()),
            },
            Self::Choice(parts) => match parts[0].run(inputs)? {
                Value::Boolean(truth) => parts[if truth { 1 } else { 2 }].run(inputs),
                _ => None,
            },
            Self::Unary(operation, operand) => operation(&operand.run(inputs)?),
            Self::Binary(operation, operands) => operation(&operands[0].run(inputs)?, &operands[1].run(inputs)?),
            Self::Matches(text, pattern) => Some(Value::Boolean(pattern.is_match(as_text(&text.run(inputs)?)?))),
            Self::In(item, list) => {
                let item = item.run(inputs)?;
                list.iter()
                    .try_fold(false, |found, other| Some(found | equal(&item, &other.run(inputs)?)?))
                    .map(Value::Boolean)
            }
        }
    }
}

fn constant(literal: &LiteralValue) -> Option<Value<'static>> {
    Some(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::String(text) => text.inner().to_owned().into(),
        LiteralValue::Int(number) => Value::Integer(*number.inner()),
        LiteralValue::Double(number) => Value::Float(*number.inner()),
        LiteralValue::Boolean(truth) => Value::Boolean(*truth.inner()),
        LiteralValue::Bytes(_) | LiteralValue::UInt(_) => return None,
    })
}

fn unary(name: &str) -> Option<Unary> {
    Some(match name {
        "size" => |a| Some(Value::Integer(as_text(a)?.chars().count() as i64)),
        "double" => {
            |a| as_float(a).or_else(|| as_text(a)?.parse().ok().filter(|n: &f64| n.is_finite())).map(Value::Float)
        }
        "int" => |a| as_text(a)?.parse().ok().map(Value::Integer),
        "lowerAscii" => |a| Some(as_text(a)?.to_ascii_lowercase().into()),
        "upperAscii" => |a| Some(as_text(a)?.to_ascii_uppercase().into()),
        _ => return None,
    })
}

fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        op::EQUALS => |a, b| Some(Value::Boolean(equal(a, b)?)),
        op::NOT_EQUALS => |a, b| Some(Value::Boolean(!equal(a, b)?)),
        op::LESS => |a, b| Some(Value::Boolean(order(a, b)?.is_lt())),
        op::LESS_EQUALS => |a, b| Some(Value::Boolean(order(a, b)?.is_le())),
        op::GREATER => |a, b| Some(Value::Boolean(order(a, b)?.is_gt())),
        op::GREATER_EQUALS => |a, b| Some(Value::Boolean(order(a, b)?.is_ge())),
        op::ADD => |a, b| match (a, b) {
            (Value::Text(a), Value::Text(b)) => Some([&**a, &**b].concat().into()),
            _ => calculate(a, b, i64::checked_add, |a, b| a + b),
        },
        op::SUBSTRACT => |a, b| calculate(a, b, i64::checked_sub, |a, b| a - b),
        op::MULTIPLY => |a, b| calculate(a, b, i64::checked_mul, |a, b| a * b),
        op::DIVIDE => |a, b| calculate(a, b, i64::checked_div, |a, b| a / b),
        "startsWith" => |a, b| Some(Value::Boolean(as_text(a)?.starts_with(as_text(b)?))),
        "endsWith" => |a, b| Some(Value::Boolean(as_text(a)?.ends_with(as_text(b)?))),
        "contains" => |a, b| Some(Value::Boolean(as_text(a)?.contains(as_text(b)?))),
        _ => return None,
    })
}

fn as_text<'v>(value: &'v Value<'_>) -> Option<&'v str> {
    if let Value::Text(text) = value { Some(text) } else { None }
}

/// The number, if a double holds it exactly.
fn as_float(value: &Value<'_>) -> Option<f64> {
    match *value {
        Value::Float(number) => Some(number),
        Value::Integer(number) => (number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(number as f64),
        _ => None,
    }
}

fn order(a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        _ => as_float(a)?.partial_cmp(&as_float(b)?),
    }
}

fn equal(a: &Value<'_>, b: &Value<'_>) -> Option<bool> {
    if a.is_null() || b.is_null() || a.kind() == b.kind() { Some(a == b) } else { order(a, b).map(Ordering::is_eq) }
}

fn calculate(
    a: &Value<'_>,
    b: &Value<'_>,
    whole: fn(i64, i64) -> Option<i64>,
    real: fn(f64, f64) -> f64,
) -> Option<Value<'static>> {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => whole(*a, *b).map(Value::Integer),
        (Value::Float(a), Value::Float(b)) => Some(Value::Float(real(*a, *b))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;
    use crate::spec::{Expression, Input, Origin, Spec};

    /// Every operation, with operands of any type: the spec refuses some, and the others must agree.
    fn expressions() -> impl Strategy<Value = String> {
        let leaves = "row.t row.t row.i row.i row.d row.d row.b 'é' '1' 0 2 9007199254740993 0.0 1.5 true null";
        let forms = "A==B A!=B A<B A<=B A>B A>=B A+B A-B A*B A/B A&&B A||B !A row.b?A:B (A)in[B,null] size(A) int(A) double(A) \
                     A.lowerAscii() A.upperAscii() A.startsWith(B) A.endsWith(B) A.contains(B) A.matches('^1')";
        let forms: Vec<_> = forms.split(' ').map(str::to_owned).collect();
        select(leaves.split(' ').map(str::to_owned).collect::<Vec<_>>()).prop_recursive(2, 4, 2, move |operand| {
            (select(forms.clone()), operand.clone(), operand).prop_map(|(form, a, b)| {
                format!("({})", form.replacen('A', "{a}", 1).replace('B', &b).replace("{a}", &a))
            })
        })
    }

    #[test]
    fn the_shortcut_agrees_with_the_interpreter() {
        let decimal = |digits: &'static str| Value::Decimal(digits.into());
        let rows = [
            ["Éa1é".into(), 2.into(), decimal("19.99"), Value::Boolean(true)],
            ["1".into(), i64::MAX.into(), decimal("9007199254740992"), Value::Boolean(false)],
            ["+1e2".into(), (-7).into(), decimal("0"), Value::Boolean(true)],
            [Value::Null, Value::Null, Value::Null, Value::Boolean(false)],
        ];
        let compared = std::cell::Cell::new(0);
        let config = Config { rng_seed: RngSeed::Fixed(1), cases: 800, failure_persistence: None, ..Config::default() };
        let agrees = |source: String| {
            let yaml = format!(
                "{{ name: a, source: {{ url: a }}, table: a, key: t, columns: {{ t: {{}}, i: {{ type: integer }}, \
                 d: {{ type: decimal }}, b: {{ type: boolean }}, v: {{ expr: \"{source}\" }} }} }}"
            );
            let Ok(spec) = Spec::parse(&yaml, "".as_ref(), None) else { return Ok(()) };
            let Origin::Expression(quick) = &spec.table.columns[4].recipe.origin else { unreachable!() };
            let interpreted = Expression { shortcut: None, ..quick.clone() };
            for row in &rows {
                let value =
                    |input: &Input| if let Input::Column(at) = input { row[*at].clone() } else { unreachable!() };
                let inputs: Vec<_> = quick.inputs.iter().map(value).collect();
                prop_assert_eq!(quick.text(&inputs), interpreted.text(&inputs), "{:?}", row);
                compared.update(|count| {
                    count + usize::from(quick.shortcut.as_ref().and_then(|it| it.run(&inputs)).is_some())
                });
            }
            Ok(())
        };
        TestRunner::new(config).run(&expressions(), agrees).unwrap();
        assert!(compared.get() > 500, "the shortcut was taken only {} times", compared.get());
    }
}
