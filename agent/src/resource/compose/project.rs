//! A Compose project, through Docker Compose on either engine.
//!
//! The hash that Compose puts on a container is not always the one that `config --hash` prints, so
//! the agent keeps a record of which container came of which configuration.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::Value;
use trimtab_fleet::{
    Digest,
    spec::{compose::Compose, container::Engine},
    window::Disturbance,
};
use trimtab_sys::record::{self, ReadError};

use crate::{
    engine::{self, Effect, Verb},
    host::{
        child,
        containers::{Cli, Instance, PULL_TIMEOUT, TIMEOUT},
    },
    state::records::unrecorded,
};

use crate::host::containers::PROJECT;
const SERVICE: &str = "com.docker.compose.service";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    pub services: Vec<Service>,
    /// The project's containers that its file does not have.
    pub orphans: Vec<Instance>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub name: String,
    pub containers: Vec<Instance>,
    /// Its containers came of the configuration that it has now.
    pub is_current: bool,
    /// Whether it should stay up, and is not done once it exits with 0.
    pub lasting: bool,
    /// An image that it needs, and that the device lacks.
    pub lacks: Option<String>,
    platform: Option<String>,
    config: Digest,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Action {
    Pull(Vec<String>),
    /// With `replaces`, a container that is running gives way.
    Up {
        services: Vec<String>,
        replaces: bool,
    },
    /// By container.
    Start(Vec<String>),
    Restart,
    Stop,
    /// Removes the containers that the file does not have.
    Remove,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        match self {
            Self::Pull(_) => Verb::slow("pull", Effect::Download).fetching(true),
            Self::Up { replaces, .. } => Verb {
                disturbs: replaces.then_some(Disturbance::Restart),
                ..Verb::slow("up", Effect::Change)
            },
            Self::Start(_) => Verb { revives: true, ..Verb::slow("start", Effect::Change) },
            Self::Restart => {
                Verb { disturbs: Some(Disturbance::Restart), ..Verb::slow("restart", Effect::Refresh) }
            }
            Self::Stop => Verb::slow("stop", Effect::Change),
            Self::Remove => Verb::slow("remove", Effect::Change),
        }
    }
}

/// By service: its configuration, and its containers.
type Applied = BTreeMap<String, (Digest, Vec<String>)>;

fn record_file(cli: &Cli, project: &str) -> PathBuf {
    cli.machine.state_dir.join("compose").join(format!("{project}.json"))
}

fn ids(containers: &[Instance]) -> Vec<String> {
    containers.iter().map(|container| container.id.clone()).collect()
}

async fn compose(cli: &Cli, project: &str, spec: &Compose, arguments: &[&str]) -> Result<String, String> {
    let mut command = cli.command(&["compose", "--project-name", project, "--file", &spec.file]);
    command.args(arguments).env("PODMAN_COMPOSE_WARNING_LOGS", "false").envs(spec.env.iter());
    // `up` may build an image.
    let output = child::run(
        child::tied(command),
        if matches!(arguments[0], "up" | "pull") { PULL_TIMEOUT } else { TIMEOUT },
    )
    .await?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    if cli.engine == Engine::Podman
        && output.stderr.contains("podman.sock")
        && output.stderr.contains("connect")
    {
        return Err("Compose cannot reach podman: declare [service.\"podman.socket\"]".into());
    }
    // podman adds a line of its own that says nothing.
    let telling = output
        .stderr
        .lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty() && !line.starts_with("Error: executing"));
    Err(format!("compose says \"{}\"", telling.unwrap_or(output.last_line())))
}

/// As [`observe`], on the first engine that has Compose.
pub async fn observe_on_any(
    first: Cli,
    other: Option<Engine>,
    project: &str,
    spec: Option<&Compose>,
) -> Result<(Cli, Found), String> {
    let (second, mut lacks) = (other.map(|engine| Cli { engine, ..first.clone() }), Vec::new());
    for cli in [first].into_iter().chain(second) {
        match observe(&cli, project, spec).await {
            Ok(found) => return Ok((cli, found)),
            Err(error) => lacks.push(cli.lack_of_compose().await.ok_or(error)?),
        }
    }
    Err(lacks.join("; "))
}

fn default_platform(spec: &Compose) -> Option<&str> {
    spec.env
        .iter()
        .find(|(name, _)| *name == "DOCKER_DEFAULT_PLATFORM")
        .map(|(_, platform)| platform.as_str())
}

