//! What every background loop needs, whether it talks to PostgreSQL or to AWS.

mod batches;
mod failure;
mod health;
mod rate;
mod renewals;
mod retry_after;
mod supervisor;

pub use batches::{PACE, batches, unhurried_batches};
pub use failure::{Failure, Verdict};
pub use health::{Health, Trouble};
pub use rate::{InvalidRate, Rate};
pub use renewals::{Renewal, Renewals};
pub use retry_after::RetryAfter;
pub use supervisor::{Halt, Supervisor};
pub use topology::Backoff;
