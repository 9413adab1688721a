//! A plan as a comment on a pull request. All text from the repo stands inside code.

use trimtab_fleet::text::{counted, short_commit};

use super::groups::{Group, Plan};
use crate::agent_need;

/// GitHub takes 65,536 characters.
const ROOM: usize = 60_000;
const LINES_OF_A_DIFF: usize = 60;
const LONGEST_LINE: usize = 400;

pub fn of(plan: &Plan, from: &str) -> Vec<String> {
    let mut lines = vec![
        format!("### Trimtab plan, from `{}`", short_commit(from)),
        String::new(),
        format!("**{}**", plan.totals()),
    ];
    let notes = plan.warnings().into_iter().chain(plan.rollback_notes()).chain(plan.costs.sentences());
    lines.extend(notes.flat_map(|warning| [String::new(), format!("> {warning}")]));
    lines.extend(
        plan.needs_agent.iter().flat_map(|need| [String::new(), format!("> {}", agent_need::markdown(need))]),
    );
    let (mut room, mut left_out) = (ROOM, 0);
    for group in &plan.groups {
        let size = |block: &Vec<String>| block.iter().map(|line| line.len() + 1).sum::<usize>();
        // Without its diffs, a group still shows what is restarted and pruned.
        match [LINES_OF_A_DIFF, 0]
            .into_iter()
            .map(|most| block(group, most))
            .find(|block| size(block) <= room)
        {
            Some(mut block) => {
                room -= size(&block);
                lines.append(&mut block);
            }
            None => left_out += 1,
        }
    }
    if left_out > 0 {
        lines.extend([
            String::new(),
            format!("There is no room here for {}: run `trimtab plan`.", counted(left_out, "more group")),
        ]);
    }
    lines
}

fn block(group: &Group, most_lines: usize) -> Vec<String> {
    let mut code = Vec::new();
    for change in &group.changes {
        code.push(format!("@@ {} {} @@", change.action.word(), change.resource));
        code.extend(change.diff.iter().take(most_lines).map(
            |line| match line.char_indices().nth(LONGEST_LINE) {
                Some((end, _)) => format!("{}…", &line[..end]),
                None => line.clone(),
            },
        ));
        let more = change.diff.len().saturating_sub(most_lines);
        code.extend((more > 0).then(|| format!("# and {}", counted(more, "more line"))));
    }
    let longest_run = code.iter().flat_map(|line| line.split(|c| c != '`')).map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    // An id has no character that means something in HTML.
    let start = [
        String::new(),
        format!("<details open><summary><code>{}</code></summary>", group.title()),
        String::new(),
        format!("{fence}diff"),
    ];
    start.into_iter().chain(code).chain([fence, String::new(), "</details>".into()]).collect()
}
