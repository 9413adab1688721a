//! Gaps across the fleet: which devices share one, how it scores, and what has been proposed and approved for it.

mod advice;
mod experience;
mod listing;
mod ranking;

pub use self::{
    advice::{Advised, AdviserSettings},
    experience::Experience,
    listing::listing,
    ranking::{GapGroup, Member, ranked},
};
