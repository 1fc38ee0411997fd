//! Runs many inputs in one transaction. Inputs that arrive during one commit go into the next, so an idle service adds
//! no delay and a busy one makes few commits.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use database::{Database, Planner, Reservation, column};
use futures::future::{BoxFuture, join_all};
use tokio::{sync::oneshot, time::timeout};
use worker::Failure;

use crate::{
    Answer, Result, Runtime,
    errors::{RowHeld, Unattributed, database_error},
    queue::Queue,
    suspects::Suspects,
    transaction::{Locks, transact},
    work::{Input, Outcome, Work},
};

const MOST_INPUTS: usize = 512;
/// The next transaction starts after this long, even if the last has not ended.
const OVERLAP_AFTER: Duration = Duration::from_millis(12);
/// How long work on locked rows waits for one of the few connections that may wait for locks.
pub(crate) const RESERVE_TIMEOUT: Duration = Duration::from_secs(1);

/// Runs one kind of work, on its own share of the pool.
pub(crate) struct Committer<W> {
    pub database: Database,
    pub suspects: Suspects,
    queue: Queue<Waiting<W>>,
}

/// A committer's background loop. It is a separate type to avoid a reference cycle: the runtime owns the committer.
struct Batches<W> {
    runtime: Runtime,
    committer: Arc<Committer<W>>,
}

struct Waiting<W> {
    input: Arc<Input<W>>,
    answer: oneshot::Sender<Result<Answer>>,
}

impl<W: Work> Committer<W> {
    pub fn start(runtime: &Runtime) -> Arc<Self> {
        let database = runtime.database().share(Planner::Steered);
        let committer = Arc::new(Self { database, suspects: Suspects::default(), queue: Queue::new() });
        let batches = Batches { runtime: runtime.clone(), committer: committer.clone() };
        runtime.supervisor().spawn_daemon(Arc::new(batches).run());
        committer
    }

    /// Runs `input` in a transaction that it may share with others, and returns after the commit.
    pub async fn submit(&self, input: &Arc<Input<W>>) -> Result<Answer> {
        let (answer, answered) = oneshot::channel();
        let _ticket = self.queue.push(Waiting { input: input.clone(), answer }, input.invocation.is_request());
        answered.await.unwrap_or_else(|_| Err(Failure::outage("the service has stopped").into()))
    }
}

impl<W> Drop for Batches<W> {
    fn drop(&mut self) {
        self.committer.queue.close();
    }
}

impl<W: Work> Batches<W> {
    async fn run(self: Arc<Self>) {
        loop {
            self.committer.queue.filled().await;
            // Lets inputs that arrived at the same moment as the first join its batch.
            tokio::task::yield_now().await;
            // Takes the batch only once a connection is free, so that the batch is as large as possible.
            let mut reservation = Some(self.committer.database.reserve().await);
            let batch = self.committer.queue.take(MOST_INPUTS);

            let (this, (running, ended)) = (self.clone(), oneshot::channel::<()>());
            self.runtime.supervisor().spawn_daemon(async move {
                let settling = this.by_context(batch).into_iter().map(|batch| this.settle(batch, reservation.take()));
                join_all(Vec::from_iter(settling)).await;
                drop(running);
            });
            _ = timeout(OVERLAP_AFTER, ended).await;
        }
    }

    /// Groups inputs by their inherited extensions, since the hook runs once for a whole group.
    fn by_context(&self, batch: Vec<Waiting<W>>) -> Vec<Vec<Waiting<W>>> {
        if self.runtime.hook::<W>().is_none() {
            return vec![batch];
        }
        let mut batches = BTreeMap::<Vec<_>, Vec<_>>::new();
        for waiting in batch {
            let context = self.runtime.routes().inherited(&waiting.input.invocation.cause.event);
            let context = context.map(|(name, value)| (name, value.to_owned())).collect();
            batches.entry(context).or_default().push(waiting);
        }
        batches.into_values().collect()
    }

    /// Answers every input, and none before its commit.
    fn settle(&self, batch: Vec<Waiting<W>>, reservation: Option<Reservation>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let reservation = match reservation {
                Some(reservation) => reservation,
                None => self.committer.database.reserve().await,
            };
            self.attempt(batch, reservation, Locks::Skip, None).await;
        })
    }

    /// Retries the inputs of a locked row, with a brief wait for the lock. They stay in one batch, so a busy row still
    /// gets batching.
    fn settle_held(&self, row: String, batch: Vec<Waiting<W>>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            match timeout(RESERVE_TIMEOUT, self.runtime.lock_waiters().reserve()).await {
                Ok(reservation) => self.attempt(batch, reservation, Locks::WaitBriefly, Some(row)).await,
                Err(_) => fail(batch, || RowHeld(row.clone()).into()),
            }
        })
    }

    async fn attempt(
        &self,
        mut batch: Vec<Waiting<W>>,
        reservation: Reservation,
        locks: Locks,
        held_row: Option<String>,
    ) {
        batch.retain(|waiting| !waiting.answer.is_closed());
        if batch.is_empty() {
            return;
        }
        let error = match transact(&self.runtime, reservation, &column(&batch, |waiting| &*waiting.input), locks).await
        {
            Ok(outcomes) => return self.answer(batch, outcomes).await,
            Err(error) => error,
        };
        let locked = database_error(&error).and_then(database::contention) == Some(database::Contention::LockTimeout);
        match (held_row, error.downcast_ref::<Failure>()) {
            (Some(row), _) if locked => fail(batch, || RowHeld(row.clone()).into()),
            // An outage is no input's fault, and a commit that failed may still have happened. So nothing is retried
            // here.
            (_, Some(outage @ Failure::Outage(_))) => fail(batch, || outage.clone().into()),
            // A try that waits for locks sends its statements apart, and so shows which one fails.
            _ if error.is::<Unattributed>() => {
                let reservation = self.committer.database.reserve().await;
                Box::pin(self.attempt(batch, reservation, Locks::WaitBriefly, None)).await;
            }
            _ if batch.len() == 1 => _ = batch.remove(0).answer.send(Err(error)),
            // One of them may be at fault. Halving finds it, and lets the others commit.
            _ => {
                self.runtime.metrics().splits.increment(1);
                let second = batch.split_off(batch.len() / 2);
                tokio::join!(self.settle(batch, None), self.settle(second, None));
            }
        }
    }

    async fn answer(&self, batch: Vec<Waiting<W>>, outcomes: Vec<Outcome>) {
        // Deferred inputs continue in batches of the size that this transaction managed.
        let fitted = outcomes.iter().filter(|outcome| !matches!(outcome, Outcome::Deferred)).count();
        let size = if outcomes.iter().any(Outcome::ran) { fitted } else { batch.len() };
        let (mut deferred, mut held) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (waiting, outcome) in batch.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Answered(answer) => _ = waiting.answer.send(Ok(answer)),
                Outcome::Failed(error) => _ = waiting.answer.send(Err(error)),
                Outcome::Held(row) => held.entry(row).or_default().push(waiting),
                Outcome::Deferred => deferred.push(waiting),
            }
        }
        let mut rest: Vec<_> = held.into_iter().map(|(row, batch)| self.settle_held(row, batch)).collect();
        while !deferred.is_empty() {
            rest.push(self.settle(deferred.drain(..size.min(deferred.len())).collect(), None));
        }
        join_all(rest).await;
    }
}

fn fail<W>(batch: Vec<Waiting<W>>, error: impl Fn() -> anyhow::Error) {
    batch.into_iter().for_each(|waiting| _ = waiting.answer.send(Err(error())));
}
