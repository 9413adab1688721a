use trimtab_fleet::{Desired, Fleet};

use crate::{assert_problem, outline, render, tree};

fn role(text: &str) -> Result<Desired, String> {
    render(&[("roles/r/role.toml", format!("match = {{}}\n{text}").as_bytes())])
}

#[test]
fn vars_go_from_role_to_fleet_to_group_to_device_and_tables_merge() {
    let desired = render(&[
        ("fleet.toml", b"format = 1\nname = \"x\"\nvars = { b = \"fleet\", c = \"fleet\", t.d = \"fleet\" }"),
        ("groups/low.toml", b"match = {}\nvars = { c = \"low\", t.d = \"low\" }\nagent.poll = \"5s\""),
        ("groups/a-high.toml", b"match = { site = [\"berlin\", \"rome\"] }\npriority = 1\nvars.c = \"high\""),
        ("groups/other.toml", b"match = { site = \"rome\" }\nvars.c = \"other\""),
        ("devices/d.toml", b"labels.site = \"berlin\"\nvars.t.d = \"{{ device }}\""),
        ("roles/r/role.toml", b"match = {}\nvars = { a = \"role\", b = \"role\", t.e = true }\nfile.\"/f\".content = \"{{ vars.a }} {{ vars.b }} {{ vars.c }} {{ vars.t.d }} {{ vars.t.e }}\""),
    ]);
    let desired = desired.unwrap();
    assert_eq!(
        (outline(&desired), desired.settings.poll.to_string()),
        (vec!["file:/f role fleet high {{ device }} true".into()], "5s".into())
    );
}

#[test]
fn a_roles_vars_are_private_to_it() {
    let files = [
        ("roles/a/role.toml", &b"match = {}\nvars.x = 1"[..]),
        ("roles/b/role.toml", b"match = {}\nfile.\"/f\".content = \"{{ vars.x }}\""),
    ];
    assert_problem(render(&files), "roles/b/role.toml:2: `vars.x` is undefined");
}

#[test]
fn two_groups_or_two_roles_may_agree_but_not_differ() {
    let groups = |second: &'static [u8]| {
        render(&[("groups/a.toml", b"match = {}\nvars.t.x = 1"), ("groups/b.toml", second)])
    };
    assert!(groups(b"match = {}\nvars.t = { x = 1, y = 2 }").is_ok());
    assert_problem(
        groups(b"match = {}\nvars.t.x = 2"),
        "groups/b.toml:2: vars.t.x has another value at groups/a.toml:2",
    );
    let roles = |second: &'static [u8]| {
        render(&[("roles/a/role.toml", b"match = {}\n[service.x]"), ("roles/b/role.toml", second)])
    };
    assert_eq!(
        outline(&roles(b"match = {}\n[service.\"x.service\"]\nenabled = true").unwrap()),
        ["service:x"]
    );
    assert_problem(
        roles(b"match = {}\n[service.x]\nenabled = false"),
        "roles/b/role.toml:2: service:x is declared differently at roles/a/role.toml:2",
    );
}

#[test]
fn each_goes_over_lists_and_tables_and_when_filters() {
    let desired = role(
        r#"
        vars = { ports = [1, 2, 3], hosts = { b = "2", a = "1" } }
        file."/p/{{ item }}" = { each = "vars.ports", when = "item != 2", content = "{{ item * 2 }}" }
        file."/h/{{ item.key }}" = { each = "vars.hosts", content = "{{ item.value }}" }
        file."/g/{{ item }}" = { each = "vars.missing", when = "vars.missing is defined", content = "" }
        service.s = { restart_on = ["file:/p/1", "file:/p/2"], enabled = "{{ vars.ports | length > 5 }}" }"#,
    );
    assert_eq!(
        outline(&desired.unwrap()),
        ["file:/p/1 2", "file:/p/3 6", "file:/h/a 1", "file:/h/b 2", "service:s"]
    );
}

