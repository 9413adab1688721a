use trimtab_tests::{Behaviour, GitHost, Lab, assert_has};

#[test]
fn what_is_past_a_limit_or_not_plain_content_is_turned_down_and_the_next_push_applies() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", &GitHost::start(&lab).url());
    let good = lab.greet("one");
    device.converge();
    let template = |text: &str| {
        format!("printf '%s\\n' '[file.\"/x\"]' \"content = \\\"{text}\\\"\" >>roles/main/role.toml")
    };
    for (change, source, why) in [
        (
            "for n in 1 2 3 4 5; do truncate -s 30M roles/main/large$n; done".into(),
            "refused",
            "limit of 128 MiB in all",
        ),
        (
            "deep=roles/main/$(printf 'd/%.0s' $(seq 40)); mkdir -p $deep; touch $deep/f".into(),
            "refused",
            "limit of 32 levels of folders",
        ),
        ("touch trust/1001.toml".into(), "refused", "a chain may have 1000 policies at most"),
        (
            "ln -s /etc/passwd roles/main/passwd".into(),
            "invalid",
            "roles/main/passwd: this is a symbolic link",
        ),
        (
            "git init -q roles/main/sub; git -C roles/main/sub commit -q --allow-empty -m x".into(),
            "invalid",
            "roles/main/sub: this is a submodule",
        ),
        ("touch roles/main/$'bad\\xff'".into(), "invalid", "this name is not plain UTF-8 text"),
        (
            "echo 'version https://git-lfs.github.com/spec/v1' >roles/main/video".into(),
            "invalid",
            "Git LFS pointer",
        ),
        (
            template("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"),
            "invalid",
            "more than 1000000 steps",
        ),
        (template("{{ 'x' * 9000000 }}"), "invalid", "writes more than 8 MiB"),
        (
            template("{% set n = namespace(s='x') %}{% for i in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}"), "invalid", "more than 1000000 steps"),
        (r#"echo 'file."/{{ item }}" = { each = "range(999)", content = "{{ item|string * 2000000 }}" }' | cat - <(echo 'match = {}') >roles/main/role.toml"#.into(),
            "invalid",
            "rendering takes more than 256 MiB",
        ),
    ] {
        lab.sh(&format!("cd fleet; {change}"));
        assert_eq!(lab.try_sh("trimtab -C fleet check").code, 1, "{change}");
        lab.push();
        device.assert_keeps("one", source, why);
        lab.sh(&format!(
            "cd fleet; rm -r roles trust; git checkout -q {good} -- roles trust; chmod -R u+w roles"
        ));
        lab.push();
        device.converge();
    }
}

#[test]
fn a_file_that_is_too_large_is_refused_if_the_host_sends_it_and_removing_it_is_enough() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", &GitHost::start(&lab).url());
    lab.greet("one");
    device.converge();
    for (filter, how) in [(false, "once"), (true, "once"), (false, "once --from fleet.bundle")] {
        lab.sh(&format!(
            "git -C origin.git config uploadpack.allowFilter {filter}; truncate -s 33M fleet/manual.pdf"
        ));
        assert_has(&lab.refused("trimtab -C fleet check"), "manual.pdf is past what devices accept");
        lab.push();
        if filter {
            device.assert_quiet();
        } else {
            device.assert_keeps("one", "refused", "over the limit of 32 MiB for one file");
        }
        lab.sh("rm fleet/manual.pdf");
        let commit = lab.push();
        lab.sh("trimtab -C fleet bundle ../fleet.bundle");
        assert_eq!(device.ask(how).axis("commit"), commit);
    }
}

#[test]
fn a_tree_that_repeats_itself_a_billion_times_is_refused_before_any_signature_is_needed() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", &GitHost::start(&lab).url());
    lab.greet("one");
    device.converge();
    lab.serve(&lab.sh(r#"cd fleet; tree=$(git mktree </dev/null)
        for level in $(seq 9); do tree=$(for n in $(seq 10); do printf '040000 tree %s\t%s\n' $tree $n; done | git mktree); done
        git commit-tree -m Bomb $(printf '040000 tree %s\ttrust\n' $tree | git mktree)"#));
    device.assert_keeps("one", "refused", "limit of 10000 files and folders");
    assert_eq!(lab.sh("ls d/state/cache/pack | wc -l"), "2", "a refused pack is not kept");
}

#[test]
fn an_answer_without_end_is_cut_off_in_bounded_memory() {
    let lab = Lab::local();
    let (mut device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    lab.greet("one");
    device.converge();
    host.behave(Behaviour::Endless);
    device.agent = "ulimit -d 65536; trimtab-agent".into();
    assert_has(
        device.assert_keeps("one", "refused", "the fetch is over the limit").reason("source"),
        "256 MiB",
    );
}
