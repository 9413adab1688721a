//! What whoever runs a server relies on, beyond its routes: its log, its permissions, its database and its notices.

mod log;
mod outdated_agents;
mod permissions;
mod replicas;
mod schema;
