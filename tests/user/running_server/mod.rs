//! What whoever runs a server relies on, beyond its routes: its log, its permissions and its database.

mod log;
mod permissions;
mod replicas;
mod schema;
