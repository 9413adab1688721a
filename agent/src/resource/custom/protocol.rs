//! The JSON protocol of a fleet's own kinds. docs/reference/kinds.md describes it.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use trimtab_fleet::{
    spec::{Argv, custom::Programs},
    tree::File,
};

use crate::{
    host::{Machine, child, program::complaint},
    state::content::write_unless_there,
};

const PROTOCOL: u32 = 1;
const MOST_GAPS: usize = 20;

/// All that it takes to talk about one resource, also once no commit has it or its kind any more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub kind: String,
    pub name: String,
    pub params: BTreeMap<String, serde_json::Value>,
    pub programs: Programs,
    pub discreet: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Answer {
    pub gaps: Vec<Difference>,
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Difference {
    pub want: String,
    pub have: String,
}

/// Makes `folder` hold these files, and writes only those that it does not hold yet.
pub fn place(folder: &Path, files: &BTreeMap<String, File>) -> io::Result<()> {
    for (name, file) in files {
        let (path, mode) = (folder.join(name), if file.executable { 0o700 } else { 0o600 });
        write_unless_there(&file.content, &path)?;
        if fs::metadata(&path)?.permissions().mode() & 0o777 != mode {
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}

impl Subject {
    /// Where its kind's files lie, below `top`.
    pub fn folder(&self, top: &Path) -> PathBuf {
        top.join("kinds").join(self.programs.files.to_string())
    }

    pub async fn observe(&self, machine: &Machine, folder: &Path) -> Result<Answer, String> {
        let printed = self.call(machine, folder, "observe", &self.programs.observe).await?;
        let mut answer: Answer = serde_json::from_str(&printed).map_err(|_| {
            let name = &self.programs.observe.program;
            format!("{name} prints no answer: have it print {{\"gaps\": [{{\"want\": \"…\", \"have\": \"…\"}}]}}, or an empty list")
        })?;
        answer.gaps.truncate(MOST_GAPS);
        if self.discreet && !answer.gaps.is_empty() {
            answer.gaps = vec![Difference {
                want: "the declared state".into(),
                have: "another, withheld since it uses a secret".into(),
            }];
        }
        Ok(answer)
    }

    pub async fn call(
        &self,
        machine: &Machine,
        folder: &Path,
        action: &str,
        argv: &Argv,
    ) -> Result<String, String> {
        let mut command = child::clean(if argv.program.contains('/') {
            folder.join(&argv.program)
        } else {
            argv.program.clone().into()
        });
        command
            .args(&argv.arguments)
            .current_dir(folder)
            .envs(machine.root.prefix().map(|prefix| ("TRIMTAB_ROOT", prefix)));
        let request = json!({"protocol": PROTOCOL, "action": action, "kind": self.kind, "name": self.name, "params": self.params});
        let output =
            child::feed(child::tied(command), format!("{request}\n").as_bytes(), self.programs.timeout.get())
                .await?;
        if output.status.success() { Ok(output.stdout) } else { Err(complaint(argv, &output, self.discreet)) }
    }
}
