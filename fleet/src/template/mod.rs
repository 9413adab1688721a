//! Expanding a role's templates for one device.

mod advice;
mod filters;
mod header;
mod hidden;
mod inputs;
mod jinja;
mod notes;
mod rewrite;
mod scope;
mod serialise;
mod text;

pub use self::{
    inputs::Inputs,
    jinja::{SHARED, Templates, folders},
    scope::Scope,
};
