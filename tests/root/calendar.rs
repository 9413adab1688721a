//! `check` judges a `schedule` as `systemd-analyze calendar` does.

use std::collections::BTreeSet;

use trimtab_tests::{Device, Dice, Lab};

const SEED: u64 = 14;
const WRITTEN: &str = "daily|Daily|weekly UTC|daily utc|semi-annually|often|Sun 3am|25:00|24:00|3:00|Mon..Fri 8:00|Fri..Mon|Sat,Sun|Monday-Friday 08:00
Mon, 3:00|Mond 3:00|*-*-* 4:00:00|*:0/15|*:*/15|0/2:00|*-02~03|*-02-30|*-13-01|2030-01-01|@1900000000|12:00 Europe/Berlin|12:00 europe/berlin
12:00 Mars/Olympus|12:00 Europe|12:00 CEST|0 3 * * *|@daily|3:00 Mon|Mon daily|12:00:60|12:00:59.9999999|12.30|2030-01-01T03:00|every day|12|*|*-*-*  3:00";

fn range(dice: &mut Dice, values: &[&str]) -> String {
    match dice.below(10) {
        0 | 1 => "*".into(),
        2 => format!("{}..{}", dice.pick(values), dice.pick(values)),
        3 => format!("{}/{}", dice.pick(values), dice.pick(&["0", "1", "2", "5", "15", "30"])),
        4 => format!("{}..{}/{}", dice.pick(values), dice.pick(values), dice.pick(&["1", "2", "7", "40"])),
        5 => format!("{},{}", dice.pick(values), dice.pick(values)),
        _ => dice.pick(values).into(),
    }
}

fn schedule(dice: &mut Dice) -> String {
    let mut words = Vec::new();
    if dice.below(3) == 0 {
        words.push(
            dice.pick(&[
                "Mon",
                "sun",
                "Tuesday",
                "Mon..Fri",
                "Sat..Mon",
                "Mon,Wed-Fri",
                "Thu,",
                "Thurs",
                "Mon..",
                "Mon..Tue..Wed",
            ])
            .into(),
        );
    }
    if dice.below(2) == 0 {
        let year = if dice.below(2) == 0 {
            range(dice, &["30", "99", "1969", "2030", "2030", "2199", "2200"]) + "-"
        } else {
            String::new()
        };
        let month = range(dice, &["1", "02", "06", "12", "12", "13"]);
        words.push(format!(
            "{year}{month}{}{}",
            dice.pick(&["-", "-", "~"]),
            range(dice, &["0", "1", "07", "15", "28", "31"])
        ));
    }
    if words.is_empty() || dice.below(4) > 0 {
        let second = if dice.below(3) == 0 {
            format!(":{}", range(dice, &["0", "0.5", "1", "30", "59.9", "60"]))
        } else {
            String::new()
        };
        words.push(format!(
            "{}:{}{second}",
            range(dice, &["0", "3", "08", "12", "23", "24"]),
            range(dice, &["0", "00", "15", "30", "59", "60"])
        ));
    }
    words.join(" ") + dice.pick(&["", "", "", "", "", " UTC", " Asia/Tokyo"])
}

#[test]
#[ignore = "needs root"]
fn a_schedule_is_refused_with_its_line_if_and_only_if_systemd_refuses_it() {
    let (lab, mut dice) = (Lab::in_test_host(), Dice::new(SEED));
    Device::new(&lab, "pi");
    let written = WRITTEN.split(['|', '\n']).map(String::from);
    let all: Vec<_> = written.chain(std::iter::repeat_with(|| schedule(&mut dice)).take(500)).collect();
    lab.write("all", &(all.join("\n") + "\n"));
    let verdicts = lab.sh("while IFS= read -r line; do systemd-analyze calendar -- \"$line\" >/dev/null 2>&1 || echo \"$line\"; done <all");
    let by_systemd: BTreeSet<_> = verdicts.lines().collect();

    // A zone is judged only once the rest is valid, so there are several rounds.
    let (mut left, mut by_check): (Vec<_>, _) = (all.iter().map(String::as_str).collect(), BTreeSet::new());
    loop {
        let service = |(number, schedule)| {
            format!("service.s{number} = {{ command = [\"true\"], schedule = \"{schedule}\" }}\n")
        };
        lab.role(&left.iter().enumerate().map(service).collect::<String>());
        let errors = lab.try_sh("trimtab -C fleet check").err;
        let lines = errors
            .lines()
            .filter_map(|line| line.strip_prefix("error: roles/main/role.toml:")?.split(':').next());
        let refused: Vec<_> = lines.map(|line| left[line.parse::<usize>().unwrap() - 2]).collect();
        if refused.is_empty() {
            break;
        }
        by_check.extend(refused);
        left.retain(|schedule| !by_check.contains(schedule));
    }
    assert_eq!(
        (&by_check - &by_systemd, &by_systemd - &by_check),
        Default::default(),
        "only by check, and only by systemd"
    );
    assert!(left.len() > 100 && by_check.len() > 100, "{} are valid", left.len());
}
