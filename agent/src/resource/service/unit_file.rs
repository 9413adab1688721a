//! The files that define a service for systemd, or that are laid over its unit.

use std::fmt::Write;

use trimtab_fleet::spec::{
    command::Context,
    service::{Definition, MANAGED, Service, unit_name},
};

use crate::resource::path::{Want, Wanted};

/// Any local user can read a unit's `Environment=` over D-Bus, so with a `secret` it goes into a file.
pub fn files(name: &str, service: &Service, secret: bool) -> Vec<(String, Want)> {
    let unit = unit_name(name);
    let env_path = secret.then(|| format!("/etc/trimtab/env/{unit}.env"));
    let mut files = Vec::new();
    if let Some(definition) = &service.definition {
        let settings =
            format!("{}{}", exec_start(definition), settings(&definition.context, env_path.as_deref()));
        let (kind, rest) = match service.schedule {
            Some(_) => ("oneshot", "SuccessExitStatus=SIGTERM\n"),
            None => (
                "exec",
                "ExecReload=/bin/sh -c 'kill -HUP $MAINPID'\nRestart=always\nRestartSec=500ms\n\n[Install]\nWantedBy=multi-user.target\n",
            ),
        };
        let text = format!(
            "{MANAGED}[Unit]\nDescription={name}\nAfter=network.target\nStartLimitIntervalSec=0\n\n[Service]\nType={kind}\n{settings}{rest}"
        );
        files.push((format!("/etc/systemd/system/{unit}"), text));
    }
    if let Some(dropin) = &service.dropin {
        let settings =
            settings(&dropin.context, env_path.as_deref().filter(|_| service.definition.is_none()));
        let section = if settings.is_empty() { "" } else { "[Service]\n" };
        let text = format!("{MANAGED}{section}{settings}{}\n", dropin.text.trim_end());
        files.push((format!("/etc/systemd/system/{unit}.d/trimtab.conf"), text));
    }
    files.extend(env_path.zip(service.context().map(env_file)));
    let access = Wanted { mode: Some(if secret { 0o600 } else { 0o644 }), ..Wanted::default() };
    files
        .into_iter()
        .map(|(path, text)| (path, Want::File { content: text.into(), access, secret }))
        .collect()
}

fn exec_start(Definition { command, context }: &Definition) -> String {
    let program = match context.dir.as_deref() {
        Some(dir) if command.program.contains('/') && !command.program.starts_with('/') => {
            format!("{}/{}", dir.trim_end_matches('/'), command.program.trim_start_matches("./"))
        }
        _ => command.program.clone(),
    };
    let arguments: String =
        command.arguments.iter().map(|word| format!(" {}", quoted(&word.replace('$', "$$")))).collect();
    format!("ExecStart={}{arguments}\n", quoted(&program))
}

fn settings(Context { dir, user, env }: &Context, env_path: Option<&str>) -> String {
    let mut text = String::new();
    text.extend(
        dir.iter().map(|dir| format!("WorkingDirectory={}/\n", dir.trim_end_matches('/').replace('%', "%%"))),
    );
    text.extend(user.iter().map(|user| format!("User={user}\n")));
    match env_path {
        Some(path) => text += &format!("EnvironmentFile={path}\n"),
        None => text.extend(
            env.iter().map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")))),
        ),
    }
    text
}

fn env_file(context: &Context) -> String {
    context.env.iter().fold(String::new(), |mut text, (name, value)| {
        let escaped =
            value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$").replace('`', "\\`");
        let _ = writeln!(text, "{name}=\"{escaped}\"");
        text
    })
}

/// One word of a unit file, which systemd reads back as exactly `text`.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '"' => format!("\\{c}"),
        '%' => "%%".into(),
        _ if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
