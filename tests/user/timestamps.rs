//! A running agent does not read a file whose timestamps are unchanged, and still finds the edits that hide behind them.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use rustix::process::Signal;
use trimtab_tests::{Device, Lab, Opens, Process, eventually};

/// Its first write changes no byte, and leaves the page open to the second, of which the kernel notes nothing.
const MAPPER: &str = "
import mmap, os, time
def wait(name):
    open(name + '.ready', 'w').close()
    while not os.path.exists(name): time.sleep(0.01)
file = open('d/root/greeting', 'r+b')
page = mmap.mmap(file.fileno(), 0)
page[0:1] = b'h'
wait('write')
page[0:1] = b'J'
wait('close')
";

struct Bench<'a> {
    lab: &'a Lab,
    device: Device<'a>,
    agent: Process,
}

impl<'a> Bench<'a> {
    /// The agent passes only when something asks it to.
    fn new(lab: &'a Lab, has_hints: bool) -> Self {
        let device = lab.device("d");
        lab.sh(&format!("echo 'hints = {has_hints}' >>d/agent.toml"));
        ["interval", "poll"].iter().for_each(|key| lab.setting(key, "\"1h\""));
        let commit = lab.greet("hello");
        device.converge();
        let agent = device.run();
        device.wait_until_well_at(&commit);
        Self { lab, device, agent }
    }

    /// Asks for a pass, and waits until one has ended.
    fn look(&self) {
        let mut passes = Opens::of_passes(self.lab, "d");
        let mut socket = UnixStream::connect(self.lab.folder.join("d/state/agent.sock")).unwrap();
        socket.write_all(b"!").and_then(|()| socket.read_to_end(&mut Vec::new())).unwrap();
        eventually(|| passes.count(), |count| *count > 0);
    }

    fn wait_until_trusted(&self) {
        let mut reads = Opens::of(&self.lab.folder.join("d/root/greeting"));
        let is_spared = || {
            let before = reads.count();
            (0..3).for_each(|_| self.look());
            reads.count() == before
        };
        // On tmpfs, no file is ever spared.
        if self.lab.sh("stat -f -c %T .") != "tmpfs" {
            eventually(is_spared, |is_spared| *is_spared);
        }
    }

    fn edit_through_mmap(&self) -> Process {
        self.lab.write("mapper.py", MAPPER);
        let mapper = self.lab.spawn("python3 mapper.py", "mapper.log");
        eventually(|| self.lab.exists("write.ready"), |is_ready| *is_ready);
        self.wait_until_trusted();
        self.lab.write("write", "");
        eventually(|| self.lab.exists("close.ready"), |is_ready| *is_ready);
        mapper
    }

    fn wait_for_repair(&self, edit: &str) {
        eventually(|| self.device.read("greeting"), |text| text == "hello");
        assert_eq!(self.lab.sh("cat d/state/saved/*"), edit);
    }
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_undone_by_the_next_pass() {
    let lab = Lab::local();
    let bench = Bench::new(&lab, false);
    bench.wait_until_trusted();
    lab.sh("cd d/root; touch -r greeting ../stamp; printf J | dd of=greeting conv=notrunc status=none; touch -r ../stamp greeting");
    bench.look();
    bench.wait_for_repair("Jello");
}

#[test]
fn a_write_through_mmap_is_found_at_once_after_sighup() {
    let lab = Lab::local();
    let bench = Bench::new(&lab, false);
    let _mapper = bench.edit_through_mmap();
    bench.agent.signal(Signal::HUP);
    bench.wait_for_repair("Jello");
}

#[test]
fn a_write_through_mmap_is_found_at_once_when_the_writer_lets_go() {
    let lab = Lab::local();
    let bench = Bench::new(&lab, true);
    let _mapper = bench.edit_through_mmap();
    lab.write("close", "");
    bench.wait_for_repair("Jello");
}

#[test]
fn a_write_through_mmap_is_soon_found_with_no_sign_of_it_at_all() {
    let lab = Lab::local();
    let bench = Bench::new(&lab, false);
    let _mapper = bench.edit_through_mmap();
    let look = || {
        bench.look();
        bench.device.read("greeting")
    };
    eventually(look, |text| text == "hello");
    bench.wait_for_repair("Jello");
}
