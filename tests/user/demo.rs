use std::fs;

use rustix::process::Signal;
use trimtab_tests::{Lab, assert_has, eventually};

#[test]
fn the_demo_converges_does_what_it_suggests_and_leaves_nothing_behind() {
    let lab = Lab::local();
    let demo = lab.spawn("env TMPDIR=$PWD trimtab demo", "demo.log");
    let printed = eventually(|| lab.read("demo.log"), |log| log.contains("Ctrl-C"));
    let link = |title: &str| printed.lines().find_map(|line| line.trim().strip_prefix(title)).unwrap().trim();
    let status = || lab.sh(&format!("trimtab status --server '{}'", link("Dashboard:")));
    eventually(status, |table| table.contains("5 devices: 5 well"));

    let suggestions: Vec<_> = printed.split("\n\n").map(str::trim).collect();
    let enter = suggestions.iter().find(|block| block.starts_with("cd ")).unwrap();
    let follow = |title: &str| {
        lab.sh(&format!("{enter}\n{}", suggestions.iter().find(|block| block.starts_with(title)).unwrap()))
    };
    let dashboard = || lab.sh(&format!("curl -sSL -c jar '{}'", link("Dashboard:")));
    follow("# Push a commit");
    eventually(
        || lab.try_sh(&format!("curl -s {}", link("kiosk-001:"))).out,
        |page| page.contains("Closed on Mondays"),
    );
    follow("# Edit a managed file");
    eventually(dashboard, |page| page.contains("file:/etc/motd"));
    follow("# Kill a service");
    eventually(dashboard, |page| page.contains("killed by signal 15"));
    let ask = suggestions.iter().find(|block| block.starts_with("export TRIMTAB_SERVER")).unwrap();
    let brief: Vec<_> =
        ask.lines().filter(|line| !line.contains("--follow") && !line.contains("--listen")).collect();
    let said = lab.sh(&brief.join("\n"));
    ["kiosk-001: succeeded", "3 devices: 3 succeeded", "tunnel        web"]
        .iter()
        .for_each(|part| assert_has(&said, part));
    follow("# Fail a watching probe");
    eventually(status, |table| table.contains("vital:spooled is over") && table.contains("probe:screen-ok"));
    assert_has(&follow("# Move a device"), "Labelled kiosk-001");
    follow("# Push without signing");
    eventually(status, |table| table.matches("is unsigned").count() == 5);

    // A process in a removed folder still names it.
    let in_lab = |entry: &fs::DirEntry| {
        fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(&lab.folder))
    };
    let processes = || fs::read_dir("/proc").unwrap().flatten().filter(in_lab).count();
    assert!(processes() >= 1 + 1 + 5 + 5);
    assert!(demo.stop(Signal::INT).success());
    assert_eq!((processes(), lab.sh("ls | grep -c trimtab-demo || :")), (0, "0".into()));
    assert_has(&lab.read("demo.log"), "has ended");
}

#[test]
fn the_example_has_no_run_and_no_shell_on_any_device() {
    let lab = Lab::local();
    lab.sh(&format!("cp -r '{}'/fleet-repo-example/* fleet", trimtab_tests::project().display()));
    let plan = lab.try_sh("trimtab -C fleet plan");
    assert_eq!(plan.code, 3, "{plan:#?}");
    ["gpu_mem=64", "arm_boost=1", "usb_max_current_enable=1", "wifi:site", "app:sensor"]
        .iter()
        .for_each(|part| assert_has(&plan.out, part));
    assert!(
        ["run:", "runbook:", "\"sh\"", "bash", "#!/"].iter().all(|part| !plan.out.contains(part)),
        "{}",
        plan.out
    );
}
