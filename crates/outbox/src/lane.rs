//! The state of one destination, which its relay shares with the transactions that feed it.

use std::sync::Arc;

use database::Database;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc::UnboundedSender, watch};
use worker::{Held, Supervisor};

use crate::{Feed, Lease, Row, metrics::LaneMetrics, parcel::Parcel};

pub(crate) struct Lane {
    pub destination: String,
    pub feed: Feed,
    pub database: Database,
    pub supervisor: Supervisor,
    /// A permit for each row in hand. This bounds every buffer in the lane.
    pub room: Arc<Semaphore>,
    pub leases: Held<Lease>,
    /// Has one more owner for each message in hand. The room cannot tell, as a claim reserves some ahead.
    pub in_hand: Arc<()>,
    pub to_deliver: UnboundedSender<(Row, InHand)>,
    pub to_remove: UnboundedSender<(Row, InHand)>,
    /// Says that there are due rows in the table.
    pub wake: Notify,
    /// False from a first attempt that met an outage until any attempt gets through.
    pub sink_is_up: watch::Sender<bool>,
    pub metrics: LaneMetrics,
}

/// Keeps a message's place in the lane, and the lease of the row that holds it.
pub(crate) struct InHand {
    pub parcel: Arc<Parcel>,
    _room: OwnedSemaphorePermit,
    _counted: Arc<()>,
}

impl Lane {
    pub fn is_ordered(&self) -> bool {
        matches!(self.feed, Feed::Batches { ordered: true, .. })
    }

    /// Room for one row straight from its transaction. The semaphore is fair, so this fails while
    /// the relay waits for room: new rows cannot starve a backlog.
    pub fn try_reserve(&self) -> Option<OwnedSemaphorePermit> {
        let open = !self.is_ordered() && *self.sink_is_up.borrow() && self.supervisor.may_work(&self.destination);
        open.then(|| self.room.clone().try_acquire_owned().ok()).flatten()
    }

    pub fn take(&self, row: Row, room: OwnedSemaphorePermit, parcel: Option<Arc<Parcel>>) {
        let parcel = parcel.unwrap_or_else(|| Parcel::hold(row.lease(), 1, &self.leases));
        let in_hand = InHand { parcel, _room: room, _counted: self.in_hand.clone() };
        // This fails only once the service has halted, and then the lease runs out.
        _ = self.to_deliver.send((row, in_hand));
    }

    /// Has a row removed. A task has removed its own, in the transaction that recorded its result.
    pub fn finish(&self, row: Row, in_hand: InHand) {
        if let Feed::Batches { .. } = self.feed {
            _ = self.to_remove.send((row, in_hand));
        }
    }
}
