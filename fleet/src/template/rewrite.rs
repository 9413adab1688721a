//! Two corrections that Jinja's engine has no setting for. Both add filters to a template's text, and move no line.
//!
//! A label is text, so `labels.rev > 3` would compare a string with a number. It becomes `labels.rev|_like(0) > 3`.
//! In `a.b.c | default(1)`, a missing `b` would be an error. It becomes `(a.b|_or_empty).c | default(1)`.

use std::{cmp::Ordering, collections::BTreeSet};

use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    machinery::{
        self,
        ast::{BinOpKind, CallArg, CompareOpKind, Expr, Stmt, UnaryOpKind},
    },
    syntax::SyntaxConfig,
    value::ValueKind,
};

use super::notes::with_notebook;

const NOVELTY: &str = "a label that is read as a number or a flag";

/// A text that does not parse stays as it is, for the engine to refuse.
pub fn template(source: &str) -> String {
    let mut edits = Edits::default();
    if may_need_it(source) {
        machinery::parse(source, "", SyntaxConfig::default()).iter().for_each(|root| edits.statement(root));
    }
    edits.applied(source)
}

/// A label on its own is left as text even as a condition, where the caller refuses it.
pub fn expression(source: &str, is_condition: bool) -> String {
    let mut edits = Edits::default();
    match may_need_it(source).then(|| machinery::parse_expr(source)) {
        Some(Ok(root)) if is_condition && !edits.is_label(&root) => edits.condition(&root),
        Some(Ok(root)) => edits.expression(&root),
        Some(Err(_)) | None => {}
    }
    edits.applied(source)
}

/// A part of a rewritten text, as a message should quote it.
pub fn as_written(part: &str) -> String {
    let added = regex_lite::Regex::new(r"\|_(?:like|ordered)\([^)]*\)|\|_flag|\|_or_empty\)");
    added.map_or(part.into(), |added| added.replace_all(part, "").into())
}

fn may_need_it(source: &str) -> bool {
    ["labels", "default", "defined", "d("].iter().any(|word| source.contains(word))
}

#[derive(Default)]
struct Edits<'a> {
    /// What to insert, by offset.
    insertions: Vec<(usize, String)>,
    /// The names that `set` has given to labels.
    aliases: BTreeSet<&'a str>,
}

impl<'a> Edits<'a> {
    fn applied(mut self, source: &str) -> String {
        self.insertions.sort_by_key(|(at, _)| *at);
        let (mut text, mut done) = (String::new(), 0);
        for (at, insertion) in self.insertions {
            text.extend([source.get(done..at).unwrap_or_default(), &insertion]);
            done = at;
        }
        text + source.get(done..).unwrap_or_default()
    }

    /// The parser knows where each expression ends. Only of a name does it also know the start.
    fn after(&mut self, expr: &Expr, text: String) {
        self.insertions.push((expr.span().end_offset as usize, text));
    }

    fn statement(&mut self, statement: &Stmt<'a>) {
        let bodies: [&[Stmt]; 2] = match statement {
            Stmt::Template(node) => [&node.children, &[]],
            Stmt::EmitExpr(node) => return self.expression(&node.expr),
            Stmt::Set(node) => return self.assignment(&node.target, &node.expr),
            Stmt::Include(node) => return self.expression(&node.name),
            Stmt::ForLoop(node) => {
                self.expression(&node.iter);
                node.filter_expr.iter().for_each(|test| self.condition(test));
                [&node.body, &node.else_body]
            }
            Stmt::IfCond(node) => {
                self.condition(&node.expr);
                [&node.true_body, &node.false_body]
            }
            Stmt::WithBlock(node) => {
                node.assignments.iter().for_each(|(target, expr)| self.assignment(target, expr));
                [&node.body, &[]]
            }
            Stmt::SetBlock(node) => [&node.body, &[]],
            Stmt::AutoEscape(node) => [&node.body, &[]],
            Stmt::FilterBlock(node) => [&node.body, &[]],
            Stmt::Block(node) => [&node.body, &[]],
            Stmt::Macro(node) => [&node.body, &[]],
            Stmt::CallBlock(node) => [&node.macro_decl.body, &[]],
            _ => return,
        };
        bodies.into_iter().flatten().for_each(|inner| self.statement(inner));
    }

