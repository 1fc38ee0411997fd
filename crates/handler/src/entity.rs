//! The fast way to run handlers: lock a batch's rows in one statement, decide for each in memory,
//! and save them in one more.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use anyhow::ensure;
use database::{Results, Writes, column};
use serde::Serialize;
use sqlx::PgConnection;

use crate::{
    Answer, Invocation, Outgoing, Result, Runtime, Tx,
    errors::combined_error,
    guard,
    transaction::Locks,
    work::{Form, Input, Outcome, Work},
};

/// A row that handlers change as a plain value. It is saved only if it differs afterwards.
///
/// [`entity!`](crate::entity!) declares one that is a row of one table. Implement this for any other.
pub trait Entity: Clone + PartialEq + Send + Sync + 'static {
    /// What events about it have as their subject.
    type Id: Clone + Ord + Display + Send + Sync + 'static;

    /// The id that it is locked by.
    fn key(&self) -> Self::Id;

    /// Selects these rows `ORDER BY` their id `FOR UPDATE`. The order prevents deadlocks.
    fn lock(db: &mut PgConnection, ids: &[Self::Id]) -> impl Future<Output = sqlx::Result<Vec<Self>>> + Send;

    /// Locks the rows that are free, and returns them with the ids of those that another transaction has locked. The
    /// default implementation waits instead, so a batch that needs a locked row is split.
    fn try_lock(
        db: &mut PgConnection,
        ids: &[Self::Id],
    ) -> impl Future<Output = sqlx::Result<(Vec<Self>, Vec<Self::Id>)>> + Send {
        async { Ok((Self::lock(db, ids).await?, Vec::new())) }
    }

    /// Inserts new rows. If another replica inserted one first, a unique constraint must reject it; the handler then
    /// runs again and finds the row.
    fn insert(db: &mut PgConnection, rows: &[Self]) -> impl Future<Output = sqlx::Result<()>> + Send;

    /// Updates locked rows. If the statement has a join, also filter on `id = ANY($1)`. Otherwise a plan that was made
    /// while the table was small keeps scanning all of it.
    fn update(db: &mut PgConnection, rows: &[Self]) -> impl Future<Output = sqlx::Result<()>> + Send;

    /// Sends `first`, and then does [`Self::try_lock`]. A declared entity does both in one statement.
    #[doc(hidden)]
    fn try_lock_after(
        db: &mut PgConnection,
        first: Writes,
        ids: &[Self::Id],
    ) -> impl Future<Output = sqlx::Result<(Results, FreeAndHeld<Self>)>> + Send {
        async { Ok((first.execute(&mut *db).await?, Self::try_lock(db, ids).await?)) }
    }

    /// Adds the insert and the update to other writes. A declared entity has it.
    #[doc(hidden)]
    const ADD_SAVE: Option<AddSave<Self>> = None;
}

pub(crate) type FreeAndHeld<T> = (Vec<T>, Vec<<T as Entity>::Id>);
pub(crate) type AddSave<T> = fn(&mut Writes, &[T], &[T]);

pub(crate) struct Locked<T: Entity> {
    /// Each row as it was read, and as it is now.
    rows: BTreeMap<T::Id, (Option<T>, Option<T>)>,
    /// Locked by another transaction.
    held: BTreeSet<T::Id>,
}

impl<T: Entity> Locked<T> {
    pub async fn lock(db: &mut PgConnection, ids: &[T::Id], locks: Locks) -> sqlx::Result<Self> {
        Ok(Self::new(match locks {
            Locks::Skip => T::try_lock(db, ids).await?,
            Locks::WaitBriefly | Locks::Wait => (T::lock(db, ids).await?, Vec::new()),
        }))
    }

    fn new((rows, held): FreeAndHeld<T>) -> Self {
        let rows = rows.into_iter().map(|row| (row.key(), (Some(row.clone()), Some(row))));
        Self { rows: rows.collect(), held: held.into_iter().collect() }
    }

    /// `decide` works on a copy, so the row stays as it was if that fails.
    pub fn change<O>(&mut self, id: T::Id, decide: impl FnOnce(&mut Option<T>) -> Result<O>) -> Result<O> {
        let (_, now) = self.rows.entry(id.clone()).or_default();
        let mut slot = now.clone();
        let output = decide(&mut slot)?;
        let is_same_row = slot.as_ref().map_or(now.is_none(), |row| row.key() == id);
        ensure!(is_same_row, "a handler removed the row {id} or gave it another id; that takes SQL");
        *now = slot;
        Ok(output)
    }

    /// Saves the rows that differ: with `later` if that is possible, and otherwise now.
    pub async fn save(self, db: &mut PgConnection, later: Option<&mut Writes>) -> sqlx::Result<()> {
        let (mut new, mut changed) = (Vec::new(), Vec::new());
        for (before, now) in self.rows.into_values().filter(|(before, now)| before != now) {
            if before.is_some() { &mut changed } else { &mut new }.extend(now);
        }
        if let (Some(writes), Some(add_save)) = (later, T::ADD_SAVE) {
            add_save(writes, &new, &changed);
            return Ok(());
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
    const FORM: Form = Form::Entity;

    async fn apply(tx: &mut Tx, inputs: &[&Input<Self>]) -> Result<Vec<Outcome>> {
        let (ids, locks, combined) = (column(inputs, |input| input.work.id.clone()), tx.locks, tx.combined);
        let (mut locked, copies) = if combined {
            let invocations = column(inputs, |input| &*input.invocation);
            let claiming = T::try_lock_after(tx.db(), guard::claim_messages(&invocations), &ids);
            let (claims, rows) = claiming.await.map_err(combined_error)?;
            (Locked::<T>::new(rows), guard::copies(&claims, &invocations)?)
        } else {
            (Locked::lock(tx.db(), &ids, locks).await?, vec![false; inputs.len()])
        };
        let outcomes = inputs.iter().zip(copies).map(|(Input { invocation, work }, is_copy)| {
            if is_copy {
                Outcome::Answered(Answer::Duplicate)
            } else if locked.held.contains(&work.id) {
                Outcome::Held(work.id.to_string())
            } else {
                tx.decide(invocation, |out| locked.change(work.id.clone(), |slot| (work.decide)(slot, out)))
            }
        });
        let outcomes = outcomes.collect();
        locked.save(&mut tx.connection, combined.then_some(&mut tx.writes)).await?;
        Ok(outcomes)
    }
}

impl Runtime {
    /// Lets `decide` change the row `id`, in a transaction shared with other changes to a `T`. It gets `None` if there
    /// is no such row.
    pub async fn change<T: Entity, O: Serialize>(
        &self,
        mut invocation: Invocation,
        id: T::Id,
        decide: impl Fn(&mut Option<T>, &mut Outgoing) -> Result<O> + Send + Sync + 'static,
    ) -> Result<Answer> {
        invocation.about(&id);
        let decide =
            Box::new(move |slot: &mut Option<T>, out: &mut Outgoing| Ok(serde_json::to_string(&decide(slot, out)?)?));
        self.commit(invocation, Change { id, decide }).await
    }
}
