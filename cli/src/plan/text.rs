//! A plan for a terminal.

use super::{action::Action, groups::Plan};
use crate::{
    agent_need,
    terminal::{BAD, DOUBTFUL, FAINT, GOOD, PLAIN, STRONG, say_in},
};

pub fn print(plan: &Plan) {
    for group in &plan.groups {
        say_in(&[(STRONG, &group.title())]);
        for change in &group.changes {
            let style = match change.action {
                Action::Add => GOOD,
                Action::Change | Action::Release => PLAIN,
                Action::Restart | Action::Reload | Action::Run => DOUBTFUL,
                Action::Prune | Action::Reboot => BAD,
            };
            say_in(&[
                (PLAIN, "  "),
                (style.bold(), change.action.word()),
                (PLAIN, " "),
                (PLAIN, &change.resource),
            ]);
            for line in &change.diff {
                let style = match line.chars().next() {
                    Some('+') => GOOD,
                    Some('-') => BAD,
                    _ => FAINT,
                };
                say_in(&[(PLAIN, "    "), (style, line)]);
            }
        }
        say!("");
    }
    plan.costs.sentences().iter().for_each(|sentence| say_in(&[(PLAIN, sentence)]));
    plan.rollback_notes().iter().for_each(|note| say_in(&[(PLAIN, note)]));
    plan.warnings().iter().for_each(|warning| say_in(&[(DOUBTFUL, warning)]));
    plan.needs_agent.iter().for_each(|need| say_in(&[(DOUBTFUL, &agent_need::sentence(need))]));
    say_in(&[(STRONG, &plan.totals().to_string())]);
}
