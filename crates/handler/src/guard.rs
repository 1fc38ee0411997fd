//! A guard keeps an input from taking effect twice. It must commit if and only if the handler's writes do: an input
//! whose guard committed without them would count as done, and be lost.

use std::collections::HashSet;

use database::{Connection, Results, Writes};
use dedup::{messages, requests};
use outbox::{Lease, Parking};

use crate::{Answer, Invocation, work::Outcome};

pub(crate) enum Guard {
    /// A dedup record.
    Message,
    /// The removal of its outbox row.
    Task(Lease),
    /// The parking of its outbox row. This never shares a transaction, so a rollback is enough to undo it.
    GivenUp(Box<Parking>),
    /// Its idempotency key, if it has one.
    Request(Option<requests::Request>),
}

impl Guard {
    /// Whether checking this guard reads a table, and so needs the runtime's planner settings.
    pub fn looks_up(&self) -> bool {
        matches!(self, Self::Request(Some(_)) | Self::GivenUp(_))
    }
}

/// Returns, for each invocation, None if its handler should run, or else the answer that it gets instead. Messages are
/// left to [`claim_messages`].
pub(crate) async fn admit(
    transaction: &mut Connection,
    invocations: &[&Invocation],
) -> sqlx::Result<Vec<Option<Answer>>> {
    let mut keyed_requests = Vec::new();
    for invocation in invocations {
        match &invocation.guard {
            Guard::Request(request) => keyed_requests.extend(request),
            Guard::GivenUp(parking) if !parking.write(transaction).await? => return Ok(vec![Some(Answer::Duplicate)]),
            Guard::Message | Guard::Task(_) | Guard::GivenUp(_) => {}
        }
    }
    let mut seen = requests::claim(transaction, &keyed_requests).await?.into_iter();
    let answers = invocations.iter().map(|invocation| match &invocation.guard {
        Guard::Request(Some(_)) => seen.next().flatten().map(Answer::Seen),
        Guard::Message | Guard::Task(_) | Guard::GivenUp(_) | Guard::Request(None) => None,
    });
    Ok(answers.collect())
}

/// The dedup records of the messages among these invocations. [`copies`] reads the result.
pub(crate) fn claim_messages(invocations: &[&Invocation]) -> Writes {
    let mut writes = Writes::default();
    messages::claim(&mut writes, &message_keys(invocations));
    writes
}

/// Says for each invocation whether it is a copy of a message that was claimed before.
pub(crate) fn copies(claims: &Results, invocations: &[&Invocation]) -> sqlx::Result<Vec<bool>> {
    let mut first_time = messages::first_times(claims, &message_keys(invocations))?.into_iter();
    Ok(Vec::from_iter(
        invocations.iter().map(|it| matches!(it.guard, Guard::Message) && first_time.next() != Some(true)),
    ))
}

fn message_keys<'a>(invocations: &[&'a Invocation]) -> Vec<messages::Key<'a>> {
    invocations.iter().filter(|it| matches!(it.guard, Guard::Message)).map(|it| it.key()).collect()
}

/// Keeps the guards of the inputs that ran, and undoes the others. If none ran, the caller must roll back.
pub(crate) async fn settle(
    transaction: &mut Connection,
    writes: &mut Writes,
    invocations: &[&Invocation],
    outcomes: &mut [Outcome],
) -> sqlx::Result<()> {
    let (mut unhandled, mut leases, mut answers) = (HashSet::new(), Vec::new(), Vec::new());
    for (invocation, outcome) in invocations.iter().zip(&mut *outcomes) {
        match (&invocation.guard, &*outcome) {
            // A duplicate of an earlier message in this batch, which then was not handled. So this copy must be tried.
            (Guard::Message, Outcome::Answered(_)) if unhandled.contains(&invocation.key()) => {
                *outcome = Outcome::Deferred
            }
            (Guard::Message, Outcome::Answered(_)) => {}
            (Guard::Message, _) => _ = unhandled.insert(invocation.key()),
            (Guard::Task(lease), Outcome::Answered(_)) => leases.push(*lease),
            (Guard::Request(Some(request)), Outcome::Answered(Answer::Ran(json))) => {
                answers.push((request, json.clone()))
            }
            (Guard::Task(_) | Guard::GivenUp(_) | Guard::Request(_), _) => {}
        }
    }
    if outcomes.iter().any(Outcome::ran) {
        messages::release(transaction, &Vec::from_iter(unhandled)).await?;
        outbox::remove(writes, &leases);
        requests::remember(writes, &answers);
    }
    Ok(())
}

/// A task that ran and whose row was not `removed` has been taken over by another replica. Its handler's writes are
/// already in this transaction, so that must roll back, and the other inputs run again.
pub(crate) fn unless_superseded(
    invocations: &[&Invocation],
    outcomes: Vec<Outcome>,
    removed: &[Lease],
) -> Vec<Outcome> {
    let mut removed = HashSet::<_>::from_iter(removed);
    let lost = Vec::from_iter(invocations.iter().zip(&outcomes).map(|(invocation, outcome)| {
        matches!(&invocation.guard, Guard::Task(lease) if outcome.ran() && !removed.remove(lease))
    }));
    if !lost.contains(&true) {
        return outcomes;
    }
    lost.into_iter().map(|lost| if lost { Outcome::Answered(Answer::Duplicate) } else { Outcome::Deferred }).collect()
}
