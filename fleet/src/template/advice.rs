//! From an error of the template engine to a message with the place, the cause and the fix.

use std::collections::BTreeMap;

use minijinja::{Error, ErrorKind, Value};

use super::{
    jinja::{INLINE, UNDEFINED_INSIDE},
    rewrite,
};
use crate::{
    Place, Problem, Tree,
    facts::Facts,
    keyring::Keyring,
    limits,
    text::{clipped, closest},
};

/// What the failed template could see.
pub struct Adviser<'a> {
    pub tree: &'a Tree,
    pub role: &'a str,
    pub names: &'a BTreeMap<&'static str, Value>,
    pub keyring: &'a Keyring,
}

impl Adviser<'_> {
    pub fn problem(&self, mut error: &Error, at: &Place, inline_source: &str) -> Problem {
        while let Some(cause) = std::error::Error::source(error).and_then(|cause| cause.downcast_ref()) {
            error = cause;
        }
        let at = match error.name().filter(|name| name.starts_with("roles/") && !name.ends_with(INLINE)) {
            Some(file) => {
                let has_header =
                    self.tree.get(file).is_some_and(|file| file.content.start().starts_with(b"#jinja2:"));
                Place::new(file, error.line().unwrap_or(1) + usize::from(has_header))
            }
            None => at.clone(),
        };
        let source = error.template_source().unwrap_or(inline_source);
        let expression = error.range().and_then(|range| source.get(range)).unwrap_or(source).trim();
        let expression = &match expression.starts_with('_') {
            true => "the comparison".into(),
            false => rewrite::as_written(expression),
        };
        let detail = error.detail().map_or_else(|| error.kind().to_string(), String::from);
        let within =
            error.line().filter(|_| inline_source.trim_end().contains('\n') && at.file.ends_with(INLINE));
        let within = within.map(|line| format!("in line {line} of this string, ")).unwrap_or_default();
        at.problem(within + &match error.kind() {
            ErrorKind::UndefinedError if detail.starts_with(UNDEFINED_INSIDE) => detail,
            ErrorKind::UndefinedError => self.undefined(detail.split('`').nth(1).unwrap_or(expression)),
            ErrorKind::OutOfFuel => format!("this template takes more than {} steps: shorten its loops", limits::TEMPLATE_STEPS),
            ErrorKind::WriteFailure => format!("this template writes more than {} MiB: use `source` for a large file", limits::TEMPLATE_BYTES >> 20),
            ErrorKind::SyntaxError => format!("this is not valid Jinja ({detail}): mend it, or wrap literal braces in {{% raw %}} and {{% endraw %}}"),
            ErrorKind::TemplateNotFound => format!("`{}` finds no file: name one in {}/", clipped(expression, 80), self.role),
            ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownFunction | ErrorKind::UnknownMethod => format!("this template fails ({detail}): {}", for_call(&detail)),
            _ => format!("this template fails ({detail}): mend `{}`", clipped(expression, 80)),
        })
    }

    pub fn undefined(&self, expression: &str) -> String {
        if let Some(Err(message)) = expression.strip_prefix("secrets.").map(|name| self.keyring.require(name))
        {
            return message;
        }
        if let Some(fix) = for_name(expression) {
            return format!("`{}` is undefined: {fix}", clipped(expression, 80));
        }
        let mut known = Vec::new();
        for (name, value) in self.names {
            dotted_names(name, value, &mut known);
        }
        let as_var = format!("vars.{expression}");
        let (table, last) = expression.rsplit_once('.').unwrap_or(("", expression));
        let siblings = known
            .iter()
            .map(|name| name.rsplit_once('.').unwrap_or(("", name)))
            .filter(|(other, _)| *other == table);
        let sibling = closest(last, siblings.map(|(_, name)| name))
            .map(|name| format!("{}{name}", &expression[..expression.len() - last.len()]));
        let fix = match known.contains(&as_var).then_some(as_var).or(sibling) {
            Some(other) => format!("did you mean `{other}`?"),
            None if expression.starts_with("labels") => {
                "give the device that label, or add `| default(\"…\")`".into()
            }
            None => "set it under [vars], or add `| default(…)`".into(),
        };
        format!("`{}` is undefined: {fix}", clipped(expression, 80))
    }
}

fn dotted_names(name: &str, value: &Value, found: &mut Vec<String>) {
    found.push(name.into());
    for (key, inner) in value.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten() {
        if let Some(key) = key.as_str() {
            dotted_names(&format!("{name}.{key}"), &inner, found);
        }
    }
}

/// For a name that Ansible defines, or a fact that is mistyped.
fn for_name(expression: &str) -> Option<String> {
    let as_fact = |name: &str| match closest(name, Facts::NAMES) {
        Some(other) => format!("did you mean `facts.{other}`?"),
        None => format!("the facts are {}", Facts::NAMES.join(", ")),
    };
    let (first, rest) = expression.split_once(['.', '[']).unwrap_or((expression, ""));
    Some(match first {
        "facts" if rest.split(['.', '[']).next().is_some_and(|name| Facts::NAMES.contains(&name)) => {
            "the device has no such value just now, so wait for it, or add `| default(…)`".into()
        }
        "facts" => as_fact(rest),
        "inventory_hostname" | "inventory_hostname_short" | "ansible_hostname" => "write `device.id`".into(),
        "ansible_managed" => "write the words themselves, as in \"Managed by Trimtab\" | comment".into(),
        "group_names" => "a device has `labels` in the place of groups".into(),
        "hostvars" | "groups" => "a template sees only its own device, so put the values under [vars]".into(),
        _ => as_fact(first.strip_prefix("ansible_")?),
    })
}

/// For a filter, test, function or method that does not exist.
fn for_call(detail: &str) -> &'static str {
    let mentions = |names: &[&str]| {
        detail.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| names.contains(&word))
    };
    match () {
        () if mentions(&["lookup", "query"]) => {
            "a template reads nothing outside the repo, so use `{% include %}`, a var or a secret"
        }
        () if mentions(&["password_hash"]) => "keep what `openssl passwd -6` prints as a secret",
        () if mentions(&["now", "strftime", "to_datetime"]) => {
            "a template must give the same text each time, so put the time in a var"
        }
        () if mentions(&["append", "update", "extend", "pop"]) => {
            "values cannot be changed, so build a new one with `+` or `combine`, in a `namespace()` if it is in a loop"
        }
        () if mentions(&["format"]) => "write \"%s\" | format(…), or join the parts with `~`",
        () => "check its name against the manual's page on templates, or put the result in a var",
    }
}
