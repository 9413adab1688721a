//! What several roles may declare together, and what each mistake with the system's kinds is told.

use trimtab_fleet::{Desired, Fleet, spec::Spec};

use crate::{assert_problem, outline, render, tree};

fn roles(a: &str, b: &str) -> Result<Desired, String> {
    let [a, b] = [a, b].map(|resources| format!("match = {{}}\n{resources}"));
    render(&[
        ("roles/a/role.toml", a.as_bytes()),
        ("roles/b/role.toml", b.as_bytes()),
        ("roles/a/key.asc", b"no key"),
    ])
}

fn edit(edit: &str, content: &str) -> String {
    format!("[file.\"/f\"]\nedit = \"{edit}\"\ncontent = '''{content}'''\n")
}

#[test]
fn edits_of_one_sort_become_one_in_the_order_of_the_roles() {
    for (sort, a, b, both) in [
        ("block", "a", "b\n", "a\nb\n"),
        ("line", "a\n", "b", "a\nb"),
        ("words", "a\n", "b", "a b"),
        ("env", "export A=1", "B = 2\nA=1", "export A=1\nB = 2\n"),
        ("ini", "[s]\na=1", "top=0\n[s]\nb=2", "top=0\n[s]\na=1\nb=2\n"),
        (
            "json",
            r#"{"s": {"a": 1}}"#,
            r#"{"s": {"b": [2]}}"#,
            "{\n  \"s\": {\n    \"a\": 1,\n    \"b\": [2]\n  }\n}\n",
        ),
    ] {
        let desired = roles(&edit(sort, a), &edit(sort, b)).unwrap();
        assert_eq!(outline(&desired), [format!("file:/f {both}")]);
        assert!(desired.needs_agent().is_some());
    }
    assert!(roles(&edit("block", "a"), &edit("block", "a")).unwrap().needs_agent().is_none());
    let warnings = roles(&edit("block", "[pi4]\na=1"), &edit("block", "b=1")).unwrap().warnings;
    assert!(warnings[0].message.contains("falls into the section [pi4]"));
}