/// Compose, on podman too, takes a name without a registry for one of Docker Hub's.
fn qualified(image: &str) -> String {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image.into(),
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

/// Without a `spec`, every container is an orphan.
pub async fn observe(cli: &Cli, project: &str, spec: Option<&Compose>) -> Result<Found, String> {
    let mut config = match spec {
        Some(spec) => {
            serde_json::from_str(&compose(cli, project, spec, &["config", "--format", "json"]).await?)
                .map_err(|_| "compose prints no JSON: install Docker Compose 2 or newer")?
        }
        None => serde_json::Map::new(),
    };
    let declared = config.remove("services").unwrap_or_default();
    let mut orphans = cli.list(&format!("label={PROJECT}={project}")).await?;
    orphans.retain(|container| {
        container.labels.get("com.docker.compose.oneoff").is_none_or(|flag| flag != "True")
    });
    let applied: Applied = match record::read(&record_file(cli, project)) {
        Err(ReadError::Damaged(_)) => Applied::new(),
        result => result.map_err(|error| unrecorded(&error.into()))?.unwrap_or_default(),
    };
    let wants_none = |service: &Value| service["scale"] == 0 || service["deploy"]["replicas"] == 0;

    let mut services = Vec::new();
    for (name, service) in
        declared.as_object().into_iter().flatten().filter(|(_, service)| !wants_none(service))
    {
        let containers: Vec<_> =
            orphans.extract_if(.., |container| container.labels.get(SERVICE) == Some(name)).collect();
        let digest = Digest::of_value(&(service, &config));
        let is_current = !containers.is_empty() && applied.get(name) == Some(&(digest, ids(&containers)));
        let is_pulled = service["build"].is_null() && service["pull_policy"] != "never";
        let lacks = match service["image"].as_str().filter(|_| !is_current && is_pulled) {
            Some(image) if image.starts_with('-') => {
                return Err(format!("the image of {name} is not a name"));
            }
            Some(image) if !cli.has_image(image).await? => Some(image.into()),
            _ => None,
        };
        let lasting = matches!(service["restart"].as_str(), Some("always" | "unless-stopped"));
        let platform = service["platform"].as_str().or(spec.and_then(default_platform)).map(String::from);
        services.push(Service {
            name: name.clone(),
            containers,
            is_current,
            lasting,
            lacks,
            platform,
            config: digest,
        });
    }
    Ok(Found { services, orphans })
}

pub async fn apply(cli: &Cli, project: &str, spec: Option<&Compose>, action: &Action) -> Result<(), String> {
    let before = observe(cli, project, spec).await?;
    let on = async |words: &[&str], services: &[String]| {
        let arguments: Vec<_> =
            words.iter().copied().chain(["--"]).chain(services.iter().map(String::as_str)).collect();
        compose(cli, project, spec.ok_or("the project has no file")?, &arguments).await.map(drop)
    };
    match action {
        Action::Pull(images) => {
            for image in images {
                let Some(service) =
                    before.services.iter().find(|service| service.lacks.as_ref() == Some(image))
                else {
                    continue;
                };
                // Only the engine's own pull gets the agent's proxy. Compose may have a login that the engine lacks.
                if let Err(error) = cli.pull(&qualified(image), service.platform.as_deref()).await {
                    on(&["pull", "--quiet"], std::slice::from_ref(&service.name)).await.map_err(|_| error)?;
                }
            }
            Ok(())
        }
        Action::Up { services, .. } => {
            on(&["up", "--detach"], services).await?;
            // The file may have changed meanwhile, so the configuration is the one from before.
            let after = observe(cli, project, spec).await?.services;
            let entry = |member: &Service| {
                let now = after.iter().find(|now| now.name == member.name)?;
                Some((member.name.clone(), (member.config, ids(&now.containers))))
            };
            let applied: Applied = before.services.iter().filter_map(entry).collect();
            record::write(&record_file(cli, project), &applied).map_err(|error| unrecorded(&error))
        }
        Action::Start(containers) => {
            let all = before.services.iter().flat_map(|member| &member.containers);
            for container in all.filter(|container| containers.contains(&container.name)) {
                cli.start(container).await?;
            }
            Ok(())
        }
        Action::Restart => on(&["restart"], &[]).await,
        Action::Stop => on(&["stop"], &[]).await,
        Action::Remove => {
            for orphan in &before.orphans {
                cli.remove(orphan).await?;
            }
            if spec.is_none() {
                let networks = cli
                    .run(&["network", "ls", "--quiet", "--filter", &format!("label={PROJECT}={project}")])
                    .await?;
                for network in networks.split_whitespace() {
                    // One that something else has joined stays.
                    let _ = cli.run(&["network", "rm", network]).await;
                }
                let _ = record::remove(&record_file(cli, project));
            }
            Ok(())
        }
    }
}
