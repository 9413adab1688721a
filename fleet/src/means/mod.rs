//! What the agent needs in order to run and to pull, and whether a resource would take any of it away.
//!
//! `trimtab check` judges by the means that the package sets up, and the agent by those that it really has.

mod packaged;
mod paths;
mod unit;
mod unit_text;

use std::{borrow::Cow, rc::Rc};

pub use self::packaged::{AGENT_TOML, FALLBACK_SUFFIX, NAME, PROGRAM_FOLDERS, STATE_DIR};
use crate::{
    path::{ancestors, follow, is_below},
    resource::{Resource, ResourceId},
    spec::{Kind, Spec, package::Package, system::System},
};

/// One thing that the agent needs.
pub enum Mean {
    Path(Needed),
    /// With its type, as in `trimtab-agent.service`.
    Unit(String),
    Package(String),
    /// The host name, of a device that has no other id.
    HostName(String),
    /// A test for agent.toml that even a resource with `ends_agent` must pass.
    Fixed(Vet),
}

pub struct Needed {
    /// With no link above it.
    pub path: String,
    pub role: Role,
    /// Its target, if it is a link. Whatever that leads to is listed too.
    pub link: Option<String>,
}

#[derive(Clone)]
pub enum Role {
    Program,
    /// With the test that new text for it must pass.
    AgentToml(Vet),
    /// The copy of the last agent.toml that worked.
    Fallback,
    /// A file that agent.toml names under this key.
    Named(&'static str),
    StateDir,
    /// The unit file that no other would stand in for.
    UnitFile,
    /// A link on the way to another of these.
    Way,
}

/// Says what is wrong with a text, as the rest of a sentence that starts with "it".
pub type Vet = Rc<dyn Fn(Text) -> Option<String>>;

#[derive(Clone, Copy)]
pub enum Text<'a> {
    Whole(&'a [u8]),
    /// What an edit adds to a file that is not at hand.
    Lines(&'a [u8]),
}

pub struct Means(pub Vec<Mean>);

/// The most links that a path is followed through.
const LINK_HOPS: usize = 8;

impl Means {
    /// Why an agent with these means holds `resource`. It goes by the names in the resource.
    pub fn objection(&self, resource: &Resource) -> Option<String> {
        self.objection_at(resource, place(resource).map(|path| self.real(path)).as_deref(), None)
    }

    /// The same for one who has the device at hand. `location` is where the resource's [`place`] really is, and
    /// `edited` is the whole file that an edit comes to.
    pub fn objection_at(
        &self,
        resource: &Resource,
        location: Option<&str>,
        edited: Option<&[u8]>,
    ) -> Option<String> {
        let fixed = location.and_then(|path| {
            self.change_to_fixed(path, resource.exposed().unwrap_or(&resource.spec), edited)
        });
        if resource.ends_agent || fixed.is_some() {
            return fixed;
        }
        let harm = match (resource.exposed().unwrap_or(&resource.spec), location) {
            (Spec::Service(service), _) => self.harm_to_unit(resource.id.name(), service),
            (Spec::Package(Package::Absent), _) => {
                self.is_package(&resource.id).then(|| "would remove the agent's package".into())
            }
            (Spec::App(_), Some(dir)) => self.harm_by_app(dir),
            (Spec::Mount(_), Some(dir)) => self.harm_by_mount(dir),
            (Spec::System(System::Hostname(new)), _) => {
                let is_lost = self.0.iter().any(|mean| matches!(mean, Mean::HostName(name) if name != new));
                is_lost.then(|| "would make this another device, whose id is its host name: first set `device` in agent.toml".into())
            }
            (spec, Some(path)) => {
                self.harm_to_path(path, spec, edited).or_else(|| self.harm_to_unit_file(path, spec, edited))
            }
            _ => None,
        };
        harm.map(|harm| format!("it {harm}. If that is meant, add `ends_agent = true`"))
    }

    /// Whether [`Means::objection_at`] reads what a file at `location` would hold.
    pub fn reads(&self, location: &str) -> bool {
        self.paths().any(|needed| needed.path == location) || self.unit_part(location).is_some()
    }

    /// Whether pruning leaves the path at `location` as it is.
    pub fn spares_path(&self, location: &str) -> bool {
        self.paths().any(|needed| needed.path == location || needed.holds(location))
            || self.unit_part(location) == Some(unit::Part::WantsLink)
    }

    /// If agent.toml is at `location`: where the last one that worked is.
    pub fn fallback_for(&self, location: &str) -> Option<&str> {
        self.paths().find(|needed| needed.path == location && matches!(needed.role, Role::AgentToml(_)))?;
        let copy =
            self.paths().find(|needed| matches!(needed.role, Role::Fallback) && needed.link.is_none())?;
        Some(&copy.path)
    }

    /// Whether pruning leaves all of this resource as it is.
    pub fn spares(&self, id: &ResourceId) -> bool {
        match id.kind() {
            // Its `dir` has gone with its declaration, so only the default can be judged.
            Kind::App => self.harm_by_app(&self.real(&format!("/opt/{}", id.name()))).is_some(),
            _ => self.is_package(id),
        }
    }

    /// `path` with those links above it followed that lie on the way to a mean.
    pub fn real<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let mut path = Cow::Borrowed(path);
        for _ in 0..LINK_HOPS {
            let followed = self.paths().filter(|needed| is_below(&path, &needed.path)).find_map(|needed| {
                let target = needed.link.as_deref()?;
                let folder = ancestors(&needed.path).next().filter(|_| !target.starts_with('/'));
                follow(folder.unwrap_or(""), &format!("{target}{}", &path[needed.path.len()..]))
            });
            let Some(followed) = followed else { break };
            path = format!("/{followed}").into();
        }
        path
    }

    fn paths(&self) -> impl Iterator<Item = &Needed> {
        self.0.iter().filter_map(|mean| if let Mean::Path(needed) = mean { Some(needed) } else { None })
    }

    fn units(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|mean| if let Mean::Unit(name) = mean { Some(&**name) } else { None })
    }

    fn is_package(&self, id: &ResourceId) -> bool {
        // dpkg knows `NAME:ARCH` too.
        let is_it =
            |mean: &Mean| matches!(mean, Mean::Package(name) if id.name().split(':').next() == Some(name));
        id.kind() == Kind::Package && self.0.iter().any(is_it)
    }
}

/// The path that a resource takes up on the device, as it is written.
pub fn place(resource: &Resource) -> Option<&str> {
    match &resource.spec {
        Spec::App(app) => Some(&app.dir),
        Spec::Mount(_) => Some(resource.id.name()),
        _ => resource.id.path(),
    }
}

impl Needed {
    fn is_at_or_below(&self, path: &str) -> bool {
        self.path == path || is_below(&self.path, path)
    }

    /// Whether `path` is among the agent's own records.
    fn holds(&self, path: &str) -> bool {
        matches!(self.role, Role::StateDir) && is_below(path, &self.path)
    }
}

impl std::fmt::Display for Needed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.role {
            Role::Program => f.write_str("the agent's program"),
            Role::AgentToml(_) => f.write_str("agent.toml"),
            Role::Fallback => f.write_str("the last agent.toml that worked"),
            Role::Named(key) => write!(f, "the `{key}` of agent.toml"),
            Role::StateDir => f.write_str("the agent's `state_dir`"),
            Role::UnitFile => f.write_str("the agent's unit file"),
            Role::Way => write!(f, "the link {}, through which the agent reaches its files", self.path),
        }
    }
}
