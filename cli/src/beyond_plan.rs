//! What one of several signers must know besides the plan: new policies, and lines that the plan leaves out.

use anyhow::{Context, Result};
use trimtab_fleet::{
    Tree,
    text::{counted, short_commit},
    trust::{Chain, Floor, Policy},
};
use trimtab_git::objects::Part;

use crate::{
    plan::{self, Plan},
    policy_changes,
    repo::Repo,
    terminal::{DOUBTFUL, say_in},
};

/// Git knows this tree in every repo.
const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

/// `plan` leads from `base` to `commit`, which has the files `tree`.
pub fn print(repo: &Repo, plan: &Plan, base: Option<&Floor>, commit: &str, tree: &Tree) -> Result<()> {
    let policy = |number| -> Result<Policy> {
        let file = tree.get(&Policy::path(number)).with_context(|| format!("policy {number} is missing"))?;
        Ok(Policy::read(number, file.bytes())?)
    };
    for number in base.map_or(1, |base| base.policy)..Chain::read(tree)?.last().0.number {
        policy_changes::print(&policy(number)?, &policy(number + 1)?);
    }
    let before = base.map(|base| repo.committed(&base.commit, Part::FLEET)).transpose()?;
    let before = before.map(|(_, tree)| tree).unwrap_or_default();
    let unshown = plan::unshown_files(plan, &before, tree);
    if !unshown.is_empty() {
        let files = counted(unshown.len(), "changed file");
        let warning = format!("Warning: the plan does not show {files} in full. Read the lines yourself:");
        say_in(&[(DOUBTFUL.bold(), &warning)]);
        unshown.iter().for_each(|path| say_in(&[(DOUBTFUL, &format!("  {path}"))]));
    }
    // Without these options, a committed .gitattributes could hide any file's lines.
    say!(
        "To read every changed line: git diff --text --no-ext-diff --no-textconv {} {}",
        base.map_or(EMPTY_TREE, |base| short_commit(&base.commit)),
        short_commit(commit)
    );
    Ok(())
}
