//! CEL expressions: checked once against the spec, then run on each record.

mod bind;
mod convert;
mod shortcut;
mod ty;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use cel::common::types::CelBool;
use cel::common::value::CowVal;
use cel::context::VariableResolver;
use cel::{Context, IdedExpr};

use super::Column;
use super::paths::Paths;
use super::yaml::Text;
use crate::error::Result;
use crate::model::{CellKind, Type, Value};
use bind::Binder;
use shortcut::Shortcut;
use ty::Ty;

const MAX_BYTES: usize = 10_000;
/// Parsing and running both take stack in proportion.
const MAX_DEPTH: u16 = 48;

/// A checked expression.
#[derive(Clone)]
pub struct Expression {
    tree: IdedExpr,
    shortcut: Option<Shortcut>,
    inputs: Vec<Input>,
    context: Arc<Context<'static, 'static>>,
    /// Whether a result that is a double keeps the digits that are only rounding noise.
    is_float: bool,
}

/// Something that an expression reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The raw text of a cell.
    Cell(usize),
    /// The value of an earlier column.
    Column(usize),
}

impl Expression {
    /// An expression that makes a value for a column of this type.
    pub(super) fn value(text: &Text, kind: Type, earlier: &[Column], paths: &mut Paths) -> Result<Self> {
        Self::compile(text, earlier, paths).map(|(expression, _)| Self { is_float: kind == Type::Float, ..expression })
    }

    /// An expression that is true or false.
    pub(super) fn condition(text: &Text, columns: &[Column], paths: &mut Paths) -> Result<Self> {
        match Self::compile(text, columns, paths)? {
            (expression, Ty::Bool | Ty::Unknown) => Ok(expression),
            _ => Err(text.error("`filter` must be a condition, such as `status != \"draft\"`")),
        }
    }

    fn compile(text: &Text, columns: &[Column], paths: &mut Paths) -> Result<(Self, Ty)> {
        let source = text.get()?;
        if source.len() > MAX_BYTES {
            return Err(text.error(format!("the expression is longer than {MAX_BYTES} bytes")));
        }
        let mut binder = Binder::new(text, columns, paths)?;
        let mut tree = binder.env.parser().max_recursion_depth(MAX_DEPTH).parse(&source).map_err(|refusal| {
            let first = refusal.errors.first().map(|error| {
                let cause = error.msg.split(" expecting ").next().unwrap_or_default();
                format!("{cause} at column {}", error.pos.1)
            });
            text.is_not("a CEL expression", first.unwrap_or_default())
        })?;
        let kind = binder.bind(&mut tree)?;
        let shortcut = Shortcut::of(&tree, &binder.patterns);
        let context = Arc::new(Context::with_env(Arc::new(binder.env)));
        Ok((Self { tree, shortcut, inputs: binder.inputs, context, is_float: false }, kind))
    }

    /// What it reads, in the order in which it takes their values.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// Runs a condition. A refusal holds the cause, but none of the values.
    pub fn holds(&self, inputs: &[Value<'_>]) -> Result<bool, String> {
        if let Some(Value::Boolean(truth)) = self.run_shortcut(inputs) {
            return Ok(truth);
        }
        self.run(inputs, |result| {
            result.downcast_ref::<CelBool>().map(|truth| *truth.inner()).ok_or("the result is no boolean".into())
        })
    }

    /// Runs it for the result's text, which is JSON unless the result is a string.
    pub fn text(&self, inputs: &[Value<'_>]) -> Result<(Cow<'static, str>, CellKind), String> {
        let result = self.run_shortcut(inputs).map_or_else(|| self.run(inputs, convert::to_value), Ok)?;
        convert::to_text(result, self.is_float)
    }

    fn run_shortcut<'v>(&'v self, inputs: &'v [Value<'v>]) -> Option<Value<'v>> {
        self.shortcut.as_ref()?.run(inputs)
    }

    fn run<T>(&self, inputs: &[Value<'_>], finish: impl FnOnce(CowVal) -> Result<T, String>) -> Result<T, String> {
        let variables = Variables(inputs);
        let mut scope = Context::new_inner_scope(&self.context);
        scope.set_variable_resolver(&variables);
        let result = cel::Value::resolve_val(&self.tree, &scope);
        result.map_err(|error| convert::cause(&error, inputs.iter().any(Value::is_null))).and_then(finish)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.inputs).finish()
    }
}

/// In a bound tree, the variable `@N` stands for input N.
fn input_index(variable: &str) -> Option<usize> {
    variable.strip_prefix('@')?.parse().ok()
}

/// In a bound tree, the function `matches#N` tests for pattern N.
fn pattern_index(function: &str) -> Option<usize> {
    function.strip_prefix("matches#")?.parse().ok()
}

struct Variables<'v>(&'v [Value<'v>]);

impl VariableResolver for Variables<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        convert::from_value(self.0.get(input_index(variable)?)?)
    }
}
