//! A temporary folder with a fleet repo in it, and a shell that runs there.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::{Device, Process, binaries, test_host::TestHost};

/// So that tests wait for milliseconds, and not for minutes.
const QUICK: &str = "\n[agent]\ninterval = \"200ms\"\npoll = \"200ms\"\nsettle = \"20s\"\n";

/// It holds `key`, the signer's key; `fleet/`, the work tree; and `origin.git`, which devices pull.
pub struct Lab {
    /// As the tests reach it.
    pub folder: PathBuf,
    /// As the lab's own processes see it.
    pub inside: String,
    pub fleet_id: String,
    host: Option<TestHost>,
    _temporary: Option<TempDir>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Lab {
    /// On this machine, without root. Its devices are folders.
    pub fn local() -> Self {
        let temporary = tempfile::Builder::new().prefix("trimtab-test-").tempdir().unwrap();
        let folder = temporary.path().canonicalize().unwrap();
        Self {
            inside: folder.to_str().unwrap().into(),
            folder,
            fleet_id: String::new(),
            host: None,
            _temporary: Some(temporary),
        }
        .with_fleet()
    }

    /// Inside a disposable host with a real systemd.
    pub fn in_test_host() -> Self {
        Self::in_image(crate::test_host::image())
    }

    /// `image` is a name, a Debian suite and packages.
    pub fn in_image(image: &'static str) -> Self {
        let host = TestHost::boot(image);
        let folder = host.root().join("lab");
        fs::create_dir(&folder).unwrap();
        let lab = Self {
            folder,
            inside: "/lab".into(),
            fleet_id: String::new(),
            host: Some(host),
            _temporary: None,
        };
        ["trimtab", "trimtab-agent", "trimtab-server"]
            .iter()
            .for_each(|name| lab.install(&binaries().join(name), name));
        lab.with_fleet()
    }

    fn with_fleet(mut self) -> Self {
        self.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n[receive]\nautogc = false\n[maintenance]\nauto = false\n");
        self.key("key");
        self.fleet_id = self.sh("git init -q --bare origin.git; trimtab init fleet --key key >/dev/null; git -C fleet remote add origin ../origin.git; trimtab -C fleet id");
        self.write("fleet/fleet.toml", &(self.read("fleet/fleet.toml") + QUICK));
        self
    }

    /// Copies a program into the test host.
    pub fn install(&self, program: &Path, name: &str) {
        let target = self.host.as_ref().unwrap().root().join("usr/local/bin").join(name);
        // By another process: a file that this one has open for writing could not be run while a sibling thread forks.
        assert!(
            Command::new("cp").arg(program).arg(target).status().unwrap().success(),
            "{} is missing",
            program.display()
        );
    }

    /// In a local lab: from now on, this is the program of its name. What already runs goes on.
    pub fn use_program(&self, program: &Path) {
        self.sh(&format!("mkdir -p .programs; ln -sf '{}' .programs", program.display()));
    }

    /// Kills everything in the test host, and boots the same disk again.
    pub fn reboot(&mut self) {
        let host = self.host.as_ref().unwrap();
        host.reboot();
        self.folder = host.root().join("lab");
    }

    /// Waits until the test host has shut itself down, and boots it again.
    #[track_caller]
    pub fn wait_for_reboot(&mut self) {
        crate::eventually(|| self.is_up(), |is_up| !is_up);
        self.reboot();
    }

    /// False once the test host has shut itself down.
    pub fn is_up(&self) -> bool {
        let init = self.folder.parent().unwrap().with_file_name("comm");
        fs::read_to_string(init).is_ok_and(|name| name == "systemd\n")
    }

    /// As [`Lab::reboot`], for a host that may go down again at any moment.
    pub fn try_reboot(&mut self) {
        let host = self.host.as_ref().unwrap();
        if host.try_reboot() {
            self.folder = host.root().join("lab");
        }
    }

    /// Switches the test host off, and returns the folder that holds its disk.
    pub fn cut_power(&self) -> PathBuf {
        self.host.as_ref().unwrap().cut_power()
    }

    /// A program of this machine, on the test host's network.
    pub fn visitor(&self, program: &str) -> Command {
        self.host.as_ref().unwrap().on_its_network(program)
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let script =
            format!("export HOME={0} GIT_CONFIG_NOSYSTEM=1; cd {0}; umask 022\n{script}", self.inside);
        let mut command = self.host.as_ref().map_or_else(|| Command::new("env"), TestHost::exec);
        if self.host.is_none() {
            let (built, rest) = (binaries().display(), std::env::var("PATH").unwrap());
            command.env_clear().env("PATH", format!("{}/.programs:{built}:{rest}", self.inside));
        }
        command.args(["bash", "-euo", "pipefail", "-c", &script]).stdin(Stdio::null());
        command
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        let output = self.shell(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
        let ran = Ran {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        };
        assert!(!ran.err.contains("panicked at"), "{script}\n{}", ran.err);
        ran
    }

    /// Returns what the script printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran = self.try_sh(script);
        assert_eq!(ran.code, 0, "{script}\n{}\n{}", ran.out, ran.err);
        ran.out
    }

    /// Returns the complaint of a script that must end with status 1.
    #[track_caller]
    pub fn refused(&self, script: &str) -> String {
        let ran = self.try_sh(script);
        assert_eq!(ran.code, 1, "{script}\n{}\n{}", ran.out, ran.err);
        ran.err
    }

    /// Starts one command, with its output going to the file `log`.
    pub fn spawn(&self, command: &str, log: &str) -> Process {
        self.write(log, "");
        Process::start(self.shell(&format!("exec {command} >>{log} 2>&1")))
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(path)).unwrap_or_default()).into()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.folder.join(path).symlink_metadata().is_ok()
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.folder.join(path)).unwrap().permissions().mode() & 0o7777
    }

    /// Every file's identity, size, mode and times below `path`. It differs after any write.
    pub fn fingerprint(&self, path: &str) -> String {
        self.sh(&format!("find {path} -printf '%p %i %s %m %T@ %C@\\n' | sort"))
    }

    pub fn key(&self, name: &str) {
        self.sh(&format!("ssh-keygen -q -t ed25519 -N '' -C {name} -f {name}"));
    }

    /// Writes the role `main`, for every device.
    pub fn role(&self, resources: &str) {
        self.write("fleet/roles/main/role.toml", &format!("match = {{}}\n{resources}\n"));
    }

    /// Sets one of the fleet's `[agent]` settings to a TOML value.
    pub fn setting(&self, key: &str, value: &str) {
        self.unset(key);
        self.write("fleet/fleet.toml", &format!("{}{key} = {value}\n", self.read("fleet/fleet.toml")));
    }

    /// Takes a key's line out of fleet.toml.
    pub fn unset(&self, key: &str) {
        let old = self.read("fleet/fleet.toml");
        let kept = old.lines().filter(|line| !line.starts_with(&format!("{key} =")));
        self.write("fleet/fleet.toml", &kept.map(|line| format!("{line}\n")).collect::<String>());
    }

    /// A wave for each (value of the label `ring`, soak), in place of those that the fleet had.
    pub fn waves(&self, waves: &[(&str, &str)]) {
        self.unset("wave");
        let tables = waves.iter().map(|(ring, soak)| {
            format!(r#"{{ name = "{ring}", match = {{ ring = "{ring}" }}, soak = "{soak}" }}"#)
        });
        self.write(
            "fleet/fleet.toml",
            &format!("wave = [{}]\n{}", tables.collect::<Vec<_>>().join(", "), self.read("fleet/fleet.toml")),
        );
    }

    /// Commits everything with stock `git commit -S`, and pushes. Returns the commit.
    #[track_caller]
    pub fn push(&self) -> String {
        self.push_with("-S")
    }

    #[track_caller]
    pub fn push_with(&self, signing: &str) -> String {
        self.sh(&format!("cd fleet; git add -A; git commit -q --allow-empty {signing} -m \"Change $RANDOM\"; git push -qf origin HEAD:main; git rev-parse HEAD"))
    }

    /// Pushes a role with one file, `/greeting`.
    pub fn greet(&self, text: &str) -> String {
        self.role(&format!("[file.\"/greeting\"]\ncontent = \"{text}\""));
        self.push()
    }

    /// Lets `origin.git` serve single objects, as the large Git hosts do.
    pub fn allow_filters(&self) {
        self.sh("git -C origin.git config uploadpack.allowFilter true");
    }

    /// Makes the host serve `commit` as the branch's tip.
    pub fn serve(&self, commit: &str) {
        self.sh(&format!("git -C fleet push -qf origin {commit}:refs/heads/main"));
    }

    /// An enrolled device whose `root` is the folder `ID/root`, and that pulls `origin.git` by its path.
    pub fn device(&self, id: &str) -> Device<'_> {
        let device = Device::new(self, id);
        device.set("root", "root");
        device
    }
}

impl Drop for Lab {
    /// Ends the services that this lab's agents started, which are made to outlive them.
    fn drop(&mut self) {
        let devices =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter(|_| self.host.is_none());
        for file in devices.flat_map(|device| {
            fs::read_dir(device.path().join("state/services")).into_iter().flatten().flatten()
        }) {
            let record = fs::read_to_string(file.path()).unwrap_or_default();
            let pid = record.lines().find_map(|line| Pid::from_raw(line.strip_prefix("pid ")?.parse().ok()?));
            if let Some(pid) = pid.filter(|pid| {
                fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(&self.folder))
            }) {
                let _ = kill_process_group(pid, Signal::KILL);
            }
        }
    }
}
