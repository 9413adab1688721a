//! One named container, and how it gives way to the next without a moment with neither.

use trimtab_fleet::{
    Digest,
    spec::container::{Definition, Restart},
    window::Disturbance,
};

use crate::{
    engine::{self, Effect, Verb},
    host::{
        child,
        containers::{Cli, Instance, State, TIMEOUT},
    },
};

/// Holds the digest of what a container was created from. Comparing that, and not each option,
/// is blind to the defaults that an engine fills in.
pub const LABEL: &str = "trimtab.definition";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    pub current: Option<Instance>,
    /// Created to replace it.
    pub next: Option<Instance>,
    /// Replaced by it, and not removed yet.
    pub former: Option<Instance>,
    pub has_image: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Action {
    Pull(String),
    /// Beside the present container, if there is one.
    Create(Box<Definition>, Digest),
    /// Puts the one beside it in its place.
    Switch {
        start: bool,
    },
    Start,
    Stop,
    Restart,
    /// Removes what an interrupted switch has left.
    Tidy,
    Remove,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        let restart =
            |name| Verb { disturbs: Some(Disturbance::Restart), ..Verb::slow(name, Effect::Refresh) };
        match self {
            Self::Pull(_) => Verb::slow("pull", Effect::Download).fetching(true),
            Self::Create(..) => Verb::slow("create", Effect::Prepare),
            Self::Switch { .. } => restart("switch"),
            Self::Start => Verb { revives: true, ..Verb::slow("start", Effect::Refresh) },
            Self::Stop => Verb::slow("stop", Effect::Change),
            Self::Restart => restart("restart"),
            Self::Tidy => Verb::slow("tidy", Effect::Prepare),
            Self::Remove => Verb::slow("remove", Effect::Change),
        }
    }
}

impl Instance {
    pub fn is_from(&self, definition: Digest) -> bool {
        self.labels.get(LABEL) == Some(&definition.to_string())
    }
}

fn names(name: &str) -> [String; 3] {
    ["", ".trimtab-next", ".trimtab-former"].map(|ending| format!("{name}{ending}"))
}

/// Looks for the image only if `wanted` would need it.
pub async fn observe(cli: &Cli, name: &str, wanted: Option<(String, Digest)>) -> Result<Found, String> {
    let all = cli.list(&format!("name={name}")).await?;
    let [current, next, former] =
        names(name).map(|name| all.iter().find(|instance| instance.name == name).cloned());
    let has_image = match wanted {
        Some((image, definition)) if !current.as_ref().is_some_and(|current| current.is_from(definition)) => {
            cli.has_image(&image).await?
        }
        _ => true,
    };
    Ok(Found { current, next, former, has_image })
}

pub async fn apply(cli: &Cli, name: &str, action: &Action) -> Result<(), String> {
    let (Found { current, next, former, .. }, [_, next_name, former_name]) =
        (observe(cli, name, None).await?, names(name));
    let gone = || "the container has gone".to_owned();
    match action {
        Action::Pull(image) => cli.pull(image, None).await,
        Action::Create(definition, digest) => {
            if let Some(stale) = &next {
                cli.remove(stale).await?;
            }
            create(cli, if current.is_some() { &next_name } else { name }, definition, *digest).await
        }
        Action::Switch { start } => {
            let next = next.ok_or_else(gone)?;
            if let Some(current) = &current {
                if let Some(older) = &former {
                    cli.remove(older).await?;
                }
                cli.run(&["stop", &current.id]).await?;
                cli.run(&["rename", &current.id, &former_name]).await?;
            }
            cli.run(&["rename", &next.id, name]).await?;
            let started = if *start { cli.start(&next).await } else { Ok(()) };
            match (current.or(former), started) {
                (Some(old), Ok(())) => cli.remove(&old).await,
                (Some(old), Err(error)) => {
                    cli.run(&["rename", &next.id, &next_name]).await?;
                    cli.run(&["rename", &old.id, name]).await?;
                    if matches!(old.state, State::Exited(_) | State::Created) {
                        return Err(error);
                    }
                    cli.start(&Instance { state: State::Created, ..old }).await?;
                    Err(format!("the old container runs again, as {error}"))
                }
                (None, started) => started,
            }
        }
        Action::Start => cli.start(&current.ok_or_else(gone)?).await,
        Action::Stop => cli.run(&["stop", name]).await.map(drop),
        Action::Restart => cli.run(&["restart", name]).await.map(drop),
        Action::Tidy | Action::Remove => {
            let current =
                current.filter(|current| *action == Action::Remove && current.labels.contains_key(LABEL));
            for container in [next, former, current].iter().flatten() {
                cli.remove(container).await?;
            }
            Ok(())
        }
    }
}

async fn create(cli: &Cli, name: &str, definition: &Definition, digest: Digest) -> Result<(), String> {
    let Definition { image, command: words, env, ports, volumes, devices, network, user, restart, options } =
        definition;
    let restart = match restart {
        // With "always", Docker would start at boot one that is declared stopped.
        Restart::Always => "unless-stopped",
        Restart::OnFailure => "on-failure",
        Restart::No => "no",
    };
    let mut command = cli.command(&["create", "--pull=never", "--name", name, "--restart", restart]);
    command.arg(format!("--label={LABEL}={digest}"));
    let single = std::slice::from_ref;
    for (flag, values) in [
        ("publish", &ports[..]),
        ("volume", volumes),
        ("device", devices),
        ("network", single(network)),
        ("user", single(user)),
    ] {
        command
            .args(values.iter().filter(|value| !value.is_empty()).map(|value| format!("--{flag}={value}")));
    }
    // Anyone can read a command line. A file of variables cannot hold a line break.
    let mut lines = String::new();
    for (name, value) in env.iter() {
        if value.contains(['\n', '\r']) {
            command.env(name, value).arg(format!("--env={name}"));
        } else {
            lines += &format!("{name}={value}\n");
        }
    }
    command.args((!lines.is_empty()).then_some("--env-file=/dev/stdin")).args(options).arg(image).args(words);
    child::succeed(command, lines.as_bytes(), TIMEOUT).await.map(drop)
}
