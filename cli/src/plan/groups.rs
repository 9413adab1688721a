//! Putting devices together that get the same changes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Fleet, Problem,
    text::{clipped, counted},
    version::AgentNeed,
};

use super::{
    action::Action,
    changes::{self, Caveat, Change, Comparer, History},
    consequences,
    cost::Costs,
};
use crate::{
    findings::{Findings, Level},
    parallel::in_chunks,
};

/// Stands for each device's own id, in a group whose changes differ in nothing else.
const OWN_ID: &str = "<device.id>";
const NAMES_SHOWN: usize = 8;
const HAZARDS_SHOWN: usize = 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// Largest first, after that of the fleet.
    pub groups: Vec<Group>,
    /// With the number of devices.
    pub caveats: BTreeMap<Caveat, usize>,
    /// What `check` would warn of that puts the agent itself at risk. Each has its number of devices, unless it is a setting.
    hazards: Vec<(Problem, Option<usize>)>,
    pub needs_agent: Option<AgentNeed>,
    pub costs: Costs,
}

/// Without devices, it is a change to the fleet itself.
#[derive(Serialize, Deserialize)]
pub struct Group {
    pub devices: Vec<String>,
    /// The unchanged lines around a change are the first device's.
    pub changes: Vec<Change>,
}

/// How many devices change at all, and how many get each action that disturbs or removes something.
#[derive(Serialize)]
pub struct Totals {
    devices: usize,
    #[serde(flatten)]
    actions: BTreeMap<Action, usize>,
}

#[derive(Default)]
struct Grouping(HashMap<Vec<Change>, Group>);

impl Grouping {
    fn add(&mut self, group: Group) {
        let without_context = |change: &Change| Change {
            diff: change.diff.iter().filter(|line| !line.starts_with(' ')).cloned().collect(),
            resource: change.resource.clone(),
            action: change.action,
        };
        let Group { devices, changes } = group;
        let known = self.0.entry(changes.iter().map(without_context).collect());
        known.or_insert(Group { devices: Vec::new(), changes }).devices.extend(devices);
    }
}

impl Plan {
    pub fn of(past: &History, after: &Fleet, only: Option<&str>) -> (Self, Findings) {
        let before = past.line.first();
        let ids: BTreeSet<_> = before
            .into_iter()
            .chain([after])
            .flat_map(Fleet::devices)
            .map(|device| device.id.as_str())
            .collect();
        let ids: Vec<_> = ids.into_iter().filter(|id| only.is_none_or(|only| only == *id)).collect();
        let chunks = in_chunks(&ids, |ids| {
            let (mut comparer, mut grouping, mut findings) =
                (Comparer::new(past, after), Grouping::default(), Findings::default());
            for id in ids {
                match comparer.of_device(id) {
                    Ok(changes) if changes.is_empty() => {}
                    Ok(changes) => {
                        grouping.add(Group { devices: vec![id.into()], changes: without_id(changes, id) })
                    }
                    Err(problems) => findings.note_for(id, Level::Error, problems.iter().cloned()),
                }
            }
            (grouping, findings, comparer.caveats, comparer.objections, comparer.needs_agent, comparer.costs)
        });
        let (mut masked, mut findings, mut caveats) =
            (Grouping::default(), Findings::default(), BTreeMap::new());
        let (mut objections, mut costs) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let mut needs_agent = after.needs_agent().cloned();
        for (grouping, found, own, held, need, paid) in chunks {
            paid.into_iter().for_each(|(cost, devices)| costs.entry(cost).or_default().extend(devices));
            needs_agent = needs_agent.or(need);
            held.into_iter().for_each(|(problem, count)| *objections.entry(problem).or_insert(0) += count);
            own.into_iter().for_each(|(caveat, count)| *caveats.entry(caveat).or_default() += count);
            grouping.0.into_values().for_each(|group| masked.add(group));
            findings.absorb(found);
        }
        // A device that is alone gets its id back, and may then turn out to be like others that merely mention it.
        let (mut all, mut groups): (Grouping, Vec<_>) =
            (Grouping::default(), masked.0.into_values().collect());
        groups.sort_by(|a, b| a.devices.cmp(&b.devices));
        for mut group in groups {
            let name = if let [only] = &group.devices[..] { only } else { OWN_ID };
            texts(&mut group.changes)
                .filter(|text| text.contains('\0'))
                .for_each(|text| *text = text.replace('\0', name));
            all.add(group);
        }
        let mut groups: Vec<_> = all.0.into_values().collect();
        groups.iter_mut().for_each(|group| group.devices.sort());
        groups.sort_by(|a, b| (b.devices.len(), &a.devices).cmp(&(a.devices.len(), &b.devices)));
        let changes = changes::of_fleet(before, after);
        groups.splice(..0, (!changes.is_empty()).then_some(Group { devices: Vec::new(), changes }));
        // By file and message, since a line's number changes with those above it.
        let known = before.iter().flat_map(|before| before.risky_settings());
        let known: BTreeSet<_> = known.map(|Problem { at, message }| (at.file, message)).collect();
        let settings = after.risky_settings().into_iter();
        let settings = settings.filter(|new| !known.contains(&(new.at.file.clone(), new.message.clone())));
        let hazards = objections.into_iter().map(|(problem, count)| (problem, Some(count)));
        let hazards = hazards.chain(settings.map(|problem| (problem, None))).collect();
        let pullers = only.map_or(after.devices().len(), |_| 1);
        let costs = Costs::new(costs, before.map(Fleet::tree), after.tree(), pullers);
        (Self { groups, caveats, hazards, needs_agent, costs }, findings)
    }

