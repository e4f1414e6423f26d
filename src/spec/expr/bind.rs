//! Ties an expression's names to cells and columns, and finds the mistakes that CEL would let pass.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators as op};
use cel::common::types::{CelBool, CelString, DYN_TYPE, STRING_TYPE, Type as CelType};
use cel::common::value::CowVal;
use cel::{DeclarationError, Env, ExecutionError, IdedExpr, extensions};

use super::ty::Ty;
use super::{Input, MAX_DEPTH};
use crate::error::{Error, Result};
use crate::model::Type;
use crate::spec::Column;
use crate::spec::column::regex_fault;
use crate::spec::paths::Paths;
use crate::spec::yaml::{Text, suggest};
use crate::text::Reading;

/// `==` for values of unknown type: it fails where one is text and the other a number.
const EQUALS: &str = "@equals";
const COMMON_FUNCTIONS: &str = "field size int double string bool timestamp duration contains startsWith endsWith \
                                matches lowerAscii upperAscii replace split substring trim join";

pub struct Binder<'a> {
    pub env: Env,
    pub inputs: Vec<Input>,
    pub patterns: Vec<regex::Regex>,
    text: &'a Text,
    columns: &'a [Column],
    paths: &'a mut Paths,
    /// The variables of the macros around the node being bound.
    locals: Vec<(String, Ty)>,
    depth: u16,
}

impl<'a> Binder<'a> {
    pub fn new(text: &'a Text, columns: &'a [Column], paths: &'a mut Paths) -> Result<Self> {
        let mut env = Env::stdlib();
        [extensions::strings, extensions::lists, extensions::sets, extensions::math, extensions::bindings]
            .iter()
            .try_for_each(|add| add(&mut env))
            .and_then(|()| env.add_overload(EQUALS, EQUALS, vec![DYN_TYPE, DYN_TYPE], equals))
            .map_err(undeclarable)?;
        Ok(Self { env, inputs: Vec::new(), text, columns, paths, locals: Vec::new(), depth: 0, patterns: Vec::new() })
    }

    pub fn bind(&mut self, node: &mut IdedExpr) -> Result<Ty> {
        if self.depth == MAX_DEPTH {
            return Err(self.text.error(format!("the expression is nested over {MAX_DEPTH} levels deep")));
        }
        self.depth += 1;
        let kind = match self.reference(&node.expr)? {
            Some((bound, kind)) => {
                node.expr = bound;
                Ok(kind)
            }
            None => self.bind_parts(&mut node.expr),
        };
        self.depth -= 1;
        kind
    }

    /// What stands in for the node, if it names a field or a column.
    fn reference(&mut self, node: &Expr) -> Result<Option<(Expr, Ty)>> {
        let is_row = |node: &IdedExpr| self.path(&node.expr).is_some_and(|path| path == "row");
        let is_set = |variable, unset| (call(op::NOT_EQUALS, [variable, Expr::Literal(unset)]), Ty::Bool);
        Ok(Some(match node {
            Expr::Select(select) if is_row(&select.operand) => match self.column(&select.field)? {
                (variable, _) if select.test => is_set(variable, LiteralValue::Null),
                bound => bound,
            },
            Expr::Call(index) if index.func_name == op::INDEX && index.args.first().is_some_and(is_row) => {
                self.column(self.name_in_quotes(&index.args[1..], "row[\"unit price\"]")?)?
            }
            Expr::Call(field) if field.func_name == "field" && field.target.is_none() => {
                let cell = self.paths.need(&self.text.with(self.name_in_quotes(&field.args, "field(\"g:price\")")?))?;
                (self.variable(Input::Cell(cell)), Ty::Text)
            }
            _ => match self.path(node) {
                None => return Ok(None),
                Some(path) if path.starts_with("row.") => return Ok(None),
                Some(path) if path == "row" => return Err(self.text.error("`row` needs a column, as in `row.price`")),
                Some(path) if matches!(node, Expr::Select(select) if select.test) => {
                    let cell = self.paths.cell(&self.text.with(&path))?;
                    is_set(self.variable(Input::Cell(cell)), LiteralValue::String("".into()))
                }
                Some(path) => {
                    let cell = self.paths.need(&self.text.with(&path))?;
                    (self.variable(Input::Cell(cell)), Ty::Text)
                }
            },
        }))
    }

    /// The node as `a.b.c`, unless it is something else or starts at a macro's variable.
    fn path(&self, node: &Expr) -> Option<String> {
        match node {
            Expr::Ident(name) => self.locals.iter().all(|(local, _)| local != name).then(|| name.clone()),
            Expr::Select(select) => Some(format!("{}.{}", self.path(&select.operand.expr)?, select.field)),
            _ => None,
        }
    }