#[test]
fn parents_unit_files_programs_and_watched_files_come_first() {
    let desired = role(
        r#"
        service.app = { command = ["/opt/app/run"], restart_on = ["file:/etc/app.conf"] }
        service."job@1" = {}
        file."/opt/app/run".content = ""
        dir."/opt/" = {}
        file."/etc//app.conf".content = ""
        file."/etc/systemd/system/job@.service".content = ""
        dir."/old".state = "absent"
        file."/old/x".state = "absent""#,
    );
    assert_eq!(
        outline(&desired.unwrap()),
        [
            "dir:/opt",
            "file:/opt/app/run ",
            "file:/etc/app.conf ",
            "service:app",
            "file:/etc/systemd/system/job@.service ",
            "service:job@1",
            "file:/old/x",
            "dir:/old"
        ]
    );
}

#[test]
fn mistakes_that_would_otherwise_pass_silently_are_named() {
    for (text, expected) in [
        (r#"dir."/x".when = "labels.gps""#, "when gives a string, not true or false"),
        (
            r#"dir."/x".when = "labels.stie == 'berlin'""#,
            "`labels.stie` is undefined: did you mean `labels.site`?",
        ),
        (r#"dir."/x".when = "{{ true }}""#, "remove the {{ }}"),
        (r#"dir."/x".each = "labels.site""#, "each gives a string"),
        (r#"file."/x" = { each = "[1, 2]", content = "{{ item }}" }"#, "use `item` in the name"),
        (r#"service.x.after = ["service:y"]"#, "service:y is not declared for this device"),
        (r#"service.x.after = ["service:x"]"#, "dependency cycle, service:x needs service:x"),
        (r#"service.x.after = "service:y""#, "after must be a list"),
        ("[service.backup.timer]", "a name with a dot needs quotes"),
        (r#"service.x.command = "sleep 1""#, "command must be a list"),
        (r#"service.x.command = ["sleep", 1]"#, "put each item in quotes"),
        (r#"service.x.command = ["sleep 1"]"#, "does not pass through a shell"),
        (r#"service.x.state = "runing""#, "did you mean `running`?"),
        (r#"service."--now" = {}"#, "cannot name a service"),
        (r#"file."/x" = { state = "absent", content = "" }"#, "`content` means nothing"),
        (r#"file."/x".mode = "0644""#, "this file has no content"),
        (r#"dir."/x".mode = "0999""#, "is not three or four octal digits"),
        ("dir.\"/x\" = {}\nlink.\"/x\".target = \"y\"", "has the same path as dir:/x"),
        ("file.\"/x\".content = \"\"\ndir.\"/x/y\" = {}", "lies inside file:/x"),
        (r#"dir."etc" = {}"#, "is not an absolute path"),
        (r#"probe.p = { tcp = "localhost" }"#, "write \"HOST:PORT\""),
    ] {
        assert_problem(role(text), expected);
    }
    assert_problem(
        render(&[("fleet.toml", b"format = 2\nsurprise = 1")]),
        "fleet.toml:1: this build reads format 1, not 2",
    );
    let source = |line: &str| {
        render(&[("groups/g.toml", format!("match = {{}}\n[[agent.source]]\n{line}").as_bytes())])
    };
    assert_problem(source("url = \"https://me:pw@host/x\""), "groups/g.toml:3: url holds a credential");
    assert_problem(source("url = \"https://host/x\"\ntoken = \"plain\""), "token must be a secret");
}

#[test]
fn a_byte_order_mark_and_windows_line_endings_change_nothing() {
    let clean = "match = {}\nfile.\"/f\".content = \"\"\"\na\nb\n\"\"\"\n";
    let digest = |bytes: &[u8]| render(&[("roles/r/role.toml", bytes)]).unwrap().digest;
    assert_eq!(
        digest(format!("\u{feff}{}", clean.replace('\n', "\r\n")).as_bytes()),
        digest(clean.as_bytes())
    );
}

#[test]
fn an_excerpt_renders_the_same_state_without_the_other_devices() {
    let fleet = Fleet::read(tree(&[
        ("devices/all.csv", b"Title\nid;site;vars.port\nc;rome;1\nd;berlin;\"2\"\n"),
        ("groups/g.toml", b"match = { site = \"berlin\" }\nvars.word = \"hallo\""),
        ("roles/r/role.toml", b"match = {}\nvars.port = 0\nfile.\"/f\".template = \"t\""),
        ("roles/r/t", b"{% include 'part' %} {{ vars.port + 1 }}"),
        ("roles/r/part", b"{{ vars.word }}"),
        ("roles/unused/role.toml", b"match = { site = \"rome\" }"),
    ]))
    .unwrap();
    let desired = fleet.render("d").unwrap();
    let excerpt = fleet.excerpt(&desired);
    assert!(excerpt.get("roles/unused/role.toml").is_none());
    let small = Fleet::read(excerpt).unwrap();
    assert_eq!((small.devices().len(), small.render("d").unwrap().digest), (1, desired.digest));
    assert_eq!(outline(&desired), ["file:/f hallo 3"]);
}

#[test]
fn no_filter_turns_an_undefined_name_into_content() {
    let filters = "tojson indent(2) urlencode e escape safe pprint string upper lower title capitalize trim replace('a','b') int float round abs \
        length first last list join sort reverse unique min max sum dictsort items split lines batch(2) slice(2) bool";
    let whole = filters.split(' ').map(|filter| format!("vars.nope | {filter}"));
    let inside = [
        "[1, vars.nope] | join",
        "{'a': vars.nope} | tojson",
        "[vars] | map(attribute='nope') | join",
        "[vars.nope]",
        "'%s' | format(vars.nope)",
        "'a' ~ vars.nope",
    ];
    for expression in whole.chain(inside.map(String::from)) {
        let result = role(&format!("file.\"/f\".content = \"{{{{ {expression} }}}}\""));
        assert!(result.is_err_and(|message| message.contains("role.toml:2: ")), "{expression}");
    }
    let fine = role(
        r#"file."/f".content = "{{ [vars.nope | default(1), 'a'] | tojson(indent=0) | indent(1) | length }} {{ ['a' if false, 'b'] | select | join }}""#,
    );
    assert_eq!(outline(&fine.unwrap()), ["file:/f 13 b"]);
    assert_problem(
        role(r#"dir."/x{{ item }}".each = "[1, vars.nope]""#),
        "something is undefined in what each gives",
    );
}

#[test]
fn a_table_that_replaces_a_plain_value_keeps_nothing_of_a_role_s_default() {
    let desired = render(&[
        ("devices/all.csv", b"id,vars.N,vars.u.z\nd,7,z"),
        ("groups/a.toml", b"match = {}\nvars = { t = 1, u.b = 2, n = 0, only = true }"),
        ("groups/b.toml", b"match = {}\npriority = 1\nvars = { t.c = 3, u.c = 3 }"),
        (
            "roles/r/role.toml",
            b"match = {}\nvars = { t.a = 1, u.a = 1 }\nfile.\"/f\".content = \"{{ vars | length }} {{ vars | tojson }}\"",
        ),
    ]);
    assert_eq!(
        outline(&desired.unwrap())[0].replace(' ', ""),
        r#"file:/f4{"n":7,"only":true,"t":{"c":3},"u":{"a":1,"b":2,"c":3,"z":"z"}}"#
    );
}

#[test]
fn a_release_renders_alike_devices_once_and_still_gives_each_its_own_state() {
    let sheet = b"id,site,vars.n,retired\na,x,,\nb,x,,\nc,y,,\nd,x,2,\nf,x,,yes\n";
    for content in [
        "plain",
        "{{ labels.site }} {{ vars.n }}",
        "{{ device.id }}",
        "{% set own = device %}{{ own.id }}",
        "{{ vars.name }}",
    ] {
        let role = format!(
            "match = {{}}\nvars = {{ n = 1, name = \"{{{{ device.id }}}}\" }}\nfile.\"/f\".content = \"{content}\""
        );
        let fleet =
            Fleet::read(tree(&[("devices/all.csv", sheet), ("roles/r/role.toml", role.as_bytes())])).unwrap();
        let release = trimtab_fleet::rollout::Release::of("c", "", trimtab_fleet::Digest::of(b""), &fleet);
        for device in fleet.devices() {
            assert_eq!(
                release.devices[&device.id].digest,
                Some(fleet.render(&device.id).unwrap().digest),
                "{content}"
            );
        }
    }
}
