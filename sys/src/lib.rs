//! What several of Trimtab's programs need of the machine that they run on.

pub mod attributes;
pub mod bounds;
pub mod draft;
pub mod fault;
pub mod log;
pub mod record;
pub mod reserve;
pub mod section;
pub mod web;
