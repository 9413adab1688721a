//! The last log lines of failing services, for the status.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{Read, Seek, SeekFrom},
    time::Duration,
};

use trimtab_fleet::{
    Desired,
    resource::ResourceId,
    secrets::Keyring,
    spec::{Kind, Spec, service::unit_name},
    text::clipped,
};

use crate::host::{Host, Init, child, uptime};

const SERVICES: usize = 3;
const LINES: usize = 20;
const LINE: usize = 300;
const TAIL_BYTES: u64 = 32 << 10;
/// Each new reading is a report over mobile data, and a failing service writes all the time.
const REFRESH: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct LastWords(BTreeMap<ResourceId, (Duration, Vec<String>)>);

impl LastWords {
    /// With `keep`, the lines of a service that is well again stay: after a rollback they are the evidence.
    pub fn follow<'a>(
        &mut self,
        host: &Host,
        desired: &Desired,
        ill: impl Iterator<Item = &'a ResourceId>,
        keyrings: &[&Keyring],
        keep: bool,
    ) {
        let ill: BTreeSet<_> = ill.collect();
        let suspects =
            desired.resources.iter().filter(|resource| ill.contains(&resource.id)).flat_map(|resource| {
                match &resource.spec {
                    Spec::Probe(probe) => {
                        probe.heals.iter().chain(&resource.needs).chain(&resource.remedies).collect()
                    }
                    _ => vec![&resource.id],
                }
            });
        let services: BTreeSet<_> =
            suspects.filter(|id| id.kind() == Kind::Service && desired.settings.logs).collect();
        self.0.retain(|id, _| keep || services.contains(id));
        for id in services.into_iter().take(SERVICES) {
            if self.0.get(id).is_none_or(|(read, _)| !keep && uptime() > *read + REFRESH) {
                // Scrubbed while it is whole: a secret that has been cut is no longer found.
                let text = keyrings.iter().fold(tail(host, id.name()), |text, keyring| keyring.scrub(&text));
                let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
                let lines = lines[lines.len().saturating_sub(LINES)..].iter().map(|line| clipped(line, LINE));
                self.0.insert(id.clone(), (uptime(), lines.collect()));
            }
        }
    }

    pub fn lines(&self) -> BTreeMap<String, Vec<String>> {
        let written = self.0.iter().filter(|(_, (_, lines))| !lines.is_empty());
        written.map(|(id, (_, lines))| (id.to_string(), lines.clone())).collect()
    }
}

/// Whole lines only. Empty if the log cannot be read.
fn tail(host: &Host, service: &str) -> String {
    match &host.init {
        Init::Systemd(_) => {
            let mut command = child::clean("journalctl");
            command.args(["--quiet", "--no-pager", "--boot", "--output=cat", &format!("--lines={LINES}")]);
            command.arg(format!("--unit={}", unit_name(service)));
            host.runtime.block_on(child::succeed(command, b"", Duration::from_secs(5))).unwrap_or_default()
        }
        Init::Builtin(builtin) => {
            let read = || -> std::io::Result<String> {
                let (mut file, mut bytes) = (File::open(builtin.log_path(service))?, Vec::new());
                let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
                file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
                let text = String::from_utf8_lossy(&bytes);
                Ok(if start > 0 { text.split_once('\n').unwrap_or_default().1 } else { &text }.into())
            };
            read().unwrap_or_default()
        }
    }
}
