//! Expanding a role's templates for one device.

mod inputs;
mod jinja;
mod scope;
mod text;

pub use self::{inputs::Inputs, jinja::Templates, scope::Scope};
