//! Writing down what the device has, as a role.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_fleet::{
    limits,
    resource::ResourceId,
    secrets::holds_private_key,
    spec::{
        Kind,
        service::{UNIT_FOLDERS, unit_file_names},
    },
};

use crate::config::Config;
use crate::host::{
    Host,
    accounts::Table,
    entry::{Meta, Node},
    explain,
    init::{
        Systemd,
        unit::{Load, Run},
    },
    task::Executor,
};

/// Every device fetches every commit whole, so more than this belongs in an `app`.
const MOST_BYTES: usize = 32 << 20;

pub struct Draft {
    host: Host,
    ids: BTreeSet<ResourceId>,
    bytes: usize,
    /// role.toml
    pub role: String,
    /// By their path in the role's folder.
    pub copies: BTreeMap<String, Copy>,
    pub warnings: Vec<String>,
}

pub struct Copy {
    pub bytes: Vec<u8>,
    pub is_private: bool,
}

/// A TOML string that is also a template for just `text`.
fn quoted(text: &str) -> String {
    let is_template = ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening));
    serde_json::json!(if is_template { text.replace('{', "{{ '{' }}") } else { text.into() }).to_string()
}

impl Draft {
    pub fn new(config: &Config, executor: Executor, name: &str) -> Self {
        Self {
            host: config.host(executor),
            ids: BTreeSet::new(),
            bytes: 0,
            role: format!("match = {{ role = \"{name}\" }}\n"),
            copies: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    /// `keys` are lines of TOML.
    fn declare(&mut self, id: &ResourceId, keys: &str) -> Result<(), String> {
        if self.ids.insert(id.clone()) {
            self.role += &format!("\n[{}.{}]\n{keys}", id.kind().name(), quoted(id.name()));
        }
        if self.ids.len() > limits::RESOURCES || self.bytes > MOST_BYTES {
            return Err(format!(
                "with {id}, that is too much for a role: name less, and ship the rest as an `app`"
            ));
        }
        Ok(())
    }

    pub fn add_package(&mut self, name: &str) -> Result<(), String> {
        let id = ResourceId::new(Kind::Package, name)?;
        let manager =
            self.host.packages.as_ref().ok_or("the agent manages no packages here: leave out --package")?;
        let inventory = manager.inventory()?;
        let found = inventory.packages.get(name).filter(|found| found.flaw.is_none());
        let found =
            found.ok_or_else(|| format!("package {name} is not installed: check its name with `dpkg -l`"))?;
        self.declare(&id, &format!("version = {}\n", quoted(&found.version)))
    }

    pub fn add_unit(&mut self, name: &str) -> Result<(), String> {
        let id = ResourceId::new(Kind::Service, name)?;
        if !self.host.init.has_unit_files() {
            return Err("the agent uses no systemd here: leave out --unit".into());
        }
        let unit = Systemd::new(self.host.executor.clone()).observe_now(id.name())?;
        let state = match (&unit.load, &unit.run) {
            (Load::Missing | Load::Broken, _) => {
                return Err(format!("systemd has no valid unit {name}: check its name"));
            }
            (Load::Masked, Run::Stopped | Run::Failed(_)) => {
                return self.declare(&id, "state = \"masked\"\n");
            }
            (_, Run::Running | Run::Active | Run::Reloading) => "running",
            // As "stopped" it would be cut off at each run, and as "running" be started.
            _ if unit.oneshot => {
                return Err(format!(
                    "{name} runs once and exits: adopt its timer, and its unit file with --file"
                ));
            }
            (_, Run::Stopped) => "stopped",
            _ => {
                return Err(format!(
                    "{name} has failed, or is starting or stopping: try again once it runs, or is stopped"
                ));
            }
        };
        if state == "stopped" {
            self.warnings.push(format!(
                "{name} is stopped, and the role would keep it so, even if a socket or a timer starts it"
            ));
        }
        for file in unit_file_names(id.name()).iter().flat_map(|file| [file.clone(), format!("{file}.d")]) {
            let path = format!("{}/{file}", UNIT_FOLDERS[0]);
            if matches!(self.host.root.observe(&path), Ok(Node::File { .. } | Node::Dir { .. })) {
                self.add_path(&path)?;
            }
        }
        let enabled = unit.enabled.map(|enabled| format!("enabled = {enabled}\n")).unwrap_or_default();
        self.declare(&id, &format!("state = \"{state}\"\n{enabled}"))
    }

    pub fn add_path(&mut self, path: &str) -> Result<(), String> {
        let file = ResourceId::new(Kind::File, path)?;
        let (path, root) = (file.name(), self.host.root.clone());
        let access = |Meta { mode, uid, gid }| {
            let (owner, group) =
                (quoted(&Table::Users.name(&root, uid)), quoted(&Table::Groups.name(&root, gid)));
            format!("mode = \"{mode:04o}\"\nowner = {owner}\ngroup = {group}\n")
        };
        match root.observe(path).map_err(|error| explain(path, &error))? {
            Node::Absent => Err(format!("there is no {path} on this device: check its name")),
            Node::Special => self.leave_out(path, "is a device, socket or pipe"),
            Node::Link { target } => {
                self.declare(&ResourceId::new(Kind::Link, path)?, &format!("target = {}\n", quoted(&target)))
            }
            Node::Dir { meta, .. } => {
                self.declare(&ResourceId::new(Kind::Dir, path)?, &access(meta))?;
                let list = || {
                    std::fs::read_dir(root.outside(&root.locate(path, false)?))?
                        .map(|entry| Ok(entry?.file_name()))
                        .collect()
                };
                let names: std::io::Result<BTreeSet<_>> = list();
                names.map_err(|error| explain(path, &error))?.iter().try_for_each(|name| {
                    let inner = format!("{path}/{}", name.display());
                    match ResourceId::new(Kind::File, &inner).ok().and(name.to_str()) {
                        Some(_) => self.add_path(&inner),
                        None => self.leave_out(&inner, "has a name that a role cannot hold"),
                    }
                })
            }
            Node::File { .. } if self.ids.contains(&file) => Ok(()),
            Node::File { size, .. } if size > limits::FILE_BYTES => {
                self.leave_out(path, "is too large for a repo")
            }
            Node::File { meta, .. } => {
                let bytes =
                    root.entry(path).and_then(|entry| entry.read()).map_err(|error| explain(path, &error))?;
                if holds_private_key(&bytes)
                    || ["/etc/shadow", "/etc/gshadow"].contains(&path.trim_end_matches('-'))
                {
                    return self
                        .leave_out(path, "holds a key or passwords, which belong in `trimtab secret set`");
                }
                let is_private = meta.mode & 0o004 == 0;
                if is_private {
                    self.warnings.push(format!(
                        "not everyone may read {path}: move any password in its copy to `trimtab secret set`"
                    ));
                }
                self.bytes += bytes.len();
                let source = self.place_for(path);
                self.copies.insert(source.clone(), Copy { bytes, is_private });
                self.declare(&file, &format!("source = {}\n{}", quoted(&source), access(meta)))
            }
        }
    }

    fn leave_out(&mut self, path: &str, why: &str) -> Result<(), String> {
        self.warnings.push(format!("{path} is left out, since it {why}"));
        Ok(())
    }

    /// Git would obey a `.gitignore` among the copies, and take a `.git` for a submodule.
    fn place_for(&self, path: &str) -> String {
        let mut place = format!("files{}", path.replace("/.", "/dot-"));
        while self.copies.keys().any(|taken| taken.eq_ignore_ascii_case(&place)) {
            place.push('_');
        }
        place
    }
}
