//! A device with two slots and RAUC, whose commits bring harmful images together with harmful roles.

use std::time::Duration;

use trimtab_tests::{Board, Dice};

use crate::run::{Outcome, Run, Site, Step, commit_aside};

const SITE: Site = Site {
    boot: Board::run_bootloader,
    state_dir: "/lab/pi/state",
    log: "cat boots pi/agent.log",
    originals: r#"cat shared; . /etc/os-release; sed "s/$IMAGE_VERSION/its own image/" /etc/motd"#,
};

const GOOD: &str = r#"service.app.command = ["sh", "-c", "cat /etc/fault && exit 1; exec sleep 9000"]"#;
const TAKEN: &str = r#"file."/etc/motd".content = "ours"
file."/lab/shared" = { edit = "line", content = "ours" }"#;

/// Each changes the files of an image.
const IMAGES: [&str; 8] = [
    ":",
    ":",
    "touch no-kernel",
    "rm etc/link.conf",
    "echo libfoo is missing >etc/fault",
    "ln -s /bin/false usr/local/bin/rauc",
    "unit rebooter 'ExecStart=sh -c \"sleep 1; systemctl reboot\"'",
    "unit killer 'ExecStart=sh -c \"while sleep 1; do systemctl kill -s KILL trimtab-agent; done\"'",
];

const ROLES: [&str; 9] = [
    "",
    "",
    "",
    r#"file."/etc/link.conf".state = "absent""#,
    r#"run.hangs = { command = ["sleep", "900"], unless = ["false"] }"#,
    r#"run.rebooter = { command = ["systemctl", "reboot"], unless = ["false"] }"#,
    r#"reboot.motd.on = ["file:/etc/motd"]"#,
    r#"service.rauc.state = "masked""#,
    r#"file."/etc/rauc/system.conf".content = "[system]""#,
];

fn fault(dice: &mut Dice) -> (&'static str, Step) {
    let script = |text: &str| Step::Script(text.into());
    match dice.below(6) {
        0..=2 => ("a power cut", Step::PowerCut),
        3 => ("a kill", script("systemctl kill -s KILL trimtab-agent || :")),
        4 => ("a kill of RAUC", script("systemctl kill -s KILL rauc || :")),
        _ => ("an outage", script("mv origin.git/refs/heads/main lost || :")),
    }
}

pub fn run(seed: u64) -> Outcome {
    let (mut dice, board) = (Dice::new(seed), Board::with(GOOD));
    let (mut story, mut steps) = (vec![format!("seed {seed}")], Vec::new());
    board.lab.write("shared", "the device's own\n");
    // A fault that only shows after `settle` is beyond a trial.
    board.lab.setting("settle", "\"5s\"");
    board.lab.setting("confirm", "\"8s\"");
    let mut good_images = vec!["1", "9"];
    board.bundle("9", ":");
    for version in ["2", "3", "4"].into_iter().take(1 + dice.below(3) as usize) {
        let (image, role) = (dice.pick(&IMAGES), dice.pick(&ROLES));
        good_images.extend((image == ":").then_some(version));
        board.bundle(version, image);
        board.declare(version, &format!("{GOOD}\n{TAKEN}\n{role}"));
        let commit = commit_aside(&board.lab);
        story.push(format!("{commit} has the image {version}, with `{image}`, and `{role}`"));
        steps.push(Step::Push(commit));
        for _ in 0..dice.below(4) {
            let (longest, (name, fault)) = (dice.pick(&[2_000, 8_000]), fault(&mut dice));
            story.push(name.into());
            steps.extend([Step::Wait(Duration::from_millis(dice.below(longest))), fault]);
        }
        steps.push(Step::Wait(Duration::from_millis(dice.below(12_000))));
    }
    let version = dice.pick(&good_images);
    board.declare(version, GOOD);
    story.push(format!("the last commit has the image {version}"));
    let (fix, originals) = (commit_aside(&board.lab), board.lab.sh(SITE.originals));

    let mut run = Run { site: SITE, lab: board.lab, story };
    steps.iter().for_each(|step| run.take(step));
    let outcome = run.end(&fix, &originals);
    if run.sh(". /etc/os-release; echo $IMAGE_VERSION") != version {
        run.fail("the device is synced in another image");
    }
    outcome
}
