//! `[sysctl."KEY"]`: one parameter of the kernel.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{
    Kind, Spec,
    format::{Format, Input, Properties},
};
use crate::{Problem, document::Value, text::clipped, version::AgentVersion};

/// Leaves room for a file to be named after the key.
const NAME_BYTES: usize = 200;
const VALUE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sysctl {
    /// One line, with no space around it. It may be empty, which clears a list such as the reserved ports.
    pub value: String,
}

/// The file below /proc/sys for the name of a `sysctl` id, as in `net/ipv4/ip_forward`.
///
/// A `/` in a name stands for a dot in a file's name: `net.ipv4.conf.eth0/7.forwarding` is for the interface `eth0.7`.
pub fn proc_path(name: &str) -> String {
    swap_separators(name)
}

fn swap_separators(text: &str) -> String {
    let swap = |c| match c {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    text.chars().map(swap).collect()
}

impl Format for Sysctl {
    const PROPERTIES: Properties =
        Properties { keys: &["value"], since: Some(AgentVersion::new(0, 2, 0)), ..Properties::PLAIN };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let refuse = |message: &str| Err(input.body.place_of("value").problem(format!("value {message}")));
        let value = match input.body.get("value").map(|node| &node.value) {
            Some(Value::Integer(number)) => number.value.to_string(),
            Some(Value::Bool(flag)) => {
                return refuse(&format!("cannot be {flag}: write value = {}", u8::from(*flag)));
            }
            Some(Value::List(_)) => {
                return refuse("cannot be a list: write the items in one string, as in \"1024 65000\"");
            }
            _ => input.keys::<Self>()?.value.trim().to_owned(),
        };
        // The value becomes a line in a file of /etc/sysctl.d, where a second line would set another key.
        if value.contains(|c: char| c.is_control() && c != '\t') {
            return refuse("has a line break or a control character: write it on one line");
        }
        if value.len() > VALUE_BYTES {
            return refuse(&format!("is longer than {VALUE_BYTES} bytes: shorten it"));
        }
        Ok(Spec::Sysctl(Self { value }))
    }

    fn schema() -> Vec<Json> {
        vec![json!({"value": {"type": ["string", "integer"]}})]
    }

    /// As in sysctl.d(5), a name whose first separator is `/` is a path. Ids use the spelling with dots.
    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        let refuse = |advice: &str| Err(format!("`{}` cannot name a sysctl: {advice}", clipped(name, 80)));
        let is_path = name.chars().find(|c| matches!(c, '.' | '/')) == Some('/');
        let key = if is_path { swap_separators(name) } else { name.into() };
        if key.len() > NAME_BYTES {
            return refuse(&format!("use at most {NAME_BYTES} characters"));
        }
        if key.contains(['*', '?', '[']) {
            return refuse("patterns are not expanded, so name each key, or use `each`");
        }
        if !key.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c)) {
            return refuse("use only letters, digits, `_`, `-`, `.` and `/`");
        }
        // A part that is empty or all slashes would be ``, `.` or `..` in the path. A leading `-` is a flag in sysctl.d.
        let has_bad_part = key.split('.').any(|part| part.trim_matches('/').is_empty());
        if has_bad_part || !key.contains('.') || !key.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return refuse("write the whole key as `sysctl -a` prints it, as in \"net.ipv4.ip_forward\"");
        }
        Ok(key)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Desired, Fleet, Tree, spec::ResourceId};

    fn render(role: &str) -> Result<Desired, String> {
        let role = format!("match = {{}}\n{role}");
        let files = [
            ("fleet.toml", "format = 1\nname = \"f\""),
            ("devices/d.toml", ""),
            ("roles/r/role.toml", &role),
        ];
        let tree: Tree = files.into_iter().map(|(path, text)| (path, text.as_bytes())).collect();
        Fleet::read(tree).and_then(|fleet| fleet.render("d")).map_err(|problems| problems.to_string())
    }

    fn spec_of(value: &str) -> Result<Spec, String> {
        Ok(render(&format!("[sysctl.\"vm.swappiness\"]\nvalue = {value}"))?.resources[0].spec.clone())
    }

    fn name_of(written: &str) -> Result<String, String> {
        ResourceId::new(Kind::Sysctl, written).map(|id| id.name().into())
    }

    #[test]
    fn a_value_is_a_string_a_whole_number_or_a_template() {
        for (written, value) in [
            ("10", "10"),
            ("-1", "-1"),
            ("0x10", "16"),
            ("\"10\"", "10"),
            ("\"{{ 5 * 2 }}\"", "10"),
            ("\" 1024\\t65000\\n\"", "1024\t65000"),
            ("\"\"", ""),
        ] {
            assert_eq!(spec_of(written), Ok(Spec::Sysctl(Sysctl { value: value.into() })), "{written}");
        }
    }

    #[test]
    fn a_value_that_the_kernel_cannot_take_is_refused_with_its_line_and_the_fix() {
        for (written, advice) in [
            ("true", "write value = 1"),
            ("[1024, 65000]", "in one string"),
            ("1.5", "write value = \"1.5\""),
            ("\"1\\nkernel.panic = 1\"", "on one line"),
            (&format!("\"{}\"", "1".repeat(VALUE_BYTES + 1)), "longer than 1024 bytes"),
            ("\"{{ secrets.word }}\"", "secret"),
        ] {
            let message = spec_of(written).unwrap_err();
            assert!(message.starts_with("roles/r/role.toml:3") && message.contains(advice), "{message}");
        }
    }

    #[test]
    fn a_missing_value_and_a_key_without_quotes_are_refused_with_the_fix() {
        for (role, advice) in [
            ("[sysctl.\"vm.swappiness\"]", "needs the key `value`"),
            ("[sysctl.net.ipv4.ip_forward]\nvalue = 1", "as in [sysctl.\"net.ipv4.ip_forward\"]"),
            ("[sysctl]\n\"vm.swappiness\" = 1", "[sysctl.\"NAME\"]"),
        ] {
            let message = render(role).unwrap_err();
            assert!(message.contains(advice), "{message}");
        }
    }

    #[test]
    fn both_spellings_of_a_key_are_one_resource_with_one_path() {
        for (dotted, path) in [
            ("net.ipv4.ip_forward", "net/ipv4/ip_forward"),
            ("net.ipv4.conf.eth0/7.forwarding", "net/ipv4/conf/eth0.7/forwarding"),
        ] {
            assert_eq!([name_of(dotted).unwrap(), name_of(path).unwrap()], [dotted; 2]);
            assert_eq!(proc_path(dotted), path);
        }
        let twice = render("sysctl.\"vm.swappiness\".value = 1\nsysctl.\"vm/swappiness\".value = 2");
        assert!(twice.unwrap_err().contains("sysctl:vm.swappiness is declared differently"));
    }

    #[test]
    fn a_name_that_is_no_key_is_refused_with_the_fix() {
        for (name, advice) in [
            ("", "the whole key"),
            ("swappiness", "the whole key"),
            ("vm..swappiness", "the whole key"),
            ("vm.swappiness.", "the whole key"),
            ("-vm.swappiness", "the whole key"),
            ("/proc/sys/vm/swappiness", "the whole key"),
            ("vm/../../uptime", "the whole key"),
            ("vm.//.//.uptime", "the whole key"),
            ("net.ipv4.conf.*.rp_filter", "use `each`"),
            ("vm.swappiness = 1", "use only letters"),
            (&format!("vm.{}", "a".repeat(NAME_BYTES)), "at most 200"),
        ] {
            let message = name_of(name).unwrap_err();
            assert!(message.contains(advice), "{message}");
        }
    }

    #[test]
    fn the_kind_needs_agent_0_2_0() {
        let desired = render("[sysctl.\"vm.swappiness\"]\nvalue = 1").unwrap();
        assert_eq!(
            desired.needs_agent().unwrap().to_string(),
            "agent 0.2.0 or newer, for the kind `sysctl` at roles/r/role.toml:2"
        );
    }

    proptest! {
        #[test]
        fn an_accepted_name_keeps_its_spelling_and_stays_below_proc_sys(written in "a[a./-]{0,8}") {
            if let Ok(name) = name_of(&written) {
                prop_assert_eq!(name_of(&name), Ok(name.clone()));
                prop_assert!(proc_path(&name).split('/').all(|part| !["", ".", ".."].contains(&part)));
            }
        }
    }
}
