use std::{
    mem::take,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use database::{Connection, Mode, Planner, Writes};
use event::Event;
use outbox::Handoff;
use sqlx::PgConnection;
use tokio::{sync::oneshot, time::Instant};
use worker::Failure;

use crate::{
    Entity, Invocation, Outgoing, Result, Runtime, draft::key_of, entity::Locked, errors::own_error, timeline,
    transaction::Locks,
};

/// An open transaction. What it publishes commits with its writes, or not at all.
pub struct Tx {
    pub(crate) connection: Connection,
    pub(crate) outgoing: Outgoing,
    pub(crate) locks: Locks,
    /// Whether an entity's statements travel with the runtime's, which saves two round trips of six. Messages are then
    /// claimed by the statement that locks its rows.
    pub(crate) combined: bool,
    /// What is sent in one statement just before the commit.
    pub(crate) writes: Writes,
    pub(crate) handoff: Handoff,
}

impl Tx {
    /// The connection that this transaction runs on. Its `begin` makes a savepoint.
    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.connection
    }

    /// Locks one row, lets `decide` change it, and saves it. It gets `None` if there is no such row. If `decide` fails,
    /// neither its change nor its events are kept.
    pub async fn change<T: Entity, O>(
        &mut self,
        id: T::Id,
        decide: impl FnOnce(&mut Option<T>, &mut Outgoing) -> Result<O>,
    ) -> Result<O> {
        let before = self.steer().await?;
        let mut locked = Locked::lock(self.db(), std::slice::from_ref(&id), Locks::Wait).await?;
        let mark = self.mark();
        let output = locked.change(id, |slot| decide(slot, &mut self.outgoing)).inspect_err(|_| self.rewind(mark));
        locked.save(self.db(), None).await?;
        self.connection.switch(before).await?;
        output
    }

    /// Like [`Outgoing::cancel`], and says whether that was in time: it existed and had never started.
    pub async fn try_cancel<E: Event>(&mut self, key: impl std::fmt::Display) -> Result<bool> {
        let (key, before) = (key_of::<E>(key)?, self.steer().await?);
        let in_time = self.outgoing.changes.cancel_now(&mut self.connection, key).await?;
        self.connection.switch(before).await?;
        Ok(in_time)
    }

    pub(crate) fn new(runtime: &Runtime, connection: Connection, first: &Arc<Invocation>, locks: Locks) -> Self {
        Self {
            connection,
            outgoing: Outgoing::new(runtime, first),
            locks,
            combined: false,
            writes: Writes::default(),
            handoff: Handoff::default(),
        }
    }

    /// Switches the planner to prefer indexes. Batches use the same prepared statements, and would otherwise inherit a
    /// plan that was made with the default settings.
    async fn steer(&mut self) -> sqlx::Result<Mode> {
        let before = self.connection.mode();
        self.connection.switch(Mode { planner: Planner::Steered, ..before }).await.map(|()| before)
    }

    /// Sends the last writes.
    pub(crate) async fn write(&mut self) -> sqlx::Result<()> {
        let (Outgoing { runtime, changes, notes, .. }, mut writes) = (&mut self.outgoing, take(&mut self.writes));
        timeline::add(&mut writes, notes);
        self.handoff = runtime.outbox().write(&mut self.connection, take(changes), writes).await?;
        Ok(())
    }

    /// Commits what [`Self::write`] has sent.
    pub(crate) async fn commit(self) -> Result<()> {
        let Self { connection, handoff, outgoing: Outgoing { runtime, notes, .. }, .. } = self;
        // In a task of its own, so that the relay hears of the commit even if the caller has left.
        let (done, committed) = oneshot::channel();
        runtime.supervisor().clone().spawn_daemon(async move {
            let result = connection.commit().await.map_err(own_error);
            if result.is_ok() {
                // Only messages and tasks count. A request that cancels its own work says nothing about how fast work
                // gets done.
                if notes.iter().any(timeline::Note::is_handled) {
                    let deadlines = handoff.cancelled.iter().filter(|rows| runtime.is_deadline(&rows.destination));
                    deadlines.for_each(|rows| runtime.overload().observe(rows, Instant::now()));
                }
                handoff.committed();
                notes.iter().for_each(timeline::Note::log);
            }
            _ = done.send(result);
        });
        committed.await.unwrap_or_else(|_| Err(Failure::outage("the service has stopped").into()))
    }
}

impl Deref for Tx {
    type Target = Outgoing;

    fn deref(&self) -> &Outgoing {
        &self.outgoing
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Outgoing {
        &mut self.outgoing
    }
}
