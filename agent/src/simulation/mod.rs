//! The real engine and deployment on a simulated device.
//!
//! `TRIMTAB_RUNS` sets the number of runs, each from its own seed. `TRIMTAB_SEED` sets the first seed.

mod drift;
mod outage;
mod search;

mod harms;

mod world;

mod commits;
mod init;

mod machine;

mod runs;
