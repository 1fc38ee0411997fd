//! Consumes an SQS queue. Knows AWS, not PostgreSQL.
//!
//! A message is fetched only when there is a permit for it, stays hidden for as long as it is in
//! flight, and is deleted only after its handler has committed or the dead-letter queue has it.

mod dead_letter;
mod handle;
mod metrics;
mod pack;
mod permits;
mod poll;
mod receipts;
pub mod redrive;
mod stats;
mod system;
mod wait;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use aws::{Aws, BATCH_SIZE};
pub use dead_letter::REASON_ATTRIBUTE;
use event::Received;
use futures::StreamExt;
use permits::{Permit, Permits};
use receipts::{Receipt, Release};
pub use stats::{ConsumerStats, depth};
use tokio::sync::{OnceCell, mpsc};
use topology::Queue;
use worker::{PACE, Renewal, Renewals, Supervisor, Verdict, batches, unhurried_batches};

/// How many polls, and how many deletes, may be under way at once.
const REQUESTS_AT_ONCE: usize = 16;

/// Handles a queue's messages.
pub trait Handle: Send + Sync + 'static {
    /// Called concurrently, but for only one message at a time in each FIFO group.
    fn handle(&self, message: &Received) -> impl Future<Output = Verdict> + Send;

    /// Whether a JSON array is a pack of events, each of which is then handled as a message.
    fn reads_packs(&self) -> bool {
        false
    }
}

struct Consumer<H> {
    aws: Aws,
    poller: aws_sdk_sqs::Client,
    queue: Queue,
    url: OnceLock<String>,
    max_receive_count: OnceCell<Option<u32>>,
    visibility: Duration,
    handler: H,
    stats: ConsumerStats,
    supervisor: Supervisor,
    /// These bound every buffer in the consumer.
    permits: Permits,
    receipts: Renewals<Receipt>,
    to_delete: mpsc::UnboundedSender<InFlight>,
    to_release: mpsc::UnboundedSender<Release>,
}

/// A received message, which stays hidden from other consumers until this is dropped.
struct InFlight {
    message: aws_sdk_sqs::types::Message,
    receipt: Receipt,
    _renewal: Renewal<Receipt>,
    permit: Permit,
}

/// Consumes `queue` until the supervisor stops. `visibility` applies unless the queue sets its own.
pub fn consume(
    aws: &Aws,
    queue: &Queue,
    visibility: Duration,
    handler: impl Handle,
    supervisor: &Supervisor,
) -> ConsumerStats {
    let (settings, stats) = (queue.settings, ConsumerStats::default());
    let (to_delete, finished) = mpsc::unbounded_channel();
    let (to_release, released) = mpsc::unbounded_channel();
    let consumer = Arc::new(Consumer {
        aws: aws.clone(),
        poller: aws.polling_client(settings.poll_wait),
        queue: queue.clone(),
        url: OnceLock::new(),
        max_receive_count: OnceCell::new(),
        visibility: settings.visibility.unwrap_or(visibility),
        handler,
        stats: stats.clone(),
        supervisor: supervisor.clone(),
        permits: Permits::new(&settings),
        receipts: Renewals::default(),
        to_delete,
        to_release,
    });
    consumer.register_metrics();

    let this = consumer.clone();
    supervisor.spawn(async move {
        this.poll_until_stopped().await;
        this.permits.all_returned().await;
    });
    supervisor.spawn_daemon(consumer.clone().keep_hidden_forever());
    // A FIFO group's next message waits for this delete. So does a poll, if few messages may be in flight.
    let is_awaited = queue.ordered || settings.concurrency < 2 * BATCH_SIZE as u32;
    let pace = if is_awaited { Duration::ZERO } else { 2 * PACE };
    supervisor.spawn_daemon(consumer.clone().release_forever(batches(released, BATCH_SIZE, pace)));
    let delete = move |batch| consumer.clone().delete(batch);
    supervisor
        .spawn_daemon(unhurried_batches(finished, BATCH_SIZE, pace).for_each_concurrent(REQUESTS_AT_ONCE, delete));
    stats
}
