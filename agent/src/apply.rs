//! Carrying out a verb. Nothing else changes a device.

use std::io;

use crate::{
    host::{Host, Init},
    verb::{PathVerb, ServiceVerb, Verb},
};

/// `name` is the path or the service that the verb acts on.
pub fn apply(host: &mut Host, name: &str, verb: &Verb) -> Result<(), String> {
    match (verb, &mut host.init) {
        (Verb::Path(verb), _) => on_path(host, name, verb).map_err(|error| explain(name, &error)),
        (Verb::DaemonReload, Init::Systemd(systemd)) => systemd.daemon_reload(),
        (Verb::Service(inner), Init::Systemd(systemd)) => match inner {
            ServiceVerb::Unmask | ServiceVerb::Mask | ServiceVerb::Enable | ServiceVerb::Disable => {
                systemd.install(verb.name(), name)
            }
            ServiceVerb::Start(_) | ServiceVerb::Restart | ServiceVerb::Reload => {
                systemd.queue(verb.name(), name)
            }
            ServiceVerb::Stop | ServiceVerb::Kill => systemd.queue("stop", name),
        },
        (Verb::Service(ServiceVerb::Start(Some(definition))), Init::Builtin(builtin)) => {
            builtin.start(name, definition)
        }
        (Verb::Service(ServiceVerb::Stop | ServiceVerb::Restart), Init::Builtin(builtin)) => {
            builtin.stop(name)
        }
        (Verb::Service(ServiceVerb::Kill), Init::Builtin(builtin)) => builtin.kill(name),
        (Verb::Service(ServiceVerb::Reload), Init::Builtin(builtin)) => builtin.reload(name),
        (Verb::Service(_) | Verb::DaemonReload, Init::Builtin(_)) => {
            Err("this is unsupported without systemd".into())
        }
    }
}

fn on_path(host: &Host, path: &str, verb: &PathVerb) -> io::Result<()> {
    let entry = host.root.entry(path)?;
    match verb {
        PathVerb::Write(content, meta) => entry.write(content.bytes(), *meta),
        PathVerb::CreateDir(meta) => entry.make_dir(*meta),
        PathVerb::Link(target) => entry.make_link(target),
        PathVerb::Remove => entry.remove(),
        PathVerb::SetOwner { uid, gid } => entry.set_owner(*uid, *gid),
        PathVerb::SetMode(mode) => entry.set_mode(*mode),
    }
}

pub fn explain(path: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => {
            format!("{path} is on a read-only file system: remount it, or check the card")
        }
        io::ErrorKind::StorageFull => format!("the disk is too full for {path}: free some space"),
        io::ErrorKind::PermissionDenied => {
            format!("the agent may not use {path}: run it as root, and check for `chattr +i`")
        }
        io::ErrorKind::ResourceBusy => {
            format!("{path} is a mount point, and cannot be replaced: manage the file that is mounted there")
        }
        _ => format!("{path}: {error}"),
    }
}
