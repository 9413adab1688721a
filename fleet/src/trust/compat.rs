//! The names that version 0.1.0 has for the rules of acceptance.
//!
//! These functions see no history, so they refuse every commit that needs more than one signature.

use super::{Anchor, Chain, Commit, Floor, Refusal, Vouched, judge_ancestor, judge_tip};
use crate::Tree;

pub type Endorsement = Vouched;

pub fn endorse(
    anchor: &Anchor,
    floor: Option<&Floor>,
    commit: &Commit,
    tree: &Tree,
) -> Result<Endorsement, Refusal> {
    judge_tip(anchor, floor, commit, tree)?.count(|_| Ok(None))
}

pub fn endorse_ancestor(
    anchor: &Anchor,
    tip: &Floor,
    trust: &Tree,
    commit: &Commit,
) -> Result<Floor, Refusal> {
    judge_ancestor(anchor, tip, &Chain::read(trust)?, commit, &[], |_| Ok(None))
}
