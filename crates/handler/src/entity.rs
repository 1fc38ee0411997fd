//! The fast way to run handlers: lock a batch's rows in one statement, decide for each in memory,
//! and save them in one more.

use std::{collections::BTreeMap, fmt::Display};

use database::Connection;
use serde::Serialize;
use worker::Failure;

use crate::{
    Answer, Job, Outgoing, Result, Runtime, Tx,
    committer::{Input, Work},
};

/// A row that handlers change as a plain value. It is saved only if it differs afterwards.
pub trait Entity: Clone + PartialEq + Send + Sync + 'static {
    /// What events about it have as their subject.
    type Id: Clone + Ord + Display + Send + Sync + 'static;

    /// The id that it is locked by.
    fn key(&self) -> Self::Id;

    /// Selects these rows `ORDER BY` their id `FOR UPDATE`. The order prevents deadlocks.
    fn lock(db: &mut Connection, ids: &[Self::Id]) -> impl Future<Output = sqlx::Result<Vec<Self>>> + Send;

    /// Inserts new rows. If another replica was first, a unique constraint must refuse; the
    /// handler then runs again and finds the row.
    fn insert(db: &mut Connection, rows: &[Self]) -> impl Future<Output = sqlx::Result<()>> + Send;

    /// Updates locked rows. Beside a join, say `id = ANY($1)`: a plan made while the table was
    /// small would otherwise read all of it.
    fn update(db: &mut Connection, rows: &[Self]) -> impl Future<Output = sqlx::Result<()>> + Send;
}

/// Locked rows, each as it was read and as it is now.
pub(crate) struct Locked<T: Entity>(BTreeMap<T::Id, (Option<T>, Option<T>)>);

impl<T: Entity> Locked<T> {
    pub async fn lock(db: &mut Connection, ids: Vec<T::Id>) -> sqlx::Result<Self> {
        let rows = if ids.is_empty() { Vec::new() } else { T::lock(db, &ids).await? };
        Ok(Self(rows.into_iter().map(|row| (row.key(), (Some(row.clone()), Some(row)))).collect()))
    }

    pub fn slot(&mut self, id: T::Id) -> &mut Option<T> {
        &mut self.0.entry(id).or_default().1
    }

    pub async fn save(self, db: &mut Connection) -> Result<()> {
        let (mut new, mut changed) = (Vec::new(), Vec::new());
        for (id, versions) in self.0 {
            match versions {
                (before, now) if before == now => {}
                (None, Some(now)) if now.key() == id => new.push(now),
                (Some(_), Some(now)) if now.key() == id => changed.push(now),
                _ => anyhow::bail!("a handler removed the row {id} or gave it another id; that takes SQL"),
            }
        }
        if !new.is_empty() {
            T::insert(db, &new).await?;
        }
        if !changed.is_empty() {
            T::update(db, &changed).await?;
        }
        Ok(())
    }
}

type Decide<T> = dyn Fn(&mut Option<T>, &mut Outgoing) -> Result<String> + Send + Sync;

struct Change<T: Entity> {
    id: T::Id,
    decide: Box<Decide<T>>,
}

impl<T: Entity> Work for Change<T> {
    const BATCHED: bool = true;

    async fn apply(tx: &mut Tx, inputs: Vec<&Input<Self>>) -> Result<Vec<String>> {
        let mut locked = Locked::lock(tx.db(), database::column(&inputs, |input| input.work.id.clone())).await?;
        let mut answers = Vec::with_capacity(inputs.len());
        for Input { job, work, .. } in inputs {
            tx.turn_to(job);
            answers.push(job.ids().during(|| (work.decide)(locked.slot(work.id.clone()), tx))?);
        }
        locked.save(tx.db()).await?;
        Ok(answers)
    }
}

impl Runtime {
    /// Lets `decide` change the row `id`, in a transaction shared with other changes to a `T`.
    /// The slot is empty if there is no such row.
    pub async fn change<T: Entity, O: Serialize>(
        &self,
        mut job: Job,
        id: T::Id,
        decide: impl Fn(&mut Option<T>, &mut Outgoing) -> Result<O> + Send + Sync + 'static,
    ) -> Result<Answer, Failure> {
        job.about(&id);
        let decide =
            Box::new(move |slot: &mut Option<T>, out: &mut Outgoing| Ok(serde_json::to_string(&decide(slot, out)?)?));
        self.commit(job, Change { id, decide }).await
    }
}
