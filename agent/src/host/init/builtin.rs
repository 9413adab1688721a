//! Services without systemd: detached processes that outlive the agent.
//!
//! Each has a `NAME.pid` file of lines. The process itself appends its id before it becomes the
//! service, so at no instant is there a service that the next agent cannot find.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    path::PathBuf,
    process::Child,
    time::Duration,
};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group, setsid};
use trimtab_fleet::{Digest, spec::service::Definition};
use trimtab_sys::record;

use super::{
    Answer, Init, LogTail, Operation,
    unit::{Load, Run, Unit},
};
use crate::host::{
    Interests, boot_id, child, if_exists,
    root::Root,
    task::{Applied, Executor},
    uptime,
};

/// How long a service has between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_secs(10);
const LAST_THREAD: Duration = Duration::from_secs(3);
const LOG_BYTES: u64 = 1 << 20;
const TAIL_BYTES: u64 = 32 << 10;

pub struct Builtin {
    folder: PathBuf,
    root: Root,
    boot: String,
    /// What this agent started, and must reap.
    children: RefCell<BTreeMap<String, Child>>,
    endings: RefCell<BTreeMap<String, String>>,
    executor: Executor,
}

/// A live service.
struct Process {
    pid: Pid,
    started: Duration,
    definition: String,
    stopping_since: Option<Duration>,
    is_killed: bool,
}

impl Builtin {
    pub fn new(folder: PathBuf, root: Root, executor: Executor) -> Self {
        Self {
            folder,
            root,
            boot: boot_id(),
            children: RefCell::default(),
            endings: RefCell::default(),
            executor,
        }
    }

    fn file(&self, service: &str, ending: &str) -> PathBuf {
        self.folder.join(format!("{service}.{ending}"))
    }

    fn append(&self, service: &str, ending: &str) -> io::Result<File> {
        File::options().append(true).create(true).mode(0o600).open(self.file(service, ending))
    }

    fn process(&self, service: &str) -> Result<Option<Process>, String> {
        let path = self.file(service, "pid");
        let unreadable = |path: &dyn std::fmt::Display, error| format!("cannot read {path}: {error}");
        let Some(text) = if_exists(fs::read(&path)).map_err(|error| unreadable(&path.display(), error))?
        else {
            return Ok(None);
        };
        let text = String::from_utf8_lossy(&text);
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let time = |name: &str| field(name)?.parse().ok().map(Duration::from_millis);
        let recorded = || {
            let pid = Pid::from_raw(field("pid")?.parse().ok().filter(|&pid| pid > 1)?)?;
            Some(Process {
                pid,
                started: time("started")?,
                definition: field("definition")?.into(),
                stopping_since: time("stopping"),
                is_killed: time("killed").is_some(),
            })
        };
        let Some(process) = recorded().filter(|_| field("boot") == Some(&self.boot)) else { return Ok(None) };
        Ok(is_alive(&process).map_err(|error| unreadable(&"/proc", error))?.then_some(process))
    }

    fn unit(&self, service: &str, wanted: Option<&Definition>) -> Result<Unit, String> {
        let Some(process) = self.process(service)? else {
            self.reap(service);
            return Ok(Unit::new(
                Load::Loaded,
                self.endings.borrow().get(service).cloned().map_or(Run::Stopped, Run::Failed),
            ));
        };
        let since = uptime().saturating_sub(process.stopping_since.unwrap_or(process.started));
        let run = if process.stopping_since.is_some() {
            Run::Stopping { overdue: since > STOP_GRACE && !process.is_killed }
        } else {
            Run::Running
        };
        Ok(Unit {
            invocation: Some(format!("{}-{}-{}", self.boot, process.pid, process.started.as_millis())),
            since,
            can_reload: true,
            redefined: wanted
                .is_some_and(|wanted| Digest::of_value(wanted).to_string() != process.definition),
            ..Unit::new(Load::Loaded, run)
        })
    }

    /// For a process that is gone. Its status can be had only once its last thread is, too.
    fn reap(&self, service: &str) {
        let mut children = self.children.borrow_mut();
        let Some(child) = children.get_mut(service) else { return };
        // What it had started would hold its ports.
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
        let deadline = uptime() + LAST_THREAD;
        while matches!(child.try_wait(), Ok(None)) && uptime() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        let Ok(Some(status)) = child.try_wait() else { return };
        children.remove(service);
        self.endings.borrow_mut().insert(service.into(), child::ending(status));
    }

    #[allow(unsafe_code)]
    fn start(&self, service: &str, definition: &Definition) -> Result<(), String> {
        let mut command = child::declared(&definition.command, &definition.context, &self.root)?;
        let files = || -> io::Result<(File, File)> {
            record::make_folder(&self.folder)?;
            File::create(self.file(service, "pid"))?;
            let mut pid_file = self.append(service, "pid")?;
            writeln!(pid_file, "boot {}\ndefinition {}", self.boot, Digest::of_value(definition))?;
            Ok((pid_file, self.append(service, "log")?))
        };
        let cannot_write = |error: io::Error| format!("cannot write to {}: {error}", self.folder.display());
        let (pid_file, log) = files().map_err(cannot_write)?;
        command.stdout(log.try_clone().map_err(cannot_write)?).stderr(log);
        let detach = move || {
            setsid()?;
            let mut line = io::Cursor::new([0; 64]);
            writeln!(line, "pid {}\nstarted {}", getpid().as_raw_nonzero(), uptime().as_millis())?;
            (&pid_file).write_all(&line.get_ref()[..line.position() as usize])
        };
        // SAFETY: `detach` makes only system calls and formats into its own stack; it takes no lock and allocates nothing.
        let child = unsafe { command.pre_exec(detach) }.spawn();
        let child =
            child.map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        self.children.borrow_mut().insert(service.into(), child);
        self.endings.borrow_mut().remove(service);
        Ok(())
    }

