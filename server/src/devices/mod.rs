//! How each device is doing, from its inventory entry and what has been heard of it.

pub mod cause;
mod describe;
mod filter;
mod view;

pub use self::{
    describe::describe,
    filter::{Filter, STATUSES},
    view::{DeviceView, views, views_from},
};
