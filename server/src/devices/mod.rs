//! How each device is doing, from its inventory entry and what has been heard of it.

pub mod cause;
mod census;
mod cohorts;
mod comparison;
mod describe;
mod filter;
mod offers;
pub mod search;
pub mod sorting;
mod view;

pub use self::{
    census::Census,
    cohorts::{Cohort, Cohorts},
    describe::describe,
    filter::{Filter, STATUSES},
    offers::find,
    view::{DeviceView, views, views_from},
};
