//! Writing to the outbox, which only a transaction can do.

use std::{
    collections::HashMap,
    sync::{Arc, RwLock},
};

use database::{Connection, Database, Writes, column};
use worker::Supervisor;

use crate::{
    Cancelled, Changes, Feed, Lease, Message, Row, Sink, group,
    lane::Lane,
    parcel::{self, Parcel},
    permits::Permit,
    relay,
    store::{self, NewRow, State},
};

/// A service's outbox: its lanes, by destination.
#[derive(Default)]
pub struct Outbox {
    lanes: RwLock<HashMap<String, Arc<Lane>>>,
}

/// Rows that a transaction has written, on their way to the relay. Drop it if the commit fails.
#[derive(Default)]
#[must_use]
pub struct Handoff {
    shares: Vec<Share>,
    /// The waiting rows that the transaction cancelled.
    pub cancelled: Vec<Cancelled>,
    /// The claimed rows that it [removed](crate::remove).
    pub removed: Vec<Lease>,
}

/// What a transaction has for one lane.
struct Share {
    lane: Arc<Lane>,
    /// Written as already claimed, which saves reading them back.
    claimed: Vec<Message>,
    permits: Vec<Permit>,
    /// The one row that stands for all of `claimed`.
    parcel: Option<Message>,
    /// Whether it has further rows, for which the lane had no permits.
    overflowed: bool,
}

impl Outbox {
    /// Starts delivering the rows for `destination`.
    pub fn relay(
        &self,
        destination: String,
        feed: Feed,
        sink: impl Sink,
        database: &Database,
        supervisor: &Supervisor,
    ) {
        let lane = relay::start(destination.clone(), feed, sink, database, supervisor);
        self.lanes.write().unwrap().insert(destination, lane);
    }

    /// Writes the changes, in one statement with `writes`. This should come late in the transaction, as it
    /// takes locks that others wait for.
    pub async fn write(
        &self,
        transaction: &mut Connection,
        changes: Changes,
        mut writes: Writes,
    ) -> sqlx::Result<Handoff> {
        let (mut handoff, mut waiting, mut cancelled) = (Handoff::default(), Vec::new(), Vec::new());
        for (key, message) in changes.resolve() {
            match message.map(|message| self.try_claim(message, &mut handoff)) {
                Some(Err(unclaimed)) => waiting.push((key, unclaimed)),
                // A claimed row is stored without its key, so the row that it replaces must be deleted here, as for a
                // cancel.
                Some(Ok(())) | None => cancelled.extend(key),
            }
        }
        handoff.shares.iter_mut().for_each(Share::pack);
        let rows = waiting.iter().map(|(key, message)| NewRow { message, state: State::Waiting(key.as_deref()) });
        let rows: Vec<_> = rows.chain(handoff.shares.iter().flat_map(Share::rows)).collect();

        store::cancel(&mut writes, &cancelled);
        store::insert(&mut writes, &rows);
        let groups = group::lock(transaction, column(&waiting, |(_, message)| message)).await?;
        let results = writes.execute(&mut *transaction).await?;
        (handoff.cancelled, handoff.removed) = (store::cancelled(&results)?, store::removed(&results)?);
        groups.advance(transaction).await?;
        Ok(handoff)
    }

    /// Claims the message if its lane can take it at once, and otherwise gives it back.
    fn try_claim(&self, message: Message, Handoff { shares, .. }: &mut Handoff) -> Result<(), Message> {
        let lanes = self.lanes.read().unwrap();
        let Some(lane) = lanes.get(&*message.destination).filter(|_| message.due_at.is_none()) else {
            return Err(message);
        };
        let share = match shares.iter().position(|share| Arc::ptr_eq(&share.lane, lane)) {
            Some(index) => &mut shares[index],
            None => shares.push_mut(Share::new(lane.clone())),
        };
        let Some(permit) = lane.try_reserve(&message) else {
            share.overflowed = true;
            return Err(message);
        };
        share.claimed.push(message);
        share.permits.push(permit);
        Ok(())
    }
}

impl Share {
    fn new(lane: Arc<Lane>) -> Self {
        Self { lane, claimed: Vec::new(), permits: Vec::new(), parcel: None, overflowed: false }
    }

    /// Combines the claimed events into a parcel. A task keeps its own row, because deleting that row is what ensures
    /// that its result is recorded once.
    fn pack(&mut self) {
        if let Feed::Batches { .. } = self.lane.feed {
            self.parcel = parcel::pack(&self.claimed);
        }
    }

    fn rows(&self) -> Vec<NewRow<'_>> {
        match &self.parcel {
            Some(message) => vec![NewRow { message, state: State::Parcel }],
            None => column(&self.claimed, |message| NewRow { message, state: State::Claimed }),
        }
    }
}

impl Handoff {
    /// Tells the relay that the transaction has committed. After a crash before this call, the
    /// rows wait out their lease and are then claimed like any others.
    pub fn committed(self) {
        for Share { lane, claimed, permits, parcel, overflowed } in self.shares {
            let parcel = parcel.map(|row| Parcel::hold(Lease { id: row.id, attempts: 1 }, claimed.len(), &lane.leases));
            for (message, permit) in claimed.into_iter().zip(permits) {
                lane.take(Row { message, attempts: 1, failures: 0 }, permit, parcel.clone());
            }
            if overflowed {
                lane.wake.notify_one();
            }
        }
    }
}
