//! Expanding a role's templates for one device.

mod inputs;
mod jinja;
mod scope;

pub use self::{inputs::Inputs, jinja::Templates, scope::Scope};