    fn assignment(&mut self, target: &Expr<'a>, expr: &Expr<'a>) {
        self.expression(expr);
        if let (Expr::Var(name), true) = (target, self.is_label(expr)) {
            self.aliases.insert(name.id);
        }
    }

    /// An expression that is only asked whether it is true.
    fn condition(&mut self, expr: &Expr<'a>) {
        if let Expr::BinOp(node) = expr
            && matches!(node.op, BinOpKind::ScAnd | BinOpKind::ScOr)
        {
            return [&node.left, &node.right].into_iter().for_each(|side| self.condition(side));
        }
        self.expression(expr);
        if self.is_label(expr) {
            self.after(expr, "|_flag".into());
        }
    }

    fn expression(&mut self, expr: &Expr<'a>) {
        let (inner, arguments): (Vec<&Expr>, &[CallArg]) = match expr {
            Expr::Var(_) | Expr::Const(_) => return,
            Expr::UnaryOp(node) if matches!(node.op, UnaryOpKind::Not) => return self.condition(&node.expr),
            Expr::UnaryOp(node) => (vec![&node.expr], &[]),
            Expr::Slice(node) => (vec![&node.expr], &[]),
            Expr::BinOp(node) => (vec![&node.left, &node.right], &[]),
            Expr::Compare(node) => (node.ops.iter().map(|op| &op.expr).chain([&node.expr]).collect(), &[]),
            Expr::IfExpr(node) => {
                self.condition(&node.test_expr);
                (node.false_expr.iter().chain([&node.true_expr]).collect(), &[])
            }
            Expr::Filter(node) if node.name == "ternary" => {
                node.expr.iter().for_each(|test| self.condition(test));
                (Vec::new(), &node.args)
            }
            Expr::Filter(node) => (node.expr.iter().collect(), &node.args),
            Expr::Test(node) => (vec![&node.expr], &node.args),
            Expr::GetAttr(node) => (vec![&node.expr], &[]),
            Expr::GetItem(node) => (vec![&node.expr, &node.subscript_expr], &[]),
            Expr::Call(node) => (vec![&node.expr], &node.args),
            Expr::List(node) => (node.items.iter().collect(), &[]),
            Expr::Tuple(node) => (node.items.iter().collect(), &[]),
            Expr::Map(node) => (node.values.iter().collect(), &[]),
        };
        inner.into_iter().chain(arguments.iter().map(argument)).for_each(|inner| self.expression(inner));
        self.correct(expr);
    }

