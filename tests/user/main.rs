//! What needs no root: the real binaries and real Git, with devices that are folders.

mod apps;
mod bad_input;
mod cache;
mod commands;
mod compatibility;
mod demo;
mod edits;
mod files;
mod healing;
mod holds;
mod kills;
mod limits;
mod operator;
mod probes;
mod prune;
mod pull;
mod rollback;
mod secrets;
mod server;
mod services;
mod trust;
mod update;
mod verify;
