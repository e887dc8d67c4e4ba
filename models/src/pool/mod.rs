//! The default pool and the crew.

#[path = "../../../src/pool/crew.rs"]
mod crew;
#[allow(dead_code, reason = "only `run_parts` asks whether a pool is awake")]
#[path = "../../../src/pool/host.rs"]
mod host;
#[path = "../../../src/pool/parts.rs"]
mod parts;
#[path = "../../../src/pool/sleepers.rs"]
mod sleepers;
#[path = "../../../src/pool/workers.rs"]
mod workers;

mod crew_models;
mod job;
mod worker_models;

use host::{MAX_THREADS, Pool};
pub(crate) use sleepers::Sleepers;
