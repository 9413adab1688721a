//! Updates that are cut off at random instants, by whatever means.

use crate::Lab;

/// `functions` defines, for the shell, `begin`, `end`, `cut PID`, which ends that agent, and `again`, which follows each cut.
/// `wrapper` runs the shell.
/// `TRIMTAB_ROUNDS` takes the place of `rounds`.
pub fn cut_off_updates(lab: &Lab, functions: &str, wrapper: &str, rounds: u32) {
    let rounds = std::env::var("TRIMTAB_ROUNDS").map_or(rounds, |rounds| rounds.parse().unwrap());
    lab.device("d");
    // Two states, each with files, a watched file, a service and a command that follow it, and a file that only one takes over.
    for name in ["one", "two"] {
        let taken = if name == "one" { "file.\"/taken\".content = \"ours\"" } else { "" };
        lab.write(
            &format!("{name}.toml"),
            &format!(
                r#"match = {{}}
                {taken}
                file."/etc/f{{{{ item }}}}" = {{ each = "range(8)", content = "{{{{ '{name}' * 2000 }}}}" }}
                dir."/etc" = {{}}
                file."/edited" = {{ edit = "line", content = "{name}" }}
                run.build = {{ command = ["sh", "-c", "cat etc/f* | cksum >{0}/built"], run_on = ["dir:/etc"] }}
                service.s = {{ command = ["sh", "-c", "c=$(cat etc/f* | cksum); cd {0}; echo $c >running; exec sleep 600"], restart_on = ["dir:/etc"] }}"#,
                lab.inside
            ),
        );
    }
    lab.write("ordeal", &format!("{functions}\n{}", include_str!("../tools/ordeal")));
    let seen = lab
        .try_sh(&format!("mkdir -p fleet/roles/main; ROUNDS={rounds} {wrapper} bash -euo pipefail ordeal"));
    assert_eq!(seen.code, 0, "{}\n{}\n{}", seen.out, seen.err, lab.sh("tail -30 log"));
    println!("{}", seen.out);
}
