//! Templates and spreadsheets as people bring them from elsewhere.

use trimtab_fleet::Desired;

use crate::{assert_problem, outline, render};

const DEVICE: &str = r#"labels = { rev = "2", big = "10", os = "1.10", gps = "false", country = "no" }
vars = { least = 3, a = { x = 1, deep = { y = [1, "yes"] } } }"#;

fn file(template: &str) -> Result<Desired, String> {
    let role = b"match = {}\nfile.\"/f\".template = \"t\"";
    render(&[
        ("devices/d.toml", DEVICE.as_bytes()),
        ("roles/r/role.toml", role),
        ("roles/r/t", template.as_bytes()),
    ])
}

#[track_caller]
fn assert_gives(cases: &[(&str, &str)]) {
    for (expression, text) in cases {
        assert_eq!(
            file(&format!("{{{{ {expression} }}}}")).map(|desired| outline(&desired)),
            Ok(vec![format!("file:/f {text}")]),
            "{expression}"
        );
    }
}

#[test]
fn a_label_is_read_as_what_it_is_compared_with() {
    assert_gives(&[
        (
            "[labels.rev > 3, 3 > labels.rev, labels.rev < vars.least, 1 < labels.rev < 3] | select | list | length",
            "3",
        ),
        ("labels.rev == 2 and labels['rev'] in [1, 2] and labels.rev not in (3, 4)", "true"),
        ("labels.rev < labels.big and labels.rev < '10' and '10' > (labels.rev)", "true"),
        ("labels.none | default('5') > 4 and labels.rev is lt 3 and labels.rev is even", "true"),
        ("labels.rev * 2", "4"),
        ("labels.rev + labels.big ~ (labels.rev == '2')", "210True"),
        ("'on' if labels.gps else 'off'", "off"),
        ("labels.gps == false and not labels.gps", "true"),
        ("labels.gps or 'none'", "false"),
        ("labels.country | bool or labels.gps | bool or not ('yes' | bool)", "false"),
    ]);
    assert_eq!(
        outline(&file("{% set own = labels.rev %}{% if own > 3 or labels.gps %}yes{% endif %}").unwrap()),
        ["file:/f "]
    );
    let role = b"match = {}\ndir.\"/d\".when = \"labels.gps and true\"";
    assert!(render(&[("roles/r/role.toml", role)]).unwrap().resources.is_empty());
    assert_problem(file("\n{{ labels.country > 3 }}"), "t:2: this template fails (the label is \"no\"");
    assert_problem(file("{{ labels.os > '1.9' }}"), "is version(");
    assert_problem(file("{{ labels.revv > 3 }}"), "`labels.revv` is undefined: did you mean `labels.rev`");
    assert!(
        file("{% if labels.country %}x{% endif %}").unwrap().warnings[0].message.contains("counts as true")
    );
}

#[test]
fn a_default_covers_a_missing_table_and_nothing_else_does() {
    assert_gives(&[
        ("vars.a.b.c | default(1)", "1"),
        ("vars['no'].b['c'].d | d(2) + vars.a.deep.y[0] | default(7)", "3"),
        ("vars.a.b.c is defined", "false"),
    ]);
    assert_problem(file("{{ vars.a.b.c }}"), "is undefined");
    assert!(file("{{ vars.a.x | default(1) }}").unwrap().needs_agent().is_none());
}

/// Ansible gives the same for each of these.
const AS_ANSIBLE: &[(&str, &str)] = &[
    ("vars.a.items() | map('first') | sort | join(',')", "deep,x"),
    ("'a b'.split()[1] ~ vars.a.get('z', 5) ~ ('y' if 'ab'.startswith('a') else 'n')", "b5y"),
    (r"'pi-12' | regex_replace('^(\\w+)-(?P<n>\\d+)$', '\\g<n>.\\1 $1')", "12.pi $1"),
    (r"'a1b22' | regex_search('\\d\\d') ~ ('a1b22' | regex_findall('\\d+') | join('+'))", "221+22"),
    ("'é' | b64encode ~ ('aGk=' | b64decode)", "w6k=hi"),
    ("(1 > 2) | ternary('y', 'n') ~ ('/a/b.c' | basename) ~ ('/a' | dirname)", "nb.c/"),
    (
        "vars.a | combine({'deep': {'z': 'é'}}, recursive=true) | dict2items | sort(attribute='key') | first | to_json",
        r#"{"key": "deep", "value": {"y": [1, "yes"], "z": "\u00e9"}}"#,
    ),
    ("vars.a.deep | to_nice_json(indent=2)", "{\n  \"y\": [\n    1,\n    \"yes\"\n  ]\n}"),
    (
        "[vars.a, '1.5', 'a: b', '1.2.3', []] | to_nice_yaml",
        "-   deep:\n        y:\n        - 1\n        - 'yes'\n    x: 1\n- '1.5'\n- 'a: b'\n- 1.2.3\n- []\n",
    ),
    ("\"it's\" | quote ~ ('a/b' | quote)", "'it'\"'\"'s'a/b"),
    ("'a' | comment ~ ('b' | comment('xml'))", "#\n# a\n#<!--\n -\n - b\n -\n-->"),
    ("'y' if '1.10' is version('1.9', '>') and 'ab' is match('a') and 'ab' is not match('b') else 'n'", "y"),
    ("'a' | hash('sha1')", "86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"),
    ("[[1, [2]], 2, 3] | flatten | difference([3]) | sort | join", "12"),
];

