//! A disposable Debian host with a real systemd, from `tools/testhost`.

use std::{
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use crate::project;

/// On each line, an image's name, suite and packages. A new list needs a new name, since an image that exists is not
/// built again.
const IMAGES: &str = include_str!("../tools/images");

/// The release of Debian that test hosts run.
pub fn suite() -> String {
    std::env::var("TRIMTAB_SUITE").unwrap_or_else(|_| "trixie".into())
}

pub fn image() -> &'static str {
    IMAGES
        .lines()
        .find(|line| line.split(' ').nth(1) == Some(&suite()))
        .expect("tests/tools/images has no such TRIMTAB_SUITE")
}

/// Its name, and its image's.
pub struct TestHost(String, &'static str);

fn tool() -> Command {
    Command::new(project().join("tests/tools/testhost"))
}

#[track_caller]
fn run(arguments: &[&str]) -> String {
    let output = tool().args(arguments).output().unwrap();
    assert!(
        output.status.success(),
        "testhost {arguments:?}: {}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().into()
}

impl TestHost {
    pub fn boot(image: &'static str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        assert!(rustix::process::geteuid().is_root(), "a test host needs root");
        run(&["build"].into_iter().chain(image.split_whitespace()).collect::<Vec<_>>());
        let host = Self(
            format!("t{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)),
            image.split(' ').next().unwrap(),
        );
        host.up();
        host
    }

    /// A unit that fails on purpose leaves the system "degraded", which is still up.
    fn up(&self) {
        let output = tool().args(["up", &self.0, self.1]).output().unwrap();
        let state = String::from_utf8_lossy(&output.stdout);
        assert!(
            matches!(state.trim(), "running" | "degraded"),
            "the test host is {state}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    pub fn reboot(&self) {
        run(&["crash", &self.0]);
        self.up();
    }

    /// For a host that may go down again before it is up. False if it has.
    pub fn try_reboot(&self) -> bool {
        let has_worked = |arguments: &[&str]| tool().args(arguments).output().unwrap().status.success();
        has_worked(&["up", &self.0, self.1]);
        has_worked(&["exec", &self.0, "true"])
    }

    /// Switches it off, and returns the folder that holds its disk.
    pub fn cut_power(&self) -> PathBuf {
        run(&["crash", &self.0]);
        run(&["disk", &self.0]).into()
    }

    pub fn root(&self) -> PathBuf {
        run(&["root", &self.0]).into()
    }

    pub fn exec(&self) -> Command {
        let mut command = tool();
        command.args(["exec", &self.0]);
        command
    }

    pub fn on_its_network(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.root().with_file_name("ns/net").display())).arg(program);
        command
    }
}

impl Drop for TestHost {
    fn drop(&mut self) {
        for verb in ["crash", "down"] {
            let _ = tool().args([verb, &self.0]).output();
        }
    }
}
