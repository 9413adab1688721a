use trimtab_tests::Lab;

/// Shutting ext4 down without flushing its journal loses all that was not synced, as a power cut
/// does. The mount options keep ext4 from hiding a missing fsync.
const CARD: &str = r#"
    mount_card() { mount -o loop,noauto_da_alloc,commit=600 card d; }
    cut_power() { xfs_io -x -c shutdown d; wait || :; umount d; mount_card; }
    once() { trimtab-agent once --config d/agent.toml >>log 2>&1; }
    contents() { for file in d/root/f*; do cat $file; echo; done | sort -u | paste -sd' '; }
    serve() { git -C origin.git update-ref refs/heads/main $1; }
"#;

/// It mounts only inside a namespace of its own, so it needs no test host.
#[test]
#[ignore = "needs root"]
fn a_power_cut_tears_no_file_and_loses_no_original_and_nothing_that_was_reported_done() {
    let lab = Lab::local();
    lab.device("d");
    let [one, two, none] = [(30, "one"), (30, "two"), (0, "")].map(|(count, content)| {
        lab.role(&format!("dir.\"/stays\" = {{}}\nfile.\"/f{{{{ item }}}}\" = {{ each = \"range({count})\", content = \"{content}\" }}"));
        lab.push()
    });
    lab.write(
        "cuts",
        &format!(
            "{CARD}
        for n in $(seq 0 29); do printf original >d/root/f$n; done
        truncate -s 32M card; mkfs.ext4 -qF -d d card; mount_card
        serve {one}; once & until [ \"$(cat d/root/f10)\" = one ]; do :; done; cut_power
        contents | grep -Ex 'one( original)?'
        serve {two}; once; cut_power; contents
        mv origin.git gone.git; rm d/root/f3; once || :; contents; mv gone.git origin.git
        serve {none}; once & until [ \"$(cat d/root/f7)\" = original ]; do :; done; cut_power
        once; contents; ls -A d/root | wc -l"
        ),
    );
    let seen = lab.sh("timeout 120 unshare --mount bash -euo pipefail cuts");
    assert_eq!(
        seen.lines().skip(1).collect::<Vec<_>>(),
        ["two", "two", "original", "31"],
        "{}",
        lab.read("log")
    );
}

#[test]
#[ignore = "needs root"]
fn a_power_cut_at_any_instant_tears_no_file_and_loses_no_original_restart_or_run() {
    // The service goes down with the power. It is found by its log, which is on this test's card.
    let functions = r#"
        mount_card() { mount -o loop,noauto_da_alloc,commit=600 card d; }
        begin() { truncate -s 64M card; mkfs.ext4 -qF -d d card; mount_card; }
        end() { for pid in $(find /proc/[0-9]*/fd/1 -lname "$PWD/d/*" 2>/dev/null | grep -o '[0-9]*/fd' | tr -d /fd); do kill -KILL $pid || :; done; }
        cut() {
            local logged; logged=$(stat -c %s log)
            xfs_io -x -c shutdown d; kill -KILL $1 || :; wait $1 2>/dev/null || :
            # Without power, the agent would not have lived to complain of its card.
            truncate -s $logged log
            until end; umount d 2>/dev/null; do :; done; mount_card
        }
        again() { rm -f running; }"#;
    trimtab_tests::cut_off_updates(&Lab::local(), functions, "unshare --mount", 10);
}
