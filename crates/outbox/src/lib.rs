//! Deferred work that commits with the business row, and the relay that carries it out. Knows PostgreSQL, not AWS.
//!
//! A row has a destination and a due time, so events, commands, timers and calls to the outside share one lease, one
//! retry policy and one parked state. Each destination has its own relay, called a lane, so one that is down holds up
//! no other.

mod changes;
mod enqueue;
mod group;
mod lane;
pub mod limits;
mod metrics;
pub mod operate;
mod parcel;
mod permits;
mod relay;
mod retry;
mod store;
mod window;

use std::{sync::Arc, time::Duration};

pub use changes::{Changes, Mark};
use chrono::{DateTime, Utc};
pub use enqueue::{Handoff, Outbox};
pub use retry::{Parking, Undelivered};
pub use store::{Cancelled, remove};
use uuid::Uuid;

/// How long other replicas leave a claimed row alone. A live relay renews it, so this is the delay after a crash.
const LEASE: Duration = Duration::from_secs(10);

/// Something to deliver.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Message {
    /// The id of its row, or of the row that it gets if it leaves a parcel.
    pub id: Uuid,
    /// The lane that delivers it.
    pub destination: Arc<str>,
    /// What it is about.
    pub subject: String,
    /// What is delivered.
    pub body: String,
    /// Messages with the same ordering key are delivered one by one, in the order of their commits.
    pub ordering_key: Option<String>,
    /// When to deliver it, if not at once. An ordered message cannot be delayed.
    #[sqlx(skip)]
    pub due_at: Option<DateTime<Utc>>,
}

/// A message that this process has claimed.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Row {
    /// What to deliver.
    #[sqlx(flatten)]
    pub message: Message,
    /// How often it has been claimed, this time included. At 1, nobody can have acted on it yet.
    pub attempts: i32,
    /// How many attempts have failed, not counting outages.
    pub failures: i32,
}

/// The right to remove or reschedule a row. A later claim of the row ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    /// The row.
    pub id: Uuid,
    /// Which claim of it this is.
    pub attempts: i32,
}

impl Row {
    /// The lease that it was claimed under.
    pub fn lease(&self) -> Lease {
        Lease { id: self.message.id, attempts: self.attempts }
    }
}

/// Where a lane delivers its rows.
pub trait Sink: Send + Sync + 'static {
    /// A failure, optionally with a delay before the retry.
    type Error: Into<Undelivered> + Send;

    /// Delivers a batch, and returns one result for each row, in order. A row that failed is
    /// retried or parked by the kind of its failure, whatever became of the others.
    fn deliver(&self, rows: &[Row]) -> impl Future<Output = Vec<Result<(), Self::Error>>> + Send;

    /// The rate and concurrency limits across replicas. Only for [`Feed::Tasks`].
    fn limits(&self) -> Option<limits::Limits> {
        None
    }
}

/// How a lane feeds its sink.
#[derive(Clone, Copy, Debug)]
pub enum Feed {
    /// In batches, after which the relay removes the rows that were delivered.
    Batches {
        /// The most rows in one batch.
        size: usize,
        /// Whether the rows have ordering keys.
        ordered: bool,
    },
    /// One row to a call. The sink must [`remove`] it in the transaction that records its result.
    Tasks {
        /// The most calls at once. A row is claimed only when its call can start.
        concurrency: u32,
    },
}