    pub fn warnings(&self) -> Vec<String> {
        let sentence = |(caveat, count): (&Caveat, &usize)| {
            let devices = counted(*count, "device");
            match caveat {
                Caveat::NoValidCommit => format!(
                    "For {devices}, no recent commit is valid, so everything shows as new, and restarts and prunes are missing."
                ),
                Caveat::UnknownPin => {
                    format!("For {devices}, a pin names no valid commit here, so what it changes is missing.")
                }
                Caveat::OnlyReports => {
                    format!("The mode of {devices} is \"report\", where changes are only reported.")
                }
            }
        };
        // These go into comments on pull requests, so text from the repo stands inside code that it cannot end.
        let hazards = self.hazards.iter().take(HAZARDS_SHOWN).map(|(problem, count)| {
            let whom = count.map(|count| format!(" for {}", counted(count, "device"))).unwrap_or_default();
            format!("Warning{whom}: `{}`", clipped(&problem.to_string().replace('`', "'"), 600))
        });
        let more = self.hazards.len().checked_sub(HAZARDS_SHOWN).filter(|more| *more > 0);
        let more = more.map(|more| format!("`trimtab check` shows {}.", counted(more, "more warning")));
        self.caveats.iter().map(sentence).chain(hazards).chain(more).collect()
    }

    pub fn rollback_notes(&self) -> Vec<String> {
        let changes = self.groups.iter().flat_map(|group| &group.changes);
        consequences::for_a_rollback(changes.map(|change| (change.action, &*change.resource, &*change.diff)))
    }

    pub fn totals(&self) -> Totals {
        let having = |action| {
            let groups =
                self.groups.iter().filter(|group| group.changes.iter().any(|change| change.action == action));
            (action, groups.map(|group| group.devices.len()).sum())
        };
        let actions =
            [Action::Prune, Action::Restart, Action::Reload, Action::Run, Action::Reboot].map(having).into();
        Totals { devices: self.groups.iter().map(|group| group.devices.len()).sum(), actions }
    }
}

impl std::fmt::Display for Totals {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let counts = self.actions.iter().filter(|(_, count)| **count > 0);
        let counts: Vec<_> = counts.map(|(action, count)| format!("{}s on {count}", action.word())).collect();
        match (self.devices, counts.is_empty()) {
            (0, _) => f.write_str("No device changes."),
            (devices, true) => {
                write!(f, "Changes on {}, with no restart, reboot or prune.", counted(devices, "device"))
            }
            (devices, false) => {
                write!(f, "Changes on {}: {}.", counted(devices, "device"), counts.join(", "))
            }
        }
    }
}

impl Group {
    pub fn title(&self) -> String {
        let (count, shown) = (self.devices.len(), &self.devices[..self.devices.len().min(NAMES_SHOWN)]);
        match count {
            0 => "The fleet:".into(),
            _ => format!(
                "{}: {}{}",
                counted(count, "device"),
                shown.join(", "),
                if count > shown.len() { ", …" } else { "" }
            ),
        }
    }
}

fn texts(changes: &mut [Change]) -> impl Iterator<Item = &mut String> {
    changes.iter_mut().flat_map(|change| change.diff.iter_mut().chain([&mut change.resource]))
}

/// With a NUL, which no diff has, wherever `id` stands as a word.
fn without_id(mut changes: Vec<Change>, id: &str) -> Vec<Change> {
    for text in texts(&mut changes).filter(|text| text.contains(id)) {
        let is_word = |at: &usize| {
            !text[..*at].ends_with(char::is_alphanumeric)
                && !text[at + id.len()..].starts_with(char::is_alphanumeric)
        };
        let places: Vec<_> = text.match_indices(id).map(|(at, _)| at).filter(is_word).collect();
        places.into_iter().rev().for_each(|at| text.replace_range(at..at + id.len(), "\0"));
    }
    changes
}
