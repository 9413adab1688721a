//! The files that define a `command` service for systemd.

use std::fmt::Write;

use trimtab_fleet::spec::service::{Definition, unit_name};

use super::{access::Wanted, path::Want};

/// The unit's path, and that of the environment file if `secret`.
pub fn paths(service: &str, secret: bool) -> Vec<String> {
    let unit = unit_name(service);
    let env = secret.then(|| format!("/etc/trimtab/env/{unit}.env"));
    [format!("/etc/systemd/system/{unit}")].into_iter().chain(env).collect()
}

/// Any local user can read a unit's `Environment=` over D-Bus, so with a `secret` it goes into a file.
pub fn files(service: &str, definition: &Definition, secret: bool) -> Vec<(String, Want)> {
    let Definition { command, dir, user, env } = definition;
    let paths = paths(service, secret);
    let program = match dir {
        Some(dir) if command.program.contains('/') && !command.program.starts_with('/') => {
            format!("{dir}/{}", command.program.trim_start_matches("./"))
        }
        _ => command.program.clone(),
    };
    let arguments: String =
        command.arguments.iter().map(|word| format!(" {}", quoted(&word.replace('$', "$$")))).collect();

    let mut settings = format!("ExecStart={}{arguments}\n", quoted(&program));
    settings.extend(dir.iter().map(|dir| format!("WorkingDirectory={}/\n", dir.replace('%', "%%"))));
    settings.extend(user.iter().map(|user| format!("User={user}\n")));
    let mut env_file = String::new();
    for (name, value) in env {
        if secret {
            let escaped =
                value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$").replace('`', "\\`");
            let _ = writeln!(env_file, "{name}=\"{escaped}\"");
        } else {
            let _ = writeln!(settings, "Environment={}", quoted(&format!("{name}={value}")));
        }
    }
    settings.extend(paths.get(1).map(|path| format!("EnvironmentFile={path}\n")));
    let unit = format!(
        "# Managed by Trimtab. Edits are undone.\n[Unit]\nDescription={service}\nAfter=network.target\nStartLimitIntervalSec=0\n\n\
         [Service]\nType=exec\n{settings}ExecReload=/bin/sh -c 'kill -HUP $MAINPID'\nRestart=always\nRestartSec=1\n\n[Install]\nWantedBy=multi-user.target\n"
    );
    let access = Wanted { mode: Some(if secret { 0o600 } else { 0o644 }), ..Wanted::default() };
    paths
        .into_iter()
        .zip([unit, env_file].map(|text| Want::File { content: text.into(), access, secret }))
        .collect()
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