#[test]
fn ansibles_filters_and_pythons_methods_work_or_the_error_says_what_to_write() {
    assert_gives(AS_ANSIBLE);
    let picks: std::collections::BTreeSet<_> = (0..20)
        .map(|seed| outline(&file(&format!("{{{{ 3 | random(seed={seed}) }}}}")).unwrap()).concat())
        .collect();
    assert_eq!(Vec::from_iter(picks), ["file:/f 0", "file:/f 1", "file:/f 2"]);
    for (expression, advice) in [
        ("60 | random", "random(seed=device.id)"),
        ("vars.none | quote", "undefined"),
        ("inventory_hostname", "write `device.id`"),
        ("ansible_model", "facts.model"),
        ("lookup('env', 'HOME')", "a var or a secret"),
        ("'x' | password_hash('sha512')", "openssl passwd"),
        ("'x' | regex_replace('(?=x)')", "its pattern cannot be used"),
    ] {
        assert_problem(file(&format!("{{{{ {expression} }}}}")), advice);
    }
}

#[test]
fn trim_blocks_is_obeyed_from_a_header_or_the_fleet_and_missed_where_it_matters() {
    let unit = "Run=a \\\n{% if true %}\n  -b\n{% endif %}\n";
    let plain = file(unit).unwrap();
    assert_eq!(
        (outline(&plain).concat(), plain.warnings[0].at.to_string()),
        ("file:/f Run=a \\\n\n  -b\n\n".into(), "roles/r/t:2".into())
    );
    let role = format!("match = {{}}\nfile.\"/f\".content = '''{unit}'''");
    let of_fleet = render(&[
        ("fleet.toml", b"format = 1\nname = \"f\"\ntrim_blocks = true"),
        ("roles/r/role.toml", role.as_bytes()),
    ]);
    for trimmed in [
        file(&format!("#jinja2: trim_blocks: True, lstrip_blocks: \"true\"\r\n{unit}")).unwrap(),
        of_fleet.unwrap(),
    ] {
        assert_eq!(
            (outline(&trimmed).concat(), trimmed.warnings.len()),
            ("file:/f Run=a \\\n  -b\n".into(), 0)
        );
    }
    assert_problem(file("#jinja2: trim_blocks: True\n\n{{ none.x }}"), "roles/r/t:3");
    assert_problem(file("#jinja2: variable_start_string: '[%'\n"), "{% raw %}");
}

#[test]
fn cells_are_read_as_spreadsheets_save_them_and_what_is_unclear_is_refused() {
    let sheet = |rows: &str| {
        let role = b"match = {}\nvars = { n = 0, x = 0.5 }\nfile.\"/f\".content = \"{{ labels.note }}|{{ vars.n }}|{{ vars.x }}\"";
        render(&[
            ("devices/all.csv", format!("id;vars.n;vars.x;note\r\n{rows}").as_bytes()),
            ("roles/r/role.toml", role),
        ])
    };
    assert_eq!(
        outline(&sheet("d;81.0;1,5;\"by the \"\"door\"\"\r\nask first\"\r\n").unwrap()),
        ["file:/f by the \"door\"\nask first|81|1.5"]
    );
    assert_eq!(outline(&sheet("d;-7,00;0,125;x").unwrap()), ["file:/f x|-7|0.125"]);
    for (rows, cause) in [
        ("d;1;1;\"open\ne;1;1;x\n", "close its quote"),
        ("d;1;1;\"open\ne;1;1;\"x\"\n", "close its quote"),
        ("d;1;1;\"open\ne;1;1;5\"\n", "close its quote"),
        ("d;81.000;1;x", "before thousands"),
        ("d;1;1,500;x", "before thousands"),
        ("d;1,5;1;x", "a whole number"),
    ] {
        assert_problem(sheet(rows), cause);
    }
}