    /// Asks it to end. A restart is this, and a start once a later pass finds it gone.
    fn stop(&self, service: &str) -> Result<(), String> {
        self.note(service, "stopping")?;
        self.signal(service, |pid| {
            kill_process_group(pid, Signal::TERM).and_then(|()| kill_process_group(pid, Signal::CONT))
        })
    }

    /// The process may take a moment to go, and needs no second signal.
    fn kill(&self, service: &str) -> Result<(), String> {
        self.signal(service, |pid| kill_process_group(pid, Signal::KILL))?;
        self.note(service, "killed")
    }

    fn note(&self, service: &str, event: &str) -> Result<(), String> {
        self.append(service, "pid")
            .and_then(|mut file| writeln!(file, "{event} {}", uptime().as_millis()))
            .map_err(|error| format!("cannot write to {}: {error}", self.folder.display()))
    }

    fn signal(&self, service: &str, send: impl FnOnce(Pid) -> rustix::io::Result<()>) -> Result<(), String> {
        match self.process(service)?.map(|process| send(process.pid)) {
            Some(Err(error)) if error != rustix::io::Errno::SRCH => Err(format!("cannot signal it: {error}")),
            _ => Ok(()),
        }
    }
}

impl Init for Builtin {
    fn has_unit_files(&self) -> bool {
        false
    }

    fn observe(&self, service: &str, wanted: Option<&Definition>) -> Result<Answer, String> {
        self.unit(service, wanted).map(Answer::Current)
    }

    fn apply(&self, service: &str, _: &Unit, operation: &Operation) -> Result<Applied, String> {
        match operation {
            Operation::Start(Some(definition)) => self.start(service, definition),
            Operation::Stop | Operation::Restart => self.stop(service),
            Operation::Kill => self.kill(service),
            Operation::Reload => self.signal(service, |pid| kill_process(pid, Signal::HUP)),
            _ => Err("this is unsupported without systemd".into()),
        }
        .map(|()| Applied::Done)
    }

    fn can_reboot(&self) -> bool {
        self.root.prefix().is_none()
    }

    fn reboot(&self) -> Applied {
        let reboot = child::succeed(child::clean("reboot"), b"", Duration::from_secs(60));
        self.executor.act(async { reboot.await.map(drop) })
    }

    fn watch(&self, service: &str, interests: &mut Interests) {
        interests.processes.extend(self.process(service).ok().flatten().map(|process| process.pid));
    }

    fn log_location(&self, service: &str) -> String {
        self.file(service, "log").display().to_string()
    }

    fn log_tail(&self, service: &str) -> LogTail {
        let read = || -> io::Result<String> {
            let (mut file, mut bytes) = (File::open(self.file(service, "log"))?, Vec::new());
            let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
            let text = String::from_utf8_lossy(&bytes);
            Ok(if start > 0 { text.split_once('\n').unwrap_or_default().1 } else { &text }.into())
        };
        LogTail::Read(read().unwrap_or_default())
    }

    /// Starts a full log afresh, and keeps the full one as `NAME.log.1`.
    fn rotate_log(&self, service: &str) {
        let log = self.file(service, "log");
        if fs::metadata(&log).is_ok_and(|log| log.len() > LOG_BYTES) {
            let kept = File::open(&log).and_then(|mut full| {
                full.seek(SeekFrom::End(-(LOG_BYTES as i64)))?;
                io::copy(&mut full.take(LOG_BYTES), &mut File::create(self.file(service, "log.1"))?)
            });
            // The service appends, so it carries on at the new end.
            if let Err(error) = File::create(&log).and(kept) {
                tracing::warn!("cannot rotate {}: {error}", log.display());
            }
        }
    }

    fn forget(&self, service: &str) {
        self.endings.borrow_mut().remove(service);
        for ending in ["pid", "log", "log.1"] {
            let _ = fs::remove_file(self.file(service, ending));
        }
    }
}

/// A process that reuses the id would have begun after the recorded one wrote its line.
fn is_alive(process: &Process) -> io::Result<bool> {
    let stat = match fs::read(format!("/proc/{}/stat", process.pid)) {
        // It ended between the opening and the reading.
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => None,
        result => if_exists(result)?,
    };
    let stat = stat.unwrap_or_default();
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')').map_or("", |(_, rest)| rest).split_whitespace().collect();
    let began = fields.get(19).and_then(|ticks| ticks.parse::<u64>().ok());
    let began = began.map(|ticks| {
        Duration::from_millis(ticks.saturating_mul(1000) / rustix::param::clock_ticks_per_second())
    });
    Ok(!matches!(fields.first(), Some(&("Z" | "X"))) && began.is_some_and(|began| began <= process.started))
}
