//! For each kind, the pure step from what is wanted and what is observed to the verbs between them.

pub mod access;
pub mod app;
pub mod compose;
pub mod container;
pub mod edit;
pub mod package;
pub mod path;
pub mod probe;
pub mod service;
pub mod unit_file;
pub mod user;

use crate::verb::Verb;

/// One way in which the device differs from the commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub want: String,
    pub have: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub gaps: Vec<Gap>,
    /// In order. Only the first is applied; then the resource is observed and planned again.
    pub verbs: Vec<Verb>,
    /// Why no verb can close the gaps.
    pub obstacle: Option<String>,
    /// Why its verbs, or its observation, must wait for something that will pass.
    pub wait: Option<String>,
}

impl Plan {
    /// The observation takes time, and has not come in yet.
    pub fn unobserved() -> Self {
        Self { wait: Some("is being observed".into()), ..Self::default() }
    }

    pub fn is_unobserved(&self) -> bool {
        self.wait.is_some() && self.gaps.is_empty()
    }

    /// One gap, and the verbs that close it.
    pub fn close<V: Into<Verb>>(
        &mut self,
        want: impl Into<String>,
        have: impl Into<String>,
        verbs: impl IntoIterator<Item = V>,
    ) {
        self.gap(want, have);
        self.verbs.extend(verbs.into_iter().map(Into::into));
    }

    /// For what would change the machine outside a `root`.
    pub fn unsupported(want: &str, what: &str) -> Self {
        Self::blocked(
            want,
            "unsupported",
            format!("{what} are unsupported under a `root`: leave this out with `when`"),
        )
    }
    pub fn gap(&mut self, want: impl Into<String>, have: impl Into<String>) {
        self.gaps.push(Gap { want: want.into(), have: have.into() });
    }

    pub fn blocked(want: impl Into<String>, have: impl Into<String>, obstacle: impl Into<String>) -> Self {
        Self {
            gaps: vec![Gap { want: want.into(), have: have.into() }],
            verbs: Vec::new(),
            obstacle: Some(obstacle.into()),
            wait: None,
        }
    }
}
