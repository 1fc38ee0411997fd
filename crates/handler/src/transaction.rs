//! One transaction: the guards against duplicates, the handlers, their outbox rows, and the commit.

use std::{
    iter::repeat_with,
    time::{Duration, Instant},
};

use database::{Found, Mode, Planner, Reservation, column};
use sqlx::Executor;
use tokio::time::timeout;
use worker::Failure;

use crate::{
    Answer, Invocation, Result, Runtime, Tx,
    errors::{TimedOut, classify, combined_error, contained, database_error, own_error},
    guard, hook,
    work::{Form, Input, Outcome, Work},
};

/// A connection that waits for a lock is of no use to other work, so a first try gives up early.
const BRIEF_LOCK_WAIT: Duration = Duration::from_millis(100);
/// A shared transaction starts no more `sql` handlers after this long, so that slow ones hold few locks.
const BUDGET: Duration = Duration::from_millis(100);
/// Past 64 subtransactions, PostgreSQL slows down for every session.
const MOST_SAVEPOINTS: usize = 60;

/// Runs deferred constraints while the handler's settings still apply. The savepoint fails if the handler has ended the
/// transaction.
const CHECK_HANDLER: &str = "SAVEPOINT open; RELEASE open; SET CONSTRAINTS ALL IMMEDIATE";

/// What a transaction does about rows that another has locked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locks {
    /// Skips the inputs that need those rows where it can identify them, and otherwise waits briefly.
    Skip,
    WaitBriefly,
    Wait,
}

/// The settings for the handlers' statements, and for the runtime's own.
#[derive(Clone, Copy)]
struct Modes {
    handlers: Mode,
    own: Mode,
}

impl Modes {
    fn new<W: Work>(inputs: &[&Input<W>], locks: Locks) -> Self {
        let default = Mode::default();
        let lock_timeout = if locks == Locks::Wait { default.lock_timeout } else { BRIEF_LOCK_WAIT };
        let limit = inputs.iter().map(|input| input.invocation.timeout).max().unwrap_or_default();
        let sql = Mode { planner: Planner::Stock, statement_timeout: limit, lock_timeout, pause: limit };
        let shared = match W::FORM {
            Form::Sql if !inputs[0].invocation.batched => return Self { handlers: sql, own: default },
            Form::Sql => {
                Mode { planner: Planner::Steered, statement_timeout: limit.max(default.statement_timeout), ..sql }
            }
            Form::Entity | Form::Outbox => Mode { lock_timeout, ..default },
        };
        Self { handlers: shared, own: shared }
    }
}

/// Returns an outcome for each input, once those that ran have committed.
pub(crate) async fn transact<W: Work>(
    runtime: &Runtime,
    reservation: Reservation,
    inputs: &[&Input<W>],
    locks: Locks,
) -> Result<Vec<Outcome>> {
    let (modes, first) = (Modes::new(inputs, locks), &inputs[0].invocation);
    let connection = reservation.begin(if first.guard.looks_up() { modes.own } else { modes.handlers }).await;
    let mut tx = Tx::new(runtime, connection.map_err(Failure::outage)?, first, locks);
    // A hook's settings must apply to the entity's statements alone. A later try shows whose statement fails.
    tx.combined = W::FORM == Form::Entity && runtime.hook::<W>().is_none() && locks == Locks::Skip;
    let most = if W::FORM == Form::Sql { MOST_SAVEPOINTS } else { inputs.len() };
    let ran = run(&mut tx, &inputs[..most.min(inputs.len())], modes).await;
    let ended = end(tx, ran).await;
    runtime.metrics().ended(&ended);
    ended.map(|outcomes| outcomes.into_iter().chain(repeat_with(|| Outcome::Deferred)).take(inputs.len()).collect())
}

async fn end(mut tx: Tx, ran: Result<Vec<Outcome>>) -> Result<Vec<Outcome>> {
    match ran {
        Ok(outcomes) if outcomes.iter().any(Outcome::ran) => tx.commit().await.map(|()| outcomes),
        Ok(mut outcomes) => {
            let found = tx.connection.roll_back().await;
            for outcome in &mut outcomes {
                if let Outcome::Failed(error) = outcome {
                    blame_lost_connection(error, found);
                }
            }
            Ok(outcomes)
        }
        Err(mut error) => {
            database_error(&error).inspect(|error| tx.connection.met(error));
            blame_lost_connection(&mut error, tx.connection.roll_back().await);
            Err(error)
        }
    }
}

