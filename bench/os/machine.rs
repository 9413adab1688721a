//! An emulated device that boots the disk of `cross/os/build`, on a test host's network.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use trimtab_tests::{Lab, Process, binaries, project};

/// Each image says on the console what it is, so that the status can be checked without the agent.
const WITNESS: &str = "[Unit]\nBefore=trimtab-agent.service\n[Service]\nType=oneshot\nEnvironmentFile=/etc/os-release\nExecStart=sh -c 'echo RUNNING $IMAGE_VERSION >/dev/ttyS0'\n";
/// Emulation is slow, so the images leave out what a boot here does not need.
const LEAN: &str = r#"cd etc/systemd
mkdir system-generators system/systemd-udev-trigger.service.d
printf '[Service]\nExecStart=\nExecStart=udevadm trigger --action=add -s block -s net -s virtio\n' >system/systemd-udev-trigger.service.d/few.conf
for name in debug getty gpt-auto hibernate-resume rc-local run ssh system-update sysv tpm2; do ln -s /dev/null system-generators/systemd-$name-generator; done
for name in {ldconfig,e2scrub_reap,modprobe@,systemd-{journal-catalog-update,hwdb-update,logind,sysusers,binfmt,pstore,random-seed,update-done,network-generator,udev-load-credentials}}.service \
  {dev-{hugepages,mqueue},sys-kernel-{config,debug,tracing},sys-fs-fuse-connections}.mount getty.target; do ln -s /dev/null system/$name; done"#;
/// The test host, as QEMU's own network has it.
pub const HOST: &str = "10.0.2.2";

pub struct Machine<'a> {
    lab: &'a Lab,
    /// It keeps the base system from run to run.
    out: PathBuf,
    qemu: Option<Process>,
}

impl<'a> Machine<'a> {
    /// With version 1, and the lab's device `pi` on its data partition. `name` tells runs apart that go side by side.
    pub fn new(lab: &'a Lab, name: &str, server: &str) -> Self {
        let cache = env::var_os("XDG_CACHE_HOME")
            .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
        let machine = Self { lab, out: cache.join(format!("trimtab-os-{name}")), qemu: None };
        let fleet = &lab.fleet_id;
        lab.write(
            "partition/etc/trimtab/agent.toml",
            &format!(
                "fleet = \"{fleet}\"\ndevice = \"pi\"\nserver = \"{server}\"\nrepo = \"{server}/fleet.git\"\n"
            ),
        );
        lab.sh("mkdir -p files partition/var/lib; cp -a pi/state partition/var/lib/trimtab");
        machine.build("1", ":");
        machine
    }

    /// Puts the bundle into the lab's `files/`. `script` makes the files that this image has besides the usual ones.
    pub fn build(&self, version: &str, script: &str) {
        self.lab.sh("rm -rf added; mkdir -p added/etc/systemd/system/multi-user.target.wants");
        self.lab.write("added/etc/systemd/system/witness.service", WITNESS);
        self.lab.sh(&format!(
            "cd added; ln -s ../witness.service etc/systemd/system/multi-user.target.wants; ({LEAN}); {script}"
        ));
        let mut build = Command::new(project().join("cross/os/build"));
        build.env("TRIMTAB_AGENT", binaries().join("trimtab-agent")).stdout(Stdio::null());
        build.arg("--add").arg(self.lab.folder.join("added"));
        if version == "1" {
            build.arg("--data").arg(self.lab.folder.join("partition"));
        }
        assert!(build.arg(version).arg(&self.out).status().unwrap().success());
        let bundle = self.out.join(format!("os-{version}.raucb"));
        fs::copy(&bundle, self.lab.folder.join(format!("files/{version}.raucb"))).unwrap();
        fs::remove_file(bundle).unwrap();
    }

    /// Whatever the system had not written to its disk is lost.
    pub fn power_cycle(&mut self) {
        self.qemu = None;
        let _ = fs::remove_file(self.out.join("console"));
        // A warm reset has hung under emulation, so each boot has a process of its own. The last one may still hold the disk.
        let (mut qemu, out) = (self.lab.visitor("bash"), self.out.display());
        let boots = r#"while flock --no-fork "$0" setpriv --pdeathsig KILL qemu-system-x86_64 -no-reboot "$@"; do :; done"#;
        qemu.args(["-c", boots, &format!("{out}/lock")]);
        qemu.args("-accel tcg -m 512 -smp 1 -nodefaults -display none -nic user,model=virtio-net-pci -device virtio-rng-pci".split(' '));
        qemu.args(["-drive", &format!("file={out}/disk.img,format=raw,if=virtio,cache=unsafe")]);
        qemu.args([
            "-chardev",
            &format!("file,id=console,path={out}/console,append=on"),
            "-serial",
            "chardev:console",
        ]);
        self.qemu = Some(Process::start(qemu));
    }

    /// The versions that have started since the power came on.
    pub fn started(&self) -> Vec<String> {
        let console =
            String::from_utf8_lossy(&fs::read(self.out.join("console")).unwrap_or_default()).into_owned();
        console.lines().filter_map(|line| Some(line.split_once("RUNNING ")?.1.trim().into())).collect()
    }

    /// How often the system has shut down for a reboot since the power came on.
    pub fn reboots(&self) -> usize {
        String::from_utf8_lossy(&fs::read(self.out.join("console")).unwrap_or_default())
            .matches("reboot: Restarting system")
            .count()
    }
}
