//! Writing to the outbox, which only a transaction can do.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, RwLock},
};

use database::{Connection, Database, column};
use tokio::sync::OwnedSemaphorePermit;
use worker::Supervisor;

use crate::{
    Feed, Lease, Message, Row, Sink,
    lane::Lane,
    line,
    parcel::{self, Parcel},
    relay,
    store::{self, NewRow, State},
};

/// What one transaction does to the outbox.
#[derive(Default)]
pub struct Changes {
    plain: Vec<Message>,
    /// The last word on each key. Sorted, so that two transactions cannot deadlock over keys.
    keyed: BTreeMap<String, Option<Message>>,
}

impl Changes {
    /// Adds a message. With a key, it replaces the one under that key that has not started.
    pub fn add(&mut self, key: Option<String>, message: Message) {
        match key {
            Some(key) => _ = self.keyed.insert(key, Some(message)),
            None => self.plain.push(message),
        }
    }

    /// Cancels the message under `key`, unless it has started.
    pub fn cancel(&mut self, key: String) {
        self.keyed.insert(key, None);
    }

    /// Cancels it right now, and says whether there was one that had never started.
    pub async fn cancel_now(&mut self, transaction: &mut Connection, key: String) -> sqlx::Result<bool> {
        let last_word = self.keyed.remove(&key);
        let stored = store::cancel(transaction, &[key]).await? > 0;
        Ok(last_word.map_or(stored, |message| message.is_some()))
    }
}

/// A service's outbox: its lanes, by destination.
#[derive(Default)]
pub struct Outbox {
    lanes: RwLock<HashMap<String, Arc<Lane>>>,
}

/// Rows that a transaction has written, on their way to the relay. Drop it if the commit fails.
#[derive(Default)]
#[must_use]
pub struct Handoff(Vec<Share>);

/// What a transaction has for one lane.
struct Share {
    lane: Arc<Lane>,
    /// Written as already claimed, which saves reading them back.
    claimed: Vec<Message>,
    room: Vec<OwnedSemaphorePermit>,
    /// The one row that stands for all of `claimed`.
    parcel: Option<Message>,
    /// Whether it has further rows, for which the lane had no room.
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

    /// Writes the changes. This should come late in the transaction, as it takes locks that others wait for.
    pub async fn write(&self, transaction: &mut Connection, changes: Changes) -> sqlx::Result<Handoff> {
        let (mut handoff, mut waiting, mut cancelled) = (Handoff::default(), Vec::new(), Vec::new());
        let plain = changes.plain.into_iter().map(|message| (None, Some(message)));
        for (key, message) in plain.chain(changes.keyed.into_iter().map(|(key, message)| (Some(key), message))) {
            match message.map(|message| self.try_claim(message, &mut handoff)) {
                Some(Err(unclaimed)) => waiting.push((key, unclaimed)),
                // A claimed row has no key, so like a cancel it must delete the row that it replaces.
                Some(Ok(())) | None => cancelled.extend(key),
            }
        }
        handoff.0.iter_mut().for_each(Share::pack);
        let rows = waiting.iter().map(|(key, message)| NewRow { message, state: State::Waiting(key.as_deref()) });
        let rows: Vec<_> = rows.chain(handoff.0.iter().flat_map(Share::rows)).collect();

        store::cancel(transaction, &cancelled).await?;
        let lines = line::lock(transaction, column(&waiting, |(_, message)| message)).await?;
        store::insert(transaction, &rows).await?;
        lines.advance(transaction).await?;
        Ok(handoff)
    }

    /// Claims the message if its lane can take it at once, and otherwise gives it back.
    fn try_claim(&self, message: Message, Handoff(shares): &mut Handoff) -> Result<(), Message> {
        let lanes = self.lanes.read().unwrap();
        let Some(lane) = lanes.get(&*message.destination).filter(|_| message.due_at.is_none()) else {
            return Err(message);
        };
        let share = match shares.iter().position(|share| Arc::ptr_eq(&share.lane, lane)) {
            Some(index) => &mut shares[index],
            None => shares.push_mut(Share::new(lane.clone())),
        };
        let Some(room) = lane.try_reserve() else {
            share.overflowed = true;
            return Err(message);
        };
        share.claimed.push(message);
        share.room.push(room);
        Ok(())
    }
}

impl Share {
    fn new(lane: Arc<Lane>) -> Self {
        Self { lane, claimed: Vec::new(), room: Vec::new(), parcel: None, overflowed: false }
    }

    /// A task keeps a row of its own, since removing that row is what records its result once.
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
    /// Tells the relay that the transaction has committed. After a crash before this line, the
    /// rows wait out their lease and are then claimed like any others.
    pub fn committed(self) {
        for Share { lane, claimed, room, parcel, overflowed } in self.0 {
            let parcel = parcel.map(|row| Parcel::hold(Lease { id: row.id, attempts: 1 }, claimed.len(), &lane.leases));
            for (message, room) in claimed.into_iter().zip(room) {
                lane.take(Row { message, attempts: 1, failures: 0 }, room, parcel.clone());
            }
            if overflowed {
                lane.wake.notify_one();
            }
        }
    }
}