/// If the connection turned out to be broken or hung, makes the error an outage, even if it looked like the handler's.
fn blame_lost_connection(error: &mut anyhow::Error, found: Found) {
    let looks_own = database_error(error).is_some_and(|error| !database::classify(error).is_outage());
    if found == Found::Lost && (looks_own || error.is::<TimedOut>()) {
        *error = Failure::outage(format!("the database did not answer: {}", classify(error))).into();
    }
}

/// Checks the guards, runs the handlers, and sends the last writes. If none of the outcomes ran, the caller must roll
/// back.
async fn run<W: Work>(tx: &mut Tx, inputs: &[&Input<W>], modes: Modes) -> Result<Vec<Outcome>> {
    let invocations = column(inputs, |input| &*input.invocation);
    let known = admit(tx, &invocations).await.map_err(own_error)?;
    let admitted: Vec<_> =
        inputs.iter().zip(&known).filter_map(|(input, known)| known.is_none().then_some(*input)).collect();
    let mut outcomes = Vec::new();
    if !admitted.is_empty() {
        tx.connection.switch(modes.handlers).await.map_err(own_error)?;
        outcomes = if W::FORM == Form::Sql && inputs.len() > 1 {
            apply_one_by_one(tx, &admitted).await?
        } else {
            apply(tx, &admitted).await?
        };
        if (W::FORM == Form::Sql || tx.runtime.hook::<W>().is_some()) && outcomes.iter().any(Outcome::ran) {
            tx.connection.reset(CHECK_HANDLER, modes.own).await?;
        }
    }
    let mut outcomes = outcomes.into_iter();
    let mut outcomes: Vec<_> =
        known.into_iter().filter_map(|known| known.map(Outcome::Answered).or_else(|| outcomes.next())).collect();
    guard::settle(&mut tx.connection, &mut tx.writes, &invocations, &mut outcomes).await.map_err(own_error)?;
    if outcomes.iter().any(Outcome::ran) {
        tx.write().await.map_err(if tx.combined { combined_error } else { own_error })?;
    }
    Ok(guard::unless_superseded(&invocations, outcomes, &tx.handoff.removed))
}

/// Returns, for each invocation, None if it goes on to its handler, or else the answer that it gets instead.
async fn admit(tx: &mut Tx, invocations: &[&Invocation]) -> sqlx::Result<Vec<Option<Answer>>> {
    let known = guard::admit(&mut tx.connection, invocations).await?;
    if tx.combined {
        return Ok(known);
    }
    let claims = guard::claim_messages(invocations).execute(&mut tx.connection).await?;
    let copies = guard::copies(&claims, invocations)?;
    Ok(known.into_iter().zip(copies).map(|(known, is_copy)| known.or(is_copy.then_some(Answer::Duplicate))).collect())
}

async fn apply<W: Work>(tx: &mut Tx, inputs: &[&Input<W>]) -> Result<Vec<Outcome>> {
    let limit = if W::FORM == Form::Sql { inputs[0].invocation.timeout } else { tx.connection.mode().deadline() };
    timeout(limit, contained(hook::around(tx, inputs))).await.map_err(|_| TimedOut(limit))?
}

/// Rolls back an input that fails, and not the others. A savepoint after each input costs a round trip, so they are
/// made only once one has failed, and the batch then starts again.
async fn apply_one_by_one<W: Work>(tx: &mut Tx, inputs: &[&Input<W>]) -> Result<Vec<Outcome>> {
    let (mut started, mut outcomes) = (Instant::now(), Vec::new());
    let (mut saved, mut saves_each) = (tx.mark(), false);
    tx.connection.execute("SAVEPOINT input").await.map_err(own_error)?;
    while let Some(input) = inputs.get(outcomes.len()) {
        let kept = async {
            let outcome = apply(tx, &[input]).await?.remove(0);
            if saves_each {
                tx.connection.execute("RELEASE input; SAVEPOINT input").await?;
                saved = tx.mark();
            }
            Ok(outcome)
        };
        let outcome = kept.await.unwrap_or_else(Outcome::Failed);
        if let Outcome::Failed(error) = &outcome {
            tx.rewind(saved);
            // After a timeout its statement may still be running.
            if error.is::<TimedOut>() || tx.connection.execute("ROLLBACK TO input").await.is_err() {
                outcomes.fill_with(|| Outcome::Deferred);
                outcomes.push(outcome);
                break;
            }
            let undid_others = !saves_each && !outcomes.is_empty();
            saves_each = true;
            if undid_others {
                (started, outcomes) = (Instant::now(), Vec::new());
                continue;
            }
        }
        outcomes.push(outcome);
        if started.elapsed() > BUDGET || tx.is_full() {
            break;
        }
    }
    outcomes.resize_with(inputs.len(), || Outcome::Deferred);
    Ok(outcomes)
}