#[test]
fn a_real_conflict_names_both_places_and_its_cause() {
    for (a, b, cause) in [
        (
            edit("line", "m=1") + "replaces = [\"m=\"]",
            edit("block", "m=2"),
            "one has `m=2`, which the other `replaces`",
        ),
        (edit("ini", "[s]\nk=1"), edit("ini", "[s]\nk = 2"), "both set `s.k`"),
        (edit("env", "k=1"), edit("line", "k=2"), "both set `k`"),
        (edit("json", r#"{"a": 1}"#), edit("json", r#"{"a": {"b": 1}}"#), "both set `a`"),
        (edit("words", "a"), edit("line", "b"), "their values of `edit`"),
        (edit("line", "a"), "file.\"/f\".content = \"b\"".into(), "roles can share a file only if"),
        (edit("line", "a") + "mode = \"0600\"", edit("line", "b") + "mode = \"0644\"", "`mode` differs"),
        ("user.u.uid = 1".into(), "user.u.uid = 2".into(), "`uid` differs"),
        ("user.u = {}".into(), "user.u.state = \"absent\"".into(), "`state` differs"),
        ("service.s = {}".into(), "service.s.state = \"stopped\"".into(), "`state` differs"),
    ] {
        let message = roles(&a, &b).unwrap_err();
        assert!(
            message.starts_with("roles/b/role.toml:2")
                && message.contains(&format!("at roles/a/role.toml:2, as {cause}")),
            "{message}"
        );
    }
}

#[test]
fn sets_merge_and_an_expression_may_give_one() {
    let own = |name: &str| {
        format!(
            "vars.groups = [\"{name}\"]\nuser.u.groups = \"{{{{ vars.groups }}}}\"\nfile.\"/{name}\".content = \"{{{{ vars.groups }}}}\"\n\
             reboot.r.on = [\"file:/{name}\"]\nservice.s.restart_on = \"{{{{ ['file:/{name}'] }}}}\"\n"
        )
    };
    let desired = roles(
        &(own("a") + "service.s.command = \"{{ ['x'] + [80] }}\"\nservice.s.env = \"{{ {'A': true} }}\""),
        &own("b"),
    )
    .unwrap();
    let find = |id: &str| desired.resources.iter().find(|resource| resource.id.to_string() == id).unwrap();
    assert!(matches!(&find("user:u").spec, Spec::User(Some(user)) if user.groups.len() == 2));
    assert_eq!([find("file:/a").watchers.len(), find("file:/b").watchers.len()], [2, 2]);
    let definition = &find("service:s").spec.attributes()["definition"];
    assert_eq!(format!("{} {}", definition["command"], definition["env"]), r#"["x","80"] {"A":"true"}"#);
    // Where text is wanted, a list is printed as it always was.
    assert!(outline(&desired).iter().any(|line| line.starts_with("file:/a [")));
}

#[test]
fn a_match_can_exclude_and_the_shared_folder_is_in_each_excerpt() {
    let role = |selector: &str| format!("match = {selector}\nfile.\"/f\".template = \"../_shared/f.j2\"");
    for (selector, count) in
        [(r#"{ site = { not = "berlin" } }"#, 0), (r#"{ site.not = ["oslo"], none.not = "x" }"#, 1)]
    {
        let role = role(selector);
        let files: [(_, &[u8]); 3] = [
            ("roles/a/role.toml", role.as_bytes()),
            ("roles/_shared/f.j2", b"{% include 'g' %}"),
            ("roles/_shared/g", b"g"),
        ];
        let fleet = Fleet::read(tree(&files)).unwrap();
        let desired = fleet.render("d").unwrap();
        assert_eq!((desired.resources.len(), fleet.needs_agent().is_some()), (count, true));
        assert_eq!(Fleet::read(fleet.excerpt(&desired)).unwrap().render("d").unwrap().digest, desired.digest);
    }
    assert_problem(render(&[("roles/a/role.toml", role("{ site.nor = \"x\" }").as_bytes())]), "{ not = [");
}

#[test]
fn an_exclusion_of_an_unknown_label_and_an_octal_var_get_a_warning() {
    let role = b"match.sit.not = \"x\"\nvars.m = 0o644\ndir.\"/d\".mode = \"{{ vars.m }}\"";
    let warnings = Fleet::read(tree(&[("roles/a/role.toml", role)])).unwrap().warnings();
    assert!(
        warnings[0].message.contains("no device has the label `sit`")
            && warnings[1].message.contains("\"0644\"")
    );
}

#[test]
fn each_mistake_has_its_line_and_its_fix() {
    for (resource, advice) in [
        ("system.hostnme.value = \"x\"", "did you mean `hostname`"),
        ("system.hostname.value = \"kiosk_1\"", "as in \"kiosk-017\""),
        ("system.timezone.value = \"../etc\"", "Europe/Berlin"),
        ("system.locale.value = \"de_DE\"", "de_DE.UTF-8"),
        ("system.locale.value = \"{{ facts.os }}\"", "use a var"),
        ("mount.\"/m\".type = \"ext4\"", "LABEL=data"),
        ("mount.\"/m\" = { what = \"/dev/a\\nWhere=/\" }", "one line"),
        ("mount.\"/m\" = { what = \"/dev/a\", options = \"noauto\" }", "only /etc/fstab"),
        ("mount.data.type = \"tmpfs\"", "start it with `/`"),
        ("module.\"-r\" = {}", "i2c_dev"),
        ("module.m = { state = \"absent\", options = \"a=1\" }", "remove one"),
        ("group.\"1st\" = {}", "starting with a letter"),
        (
            "apt_source.s = { url = \"deb https://x stable\", suite = \"s\", key = \"key.asc\" }",
            "its own key",
        ),
        ("apt_source.s = { url = \"https://x\", suite = \"s\", key = \"key.asc\" }", ".asc or .gpg"),
        ("wifi.w.password = \"short\"", "8 to 63"),
        ("wifi.w.ssid = \"\"", "1 to 32"),
        ("app.a = { source = \"x\", build = [\"make\"] }", "build = [["),
        ("app.a = { source = \"x\", url = \"https://x\" }", "remove one of the two"),
        ("file.\"/f\" = { edit = \"json\", content = \"{a: 1}\" }", "no JSON object"),
        ("file.\"/f\" = { edit = \"env\", content = \"[s]\" }", "edit = \"ini\""),
        ("file.\"/f\" = { edit = \"ini\", content = \"a=1\\na=2\" }", "sets `a` twice"),
        ("file.\"/f\" = { content = \"\", when = \"facts.cpus > 1\" }", "when cannot use `facts`"),
        ("file.\"/{{ facts.serial }}\".content = \"\"", "a name cannot use `facts`"),
        ("file.\"/f\" = { content = \"\", mode = \"{{ facts.cpus }}\" }", "mode cannot use `facts`"),
        ("file.\"/f\".content = \"{{ facts.adress }}\"", "did you mean `facts.address`"),
    ] {
        let message = roles(resource, "").expect_err(resource);
        assert!(message.starts_with("roles/a/role.toml:2: ") && message.contains(advice), "{message}");
    }
}

#[test]
fn a_digest_follows_whatever_a_fact_could_lead_to_and_nothing_else() {
    let digest = |vars: &str, branch: &str| {
        let content = format!(
            "{{{{ facts.memory_mb // 2 }}}}{{% if facts.os == 'x' %}}{branch}{{{{ vars.used }}}}{{% endif %}}"
        );
        roles(&format!("vars = {{ {vars} }}\nfile.\"/f\".content = \"{content}\""), "").unwrap().digest
    };
    assert_eq!(digest("used = 1, idle = 1", "a"), digest("used = 1, idle = 2", "a"));
    assert_ne!(digest("used = 1", "a"), digest("used = 2", "a"));
    assert_ne!(digest("used = 1", "a"), digest("used = 1", "b"));
}
