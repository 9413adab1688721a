//! A fleet's own command that runs to its end: a `run`, a step, a check.

use std::{path::Path, time::Duration};

use trimtab_fleet::{
    Digest,
    spec::{Argv, command::Context},
    tree::Content,
};
use trimtab_sys::record;

use super::{
    child::{self, Output},
    machine::Machine,
    root::Root,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    pub argv: Argv,
    pub context: Context,
    pub timeout: Duration,
    /// It is given a secret, so nothing that it prints is passed on.
    pub discreet: bool,
}

impl Program {
    async fn output(&self, root: &Root) -> Result<Output, String> {
        child::run(child::tied(child::declared(&self.argv, &self.context, root)?), self.timeout).await
    }

    pub async fn run(&self, root: &Root) -> Result<(), String> {
        self.read(root).await.map(drop)
    }

    /// What it has printed, if it succeeds.
    pub async fn read(&self, root: &Root) -> Result<String, String> {
        let output = self.output(root).await?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(complaint(&self.argv, &output, self.discreet))
        }
    }

    /// Whether it exits with 0. A program that is not there yet does not.
    pub async fn passes(&self, root: &Root) -> Result<bool, String> {
        if self.is_missing(root) {
            return Ok(false);
        }
        let output = self.output(root).await?;
        output
            .status
            .code()
            .map(|code| code == 0)
            .ok_or_else(|| complaint(&self.argv, &output, self.discreet))
    }

    /// 0 is yes and 1 is no. Anything else is no answer, so that a broken check starts no work.
    pub async fn answer(&self, root: &Root) -> Result<bool, String> {
        let output = self.output(root).await?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(format!("{}; a check exits with 0 or 1", complaint(&self.argv, &output, self.discreet))),
        }
    }

    pub fn is_missing(&self, root: &Root) -> bool {
        let name = &self.argv.program;
        let command = child::declared(&self.argv, &Context { user: None, ..self.context.clone() }, root);
        match command {
            Ok(command) if name.contains('/') => !Path::new(command.get_program()).exists(),
            Ok(_) => !child::is_installed(name) && self.context.env.iter().all(|(name, _)| name != "PATH"),
            Err(_) => true,
        }
    }

    /// Shows it `content` in a private file that has the name of `path`.
    pub async fn validate(mut self, machine: &Machine, path: &str, content: &Content) -> Result<(), String> {
        let folder = machine.state_dir.join("validate").join(Digest::of(path.as_bytes()).short());
        let copy = folder.join(path.rsplit('/').next().unwrap_or(path));
        let written = record::write_with(&copy, &mut |file| content.copy_to(file));
        for word in &mut self.argv.arguments {
            *word = word.replace("%s", &copy.to_string_lossy());
        }
        let result = match written {
            Ok(()) => self.run(&machine.root).await,
            Err(error) => Err(super::explain("`state_dir`", &error)),
        };
        let _ = std::fs::remove_dir_all(&folder);
        result.map_err(|error| error.replace(&*copy.to_string_lossy(), path))
    }
}

pub fn complaint(argv: &Argv, output: &Output, discreet: bool) -> String {
    let name = &argv.program;
    if discreet {
        return format!(
            "{name} {}; its output is withheld, since it uses a secret",
            child::ending(output.status)
        );
    }
    format!("{name} {}", output.failure())
}
