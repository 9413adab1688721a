//! Carrying out a verb. Nothing else changes a device.

use std::{io, time::Duration};

use crate::{
    host::{Host, Init, Machine, blocking, child, compose, container, engine::Cli, explain, uptime, users},
    verb::{AppVerb, Errand, PathVerb, ServiceVerb, Verb},
};

/// `name` is the path or the service that the verb acts on.
pub fn apply(host: &mut Host, name: &str, verb: &Verb) -> Result<(), String> {
    if let Init::Systemd(systemd) = &mut host.init {
        systemd.survey(&[]);
    }
    match (verb, &mut host.init) {
        (Verb::Slow(_), _) => Err("this takes too long to be done in the loop".into()),
        (Verb::Reboot, init) => {
            let mut command =
                child::clean(if matches!(init, Init::Systemd(_)) { "systemctl" } else { "reboot" });
            command.args(
                matches!(init, Init::Systemd(_)).then_some(["--no-block", "reboot"]).into_iter().flatten(),
            );
            host.runtime.block_on(child::succeed(command, b"", Duration::from_secs(60)))?;
            host.going_down = Some(uptime());
            Ok(())
        }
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

/// Carries out a slow verb. `name` is the resource's.
pub async fn run_errand(machine: Machine, name: String, errand: Errand) -> Result<(), String> {
    let cli = |engine| Cli { engine, machine: machine.clone() };
    match errand {
        Errand::Validate(program, content) => program.validate(&machine, &name, &content).await,
        Errand::Package(_) => Err("a package changes only in a transaction".into()),
        Errand::User(verb) => users::apply(&machine.root, &name, &verb).await,
        Errand::App(AppVerb::Download(artifact)) => machine.downloads.fetch(&artifact, &machine.web()?).await,
        Errand::App(AppVerb::Unpack(release) | AppVerb::Restore(release)) => {
            blocking(move || release.unpack(&machine)).await
        }
        Errand::App(AppVerb::Switch(release)) => blocking(move || release.switch(&machine)).await,
        Errand::App(AppVerb::Remove(folder)) => blocking(move || folder.remove(&machine)).await,
        Errand::Container(engine, verb) => container::apply(&cli(engine), &name, &verb).await,
        Errand::Compose(engine, spec, verb) => {
            compose::apply(&cli(engine), &name, spec.as_ref(), &verb).await
        }
        Errand::DropImages(engine, images) => {
            for image in images {
                // The engine refuses one that a container uses, and that one should stay.
                let _ = cli(engine).run(&["rmi", &image]).await;
            }
            Ok(())
        }
        Errand::Run(program) => program.run(&machine.root).await,
        Errand::Step { name, command, done, .. } => {
            let step = async {
                command.run(&machine.root).await?;
                done.answer(&machine.root)
                    .await?
                    .then_some(())
                    .ok_or_else(|| "it ran, but its `done` check still fails".to_owned())
            };
            step.await.map_err(|error| format!("step `{name}` failed: {error}"))
        }
        Errand::CustomApply(subject) => subject
            .call(&machine, &subject.folder(&machine.state_dir), "apply", &subject.programs.apply)
            .await
            .map(drop),
        Errand::CustomRemove(subject) => match &subject.programs.remove {
            Some(argv) => {
                subject.call(&machine, &subject.folder(&machine.state_dir), "remove", argv).await.map(drop)
            }
            None => Ok(()),
        },
    }
}
