//! For each kind, the pure step from what is wanted and what is observed to the verbs between them.

pub mod access;
pub mod path;
pub mod probe;
pub mod service;
pub mod unit_file;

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
}

impl Plan {
    pub fn gap(&mut self, want: impl Into<String>, have: impl Into<String>) {
        self.gaps.push(Gap { want: want.into(), have: have.into() });
    }

    pub fn blocked(want: impl Into<String>, have: impl Into<String>, obstacle: impl Into<String>) -> Self {
        Self {
            gaps: vec![Gap { want: want.into(), have: have.into() }],
            verbs: Vec::new(),
            obstacle: Some(obstacle.into()),
        }
    }
}