    fn name_in_quotes<'e>(&self, arguments: &'e [IdedExpr], example: &str) -> Result<&'e str> {
        let name = if let [only] = arguments { quoted(only) } else { None };
        name.ok_or_else(|| self.text.error(format!("expected one name in quotes, as in `{example}`")))
    }

    fn column(&mut self, name: &str) -> Result<(Expr, Ty)> {
        let Some(index) = self.columns.iter().position(|column| column.name == name) else {
            return Err((self.text.is_not("valid", format!("no earlier column is named `{name}`")))
                .advise(suggest(name, self.columns.iter().map(|column| column.name.as_str()))));
        };
        let kind = match self.columns[index].kind {
            Type::Text => Ty::Text,
            Type::Integer => Ty::Int,
            Type::Decimal | Type::Float => Ty::Double,
            Type::Boolean => Ty::Bool,
            Type::Date | Type::Timestamp => Ty::Time,
            Type::Json => Ty::Unknown,
        };
        Ok((self.variable(Input::Column(index)), kind))
    }

    fn variable(&mut self, input: Input) -> Expr {
        let index = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        });
        Expr::Ident(format!("@{index}"))
    }

    fn bind_all<'e>(&mut self, nodes: impl IntoIterator<Item = &'e mut IdedExpr>) -> Result<Vec<Ty>> {
        nodes.into_iter().map(|node| self.bind(node)).collect()
    }

    fn bind_parts(&mut self, node: &mut Expr) -> Result<Ty> {
        Ok(match node {
            Expr::Literal(LiteralValue::String(_)) => Ty::Text,
            Expr::Literal(LiteralValue::Int(_)) => Ty::Int,
            Expr::Literal(LiteralValue::Double(_)) => Ty::Double,
            Expr::Literal(LiteralValue::Boolean(_)) => Ty::Bool,
            Expr::Literal(LiteralValue::Null) => Ty::Null,
            Expr::Literal(_) | Expr::Unspecified => Ty::Unknown,
            Expr::Ident(name) => {
                self.locals.iter().rfind(|local| local.0 == *name).map_or(Ty::Unknown, |local| local.1.clone())
            }
            Expr::Select(select) => {
                self.bind(&mut select.operand).map(|_| if select.test { Ty::Bool } else { Ty::Unknown })?
            }
            Expr::List(list) => Ty::List(Ty::either(self.bind_all(&mut list.elements)?).into()),
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.bind_all([&mut entry.key, &mut entry.value])?;
                    }
                }
                Ty::Unknown
            }
            Expr::Struct(_) => {
                return Err(self.text.error("a feed has no message types; write a map as {\"name\": value}"));
            }
            Expr::Comprehension(loop_) => {
                let item = self.bind(&mut loop_.iter_range)?.item();
                let start = self.bind(&mut loop_.accu_init)?;
                self.locals.extend([(loop_.accu_var.clone(), start), (loop_.iter_var.clone(), item)]);
                self.bind_all([&mut loop_.loop_cond, &mut loop_.loop_step])?;
                self.locals.pop();
                let kind = self.bind(&mut loop_.result)?;
                self.locals.pop();
                kind
            }
            Expr::Call(call) => self.bind_call(call)?,
        })
    }

    fn bind_call(&mut self, call: &mut CallExpr) -> Result<Ty> {
        // In `math.round(x)`, `math` is no field.
        let in_library = (call.target.as_ref().and_then(|target| self.path(&target.expr)))
            .map(|library| format!("{library}.{}", call.func_name))
            .filter(|name| self.env.function(name).is_some());
        if let Some(name) = in_library {
            (call.func_name, call.target) = (name, None);
        }
        let kinds = self.bind_all(call.target.as_deref_mut().into_iter().chain(&mut call.args))?;
        Ok(match (call.func_name.as_str(), &kinds[..]) {
            (op::EQUALS | op::NOT_EQUALS | op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [a, b]) => {
                self.compare(call, [a, b])?
            }
            (op::IN, [item, list]) => self.alike(item, &list.item(), "compares").map(|()| Ty::Bool)?,
            (op::ADD | op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO, [a, b]) => self.calculate(call, a, b)?,
            (op::CONDITIONAL, [test, a, b]) => {
                self.alike(test, &Ty::Bool, "mistakes").map(|()| Ty::either([a.clone(), b.clone()]))?
            }
            (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE, _) => {
                kinds.iter().try_for_each(|kind| self.alike(kind, &Ty::Bool, "mistakes")).map(|()| Ty::Bool)?
            }
            (op::NEGATE, [number]) => self.alike(number, &Ty::Int, "mistakes").map(|()| number.clone())?,
            (op::INDEX, [list, _]) => list.item(),
            (op::OPT_INDEX | op::OPT_SELECT, _) => Ty::Unknown,
            ("matches", [_, _]) => self.compile_pattern(call).map(|()| Ty::Bool)?,
            (name, _) => self.result_of(name, call.target.is_some(), &kinds)?,
        })
    }

    fn alike(&self, a: &Ty, b: &Ty, verb: &str) -> Result<()> {
        let Some((a, b)) = a.family().zip(b.family()).filter(|(a, b)| a != b) else { return Ok(()) };
        let link = if verb == "mistakes" { "for" } else { "with" };
        Err(self.text.error(format!("`{}` {verb} {a} {link} {b}", self.text)).advise(
            "A field is always text; use a typed column as in row.price, or convert with int(), double() or string().",
        ))
    }

    fn compare(&self, comparison: &mut CallExpr, kinds: [&Ty; 2]) -> Result<Ty> {
        let sides = &mut comparison.args;
        for (side, other) in [(0, 1), (1, 0)] {
            if let Some(written) = quoted(&sides[side]).filter(|_| *kinds[other] == Ty::Time) {
                let reading = Reading { timezone: Some(jiff::tz::TimeZone::UTC), ..Reading::of(Type::Timestamp) };
                let instant = reading.read(written).map_err(|reason| self.text.is_not("valid", reason))?;
                sides[side].expr = call("timestamp", [Expr::Literal(LiteralValue::String(instant.to_string().into()))]);
                return Ok(Ty::Bool);
            }
        }
        self.alike(kinds[0], kinds[1], "compares")?;
        if kinds.contains(&&Ty::Unknown) && !kinds.contains(&&Ty::Null) {
            if comparison.func_name == op::EQUALS {
                comparison.func_name = EQUALS.into();
            } else if comparison.func_name == op::NOT_EQUALS {
                let expr = call(EQUALS, sides.drain(..).map(|side| side.expr));
                sides.push(IdedExpr { id: 0, expr });
                comparison.func_name = op::LOGICAL_NOT.into();
            }
        }
        Ok(Ty::Bool)
    }

    fn calculate(&self, operation: &mut CallExpr, a: &Ty, b: &Ty) -> Result<Ty> {
        self.alike(a, b, "combines")?;
        Ok(match (a, b) {
            // Strict CEL refuses `row.price * 100`, though it has only one meaning.
            (Ty::Int, Ty::Double) | (Ty::Double, Ty::Int) => {
                let whole = &mut operation.args[usize::from(*b == Ty::Int)].expr;
                *whole = match std::mem::take(whole) {
                    Expr::Literal(LiteralValue::Int(n)) => {
                        Expr::Literal(LiteralValue::Double((*n.inner() as f64).into()))
                    }
                    other => call("double", [other]),
                };
                Ty::Double
            }
            (Ty::Text, _) if operation.func_name != op::ADD => {
                self.alike(a, &Ty::Int, "mistakes").map(|()| Ty::Unknown)?
            }
            (Ty::Time, Ty::Time) => Ty::Unknown,
            _ => Ty::either([a.clone(), b.clone()]),
        })
    }

    /// CEL would compile the pattern anew for every record.
    fn compile_pattern(&mut self, matches: &mut CallExpr) -> Result<()> {
        let Some(pattern) = matches.args.last().and_then(quoted) else { return Ok(()) };
        let pattern = regex::Regex::new(pattern).map_err(|error| self.text.is_not("valid", regex_fault(&error)))?;
        let name = format!("matches#{}", self.patterns.len());
        self.patterns.push(pattern.clone());
        let declared = self.env.add_overload_with(&name, &name, vec![STRING_TYPE], move |arguments| {
            let text = arguments.first().and_then(|text| text.downcast_ref::<CelString>());
            Ok(CowVal::owned(CelBool::from(text.is_some_and(|text| pattern.is_match(text.inner())))))
        });
        matches.args.pop();
        matches.args.extend(matches.target.take().map(|target| *target));
        matches.func_name = name;
        declared.map_err(undeclarable)
    }

    /// Checks that the function has a form for these arguments.
    fn result_of(&self, name: &str, is_method: bool, kinds: &[Ty]) -> Result<Ty> {
        let Some(function) = self.env.function(name) else {
            let advice = suggest(name, COMMON_FUNCTIONS.split(' '));
            return Err(self.text.is_not("valid", format!("there is no function `{name}`")).advise(advice));
        };
        let fits = |(declared, given): (&CelType, &Ty)| match (Ty::of(declared), given) {
            (Ty::Unknown, _) | (_, Ty::Unknown | Ty::Null) | (Ty::List(_), Ty::List(_)) => true,
            (declared, given) => declared == *given,
        };
        let mut forms = function.overloads().filter(|form| form.is_member_function() == is_method);
        if !forms.any(|form| form.arg_types().len() == kinds.len() && form.arg_types().zip(kinds).all(fits)) {
            let given = kinds.iter().map(|kind| kind.family().unwrap_or("a value")).collect::<Vec<_>>().join(", ");
            let how = if is_method { "method" } else { "function" };
            return Err(self.text.is_not("valid", format!("there is no {how} `{name}` for ({given})")));
        }
        Ok(Ty::returned_by(name))
    }
}

fn equals<'b, 'v>(sides: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let kinds = [0, 1].map(|side| Ty::of(sides[side].get_type()));
    if kinds.contains(&Ty::Text) && (kinds.contains(&Ty::Int) || kinds.contains(&Ty::Double)) {
        let names = sides.iter().map(|side| side.get_type().name().to_owned());
        return Err(ExecutionError::no_such_overload("comparison", names.collect()));
    }
    Ok(CowVal::owned(CelBool::from(sides[0] == sides[1])))
}

fn quoted(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|expr| IdedExpr { id: 0, expr }).collect();
    Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args })
}

fn undeclarable(error: DeclarationError) -> Error {
    Error::bug(format!("cannot set up CEL: {error}"))
}