    fn correct(&mut self, expr: &Expr<'a>) {
        use BinOpKind as Op;
        match expr {
            Expr::BinOp(node) => match node.op {
                Op::Lt | Op::Lte | Op::Gt | Op::Gte => self.operands(&node.left, &node.right, true),
                Op::In => self.operand(&node.left, &node.right, "like"),
                Op::ScAnd | Op::ScOr | Op::Concat => {}
                _ => self.operands(&node.left, &node.right, false),
            },
            Expr::Compare(node) => {
                let lefts = [&node.expr].into_iter().chain(node.ops.iter().map(|op| &op.expr));
                for (left, op) in lefts.zip(&node.ops) {
                    match op.op {
                        CompareOpKind::In | CompareOpKind::NotIn => self.operand(left, &op.expr, "like"),
                        CompareOpKind::Eq | CompareOpKind::Ne => self.operands(left, &op.expr, false),
                        _ => self.operands(left, &op.expr, true),
                    }
                }
            }
            Expr::Filter(node) if matches!(node.name, "default" | "d") => {
                node.expr.iter().for_each(|chain| self.loosen(chain))
            }
            Expr::Test(node) => match (node.name, node.args.first().map(argument)) {
                ("defined" | "undefined", _) => self.loosen(&node.expr),
                ("lt" | "le" | "gt" | "ge" | "lessthan" | "greaterthan", Some(other)) => {
                    self.operand(&node.expr, other, "ordered")
                }
                ("eq" | "ne" | "equalto" | "in" | "divisibleby", Some(other)) => {
                    self.operand(&node.expr, other, "like")
                }
                ("odd" | "even", _) if self.is_label(&node.expr) => {
                    self.after(&node.expr, "|_like(0)".into())
                }
                ("true" | "false", _) if self.is_label(&node.expr) => {
                    self.after(&node.expr, "|_like(true)".into())
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn operands(&mut self, left: &Expr<'a>, right: &Expr<'a>, is_ordered: bool) {
        for (own, other) in [(left, right), (right, left)] {
            match sample(other).filter(|_| is_ordered && self.is_label(other) && path(own).is_some()) {
                // Text is ordered as numbers only if both sides are turned into those.
                Some(label) if !self.is_label(own) => self.after(own, format!("|_ordered({label})")),
                _ => self.operand(own, other, if is_ordered { "ordered" } else { "like" }),
            }
        }
    }

    fn operand(&mut self, own: &Expr<'a>, other: &Expr<'a>, filter: &str) {
        if let Some(sample) = sample(other).filter(|_| self.is_label(own)) {
            self.after(own, format!("|_{filter}({sample})"));
        }
    }

    fn is_label(&self, expr: &Expr) -> bool {
        let is_table = |table: &Expr| matches!(table, Expr::Var(name) if name.id == "labels");
        match expr {
            Expr::Var(name) => self.aliases.contains(name.id),
            Expr::GetAttr(node) => is_table(&node.expr),
            Expr::GetItem(node) => is_table(&node.expr),
            Expr::Call(node) => {
                matches!(&node.expr, Expr::GetAttr(method) if method.name == "get" && is_table(&method.expr))
            }
            Expr::Filter(node) if matches!(node.name, "default" | "d" | "trim" | "lower" | "mandatory") => {
                node.expr.as_ref().is_some_and(|inner| self.is_label(inner))
            }
            _ => false,
        }
    }

    /// Lets every table on the way from the first name of `chain` to its last be missing.
    fn loosen(&mut self, chain: &Expr<'a>) {
        let steps: Vec<_> = std::iter::successors(holder(chain), |step| holder(step)).collect();
        if let Some((Expr::Var(first), tables)) = steps.split_last() {
            self.insertions.push((first.span().start_offset as usize, "(".repeat(tables.len())));
            tables.iter().for_each(|table| self.after(table, "|_or_empty)".into()));
        }
    }
}

fn argument<'e, 'a>(argument: &'e CallArg<'a>) -> &'e Expr<'a> {
    let (CallArg::Pos(expr) | CallArg::Kwarg(_, expr) | CallArg::PosSplat(expr) | CallArg::KwargSplat(expr)) =
        argument;
    expr
}

/// What `expr` takes an attribute or an item of.
fn holder<'e, 'a>(expr: &'e Expr<'a>) -> Option<&'e Expr<'a>> {
    match expr {
        Expr::GetAttr(node) => Some(&node.expr),
        Expr::GetItem(node) => Some(&node.expr),
        _ => None,
    }
}

/// The text of a name with its attributes, or of a constant.
fn path(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Var(name) => Some(name.id.into()),
        Expr::Const(node) => {
            serde_json::to_string(&node.value.to_string()).ok().map(|quoted| match node.value.kind() {
                ValueKind::Number => "0".into(),
                ValueKind::Bool => "true".into(),
                _ => quoted,
            })
        }
        Expr::GetAttr(node) => Some(format!("{}.{}", path(&node.expr)?, node.name)),
        _ => None,
    }
}

/// An expression with the type of `expr`, if that can be told.
fn sample(expr: &Expr) -> Option<String> {
    use BinOpKind as Op;
    let number = Some("0".into());
    match expr {
        Expr::List(node) => sample(node.items.first()?),
        Expr::Tuple(node) => sample(node.items.first()?),
        Expr::UnaryOp(node) if matches!(node.op, UnaryOpKind::Neg) => number,
        Expr::BinOp(node) if matches!(node.op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::FloorDiv) => {
            sample(&node.right).filter(|sample| sample == "0")
        }
        Expr::Filter(node) => match node.name {
            "int" | "float" | "length" | "count" | "round" | "abs" | "sum" => number,
            "default" | "d" => sample(argument(node.args.first()?)).filter(|sample| !sample.starts_with('"')),
            _ => None,
        },
        Expr::Call(node) if matches!(&node.expr, Expr::Var(name) if name.id == "range") => number,
        _ => path(expr),
    }
}

pub fn add_filters(jinja: &mut Environment) {
    jinja.add_filter("_like", like);
    jinja.add_filter("_ordered", ordered);
    jinja.add_filter("_flag", flag);
    // The engine's own takes any text for true.
    jinja.add_filter("bool", |state: &State, value: Value| {
        let is_no = value
            .as_str()
            .is_some_and(|text| ["false", "no", "off", "0"].contains(&&*text.trim().to_lowercase()));
        if is_no {
            with_notebook(state, |notes| notes.note_novelty(NOVELTY));
        }
        match value.is_undefined() {
            true => Err(Error::from(ErrorKind::UndefinedError)),
            false => Ok(value.is_true() && !is_no),
        }
    });
    jinja.add_filter("_or_empty", |state: &State, table: Value| {
        if !table.is_undefined() {
            return table;
        }
        with_notebook(state, |notes| notes.note_novelty("a default for a table that is missing"));
        Value::from_pairs(Vec::<(&str, Value)>::new())
    });
}

fn number(text: &str) -> Option<Value> {
    let float = || text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
    text.parse::<i64>().ok().map(Value::from).or_else(float)
}

/// The label as a number or a flag, if `other` is one or a list of those, and the label reads as one.
fn like(state: &State, label: Value, other: Value) -> Value {
    let other =
        if other.kind() == ValueKind::Seq { other.get_item_by_index(0).unwrap_or(other) } else { other };
    let typed = label.as_str().and_then(|text| match other.kind() {
        ValueKind::Number => number(text.trim()),
        ValueKind::Bool => crate::vars::boolean(text.trim()).map(Value::from),
        _ => None,
    });
    typed.inspect(|_| with_notebook(state, |notes| notes.note_novelty(NOVELTY))).unwrap_or(label)
}

/// The same for `<` and its like. Two texts that are both numbers are ordered as numbers.
fn ordered(state: &State, own: Value, other: Value) -> Result<Value, Error> {
    let refuse = |message: String| Err(Error::new(ErrorKind::InvalidOperation, message));
    let Some((text, other_text)) = own.as_str().zip(other.as_str()) else {
        let typed = like(state, own, other.clone());
        return match typed.as_str() {
            Some(text) if other.kind() == ValueKind::Number => {
                refuse(format!("the label is \"{text}\", which is no number to compare"))
            }
            _ => Ok(typed),
        };
    };
    let parts = |text: &str| text.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>();
    let Some((version, other_version)) = parts(text).zip(parts(other_text)) else { return Ok(own) };
    let order = version.cmp(&other_version);
    let as_numbers = number(text).zip(number(other_text)).map(|(a, b)| a.cmp(&b));
    if as_numbers.is_some_and(|other| other != order && other != Ordering::Equal) {
        return refuse(format!(
            "\"{text}\" and \"{other_text}\" have one order as numbers and another as versions, so use `| float` or `is version(…)`"
        ));
    }
    if order != text.cmp(other_text) {
        with_notebook(state, |notes| notes.note_novelty(NOVELTY));
    }
    Ok(version.into_iter().map(Value::from).collect())
}

/// "no" may be Norway and "0" the ground floor, so only "false" is certain to mean that.
fn flag(state: &State, label: Value) -> Value {
    match label.as_str().map(str::to_lowercase).as_deref() {
        Some("false") => {
            with_notebook(state, |notes| notes.note_novelty(NOVELTY));
            return Value::from(false);
        }
        Some(word @ ("no" | "off" | "0")) => with_notebook(state, |notes| {
            notes.open().warnings.insert(format!(
                "a label that is \"{word}\" counts as true here, as any text does: compare it, as in labels.gps == \"yes\""
            ));
        }),
        _ => {}
    }
    label
}
