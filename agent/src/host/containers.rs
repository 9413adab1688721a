//! podman and Docker, through the command line that they share.

use std::{
    collections::BTreeMap,
    process::Command,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::Deserialize;
use trimtab_fleet::spec::container::Engine;

use super::{child, machine::Machine};

/// The label that Compose gives the containers of a project.
pub const PROJECT: &str = "com.docker.compose.project";
pub const TIMEOUT: Duration = Duration::from_secs(600);
pub const PULL_TIMEOUT: Duration = Duration::from_secs(6 * 3600);
/// A container's age matters only while it is young. Capped, two looks at an old one are equal.
const MATURE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Cli {
    pub engine: Engine,
    pub machine: Machine,
}

/// One container, as its engine has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub state: State,
    /// Differs for each start.
    pub started_at: String,
    pub age: Duration,
    /// What the image's own check says, if it has one.
    pub unhealthy: bool,
    /// As the engine names it. podman spells out the registry and the tag.
    pub image: String,
    /// Of the image that it runs.
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Created,
    Running,
    Paused,
    Restarting(i32),
    Exited(i32),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    id: String,
    name: String,
    image: String,
    /// Only podman has it.
    image_digest: Option<String>,
    config: InspectedConfig,
    state: InspectedState,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InspectedConfig {
    #[serde(default)]
    image: String,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InspectedState {
    status: String,
    exit_code: i32,
    started_at: String,
    #[serde(alias = "Healthcheck")]
    health: Option<serde_json::Value>,
}

pub fn program(engine: Engine) -> &'static str {
    match engine {
        Engine::Podman => "podman",
        Engine::Docker => "docker",
    }
}

/// The `preferred` engine, or else both, as far as they are installed. It is never empty.
pub fn installed(preferred: Option<Engine>) -> Result<Vec<Engine>, String> {
    let mut choices = preferred.map_or(vec![Engine::Podman, Engine::Docker], |engine| vec![engine]);
    choices.retain(|engine| child::is_installed(program(*engine)));
    Some(choices).filter(|choices| !choices.is_empty()).ok_or_else(|| {
        format!(
            "the device has no {}: declare it as a `package`",
            preferred.map_or("podman or docker", program)
        )
    })
}

impl Cli {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = child::clean(program(self.engine));
        command.args(arguments);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        child::succeed(self.command(arguments), b"", TIMEOUT).await
    }

    /// Only a pull gets the proxies: podman would hand them on to a container that it creates.
    pub async fn pull(&self, image: &str, platform: Option<&str>) -> Result<(), String> {
        let _counted = super::data::ByProgram::begin();
        let mut command = self.command(&["pull", "--quiet"]);
        command
            .args(platform.map(|platform| format!("--platform={platform}")))
            .arg(image)
            .envs(self.machine.proxies());
        let Err(error) = child::succeed(child::tied(command), b"", PULL_TIMEOUT).await else { return Ok(()) };
        let has_proxy = self.machine.proxies().iter().any(|(name, _)| *name != "no_proxy");
        let lacks_proxy = async || {
            self.run(&["info", "--format={{.HTTPProxy}}{{.HTTPSProxy}}"])
                .await
                .is_ok_and(|set| set.trim().is_empty())
        };
        match self.engine == Engine::Docker && has_proxy && lacks_proxy().await {
            true => Err(format!(
                "Docker's daemon pulls by itself, without the agent's `proxy`: give [service.docker] `env.HTTPS_PROXY`; {error}"
            )),
            false => Err(error),
        }
    }

    /// Why it cannot run Docker Compose 2 or newer, if it cannot.
    pub async fn lack_of_compose(&self) -> Option<String> {
        let (name, answer) = (program(self.engine), self.run(&["compose", "version"]).await);
        let lack = match answer.as_deref().map(str::trim) {
            Ok(version) if version.starts_with("Docker Compose version") => return None,
            Ok(other) => format!("runs {}", other.lines().last().unwrap_or_default()),
            Err(_) => "has no `compose`".into(),
        };
        let needs = match self.engine {
            Engine::Podman => "podman 4.7 or newer, and Docker Compose 2 or newer",
            Engine::Docker => "the plugin of Docker Compose 2 or newer",
        };
        Some(format!("{name} {} {lack}, and needs {needs}", self.version().await.unwrap_or_default()))
    }

    /// Of the program, which needs no daemon to say so.
    pub async fn version(&self) -> Result<String, String> {
        let line = self.run(&["--version"]).await?;
        Ok(line.split([' ', ',', '\n']).nth(2).unwrap_or_default().into())
    }

    /// Ask only after a listing has shown that the engine works.
    pub async fn has_image(&self, image: &str) -> Result<bool, String> {
        let command = self.command(&["image", "inspect", "--format={{.Id}}", image]);
        Ok(child::run(command, TIMEOUT).await?.status.success())
    }

    /// Those of `images` that the engine does not have.
    pub async fn lacking(&self, images: Vec<String>) -> Result<Vec<String>, String> {
        let mut lacking = Vec::new();
        for image in images {
            if !self.has_image(&image).await? {
                lacking.push(image);
            }
        }
        Ok(lacking)
    }

    /// Volumes stay.
    pub async fn remove(&self, container: &Instance) -> Result<(), String> {
        let _ = self.run(&["stop", &container.id]).await;
        self.run(&["rm", "--force", &container.id]).await.map(drop)
    }

    pub async fn start(&self, container: &Instance) -> Result<(), String> {
        self.run(&[if container.state == State::Paused { "unpause" } else { "start" }, &container.id])
            .await
            .map(drop)
    }

    /// The containers that pass a `filter` of the engine's `ps`, by name.
    pub async fn list(&self, filter: &str) -> Result<Vec<Instance>, String> {
        let ids = self.run(&["ps", "--all", "--quiet", "--no-trunc", "--filter", filter]).await?;
        let ids: Vec<_> = ids.split_whitespace().collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let asked = Instant::now();
        let json = self.run(&[&["container", "inspect"], &ids[..]].concat()).await?;
        // serde's own message could quote a container's environment.
        let unreadable =
            |_| format!("{} describes its containers in an unknown way: upgrade it", program(self.engine));
        let mut instances = Vec::new();
        for Inspected { id, name, image, image_digest, config, state } in
            serde_json::from_str::<Vec<_>>(&json).map_err(unreadable)?
        {
            let age = state
                .started_at
                .parse()
                .ok()
                .and_then(|at| Timestamp::now().duration_since(at).try_into().ok());
            instances.push(Instance {
                id,
                name: name.trim_start_matches('/').into(),
                image: config.image,
                labels: config.labels.unwrap_or_default(),
                // It may have ended while the engine was answering.
                age: age.map_or(MATURE, |age: Duration| age.saturating_sub(asked.elapsed()).min(MATURE)),
                unhealthy: state.health.is_some_and(|health| health["Status"] == "unhealthy"),
                started_at: state.started_at,
                state: match state.status.as_str() {
                    "running" => State::Running,
                    "paused" => State::Paused,
                    "created" | "configured" | "initialized" => State::Created,
                    "restarting" => State::Restarting(state.exit_code),
                    _ => State::Exited(state.exit_code),
                },
                digest: match image_digest.filter(|digest| !digest.is_empty()) {
                    Some(digest) => digest,
                    None => self.digest_of(image).await,
                },
            });
        }
        instances.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(instances)
    }

    /// An image that came from no registry has only its id.
    async fn digest_of(&self, image: String) -> String {
        let listed =
            self.run(&["image", "inspect", "--format={{range .RepoDigests}}{{.}} {{end}}", &image]).await;
        let listed = listed.unwrap_or_default();
        listed.split_whitespace().find_map(|name| Some(name.split_once('@')?.1.into())).unwrap_or(image)
    }
}
