//! Classifies any error as an outage, a transient failure or a permanent one.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, TryFutureExt};
use worker::{Failure, RetryAfter};

use crate::Result;

/// A request is refused because it would set a new deadline while the service is behind with its existing ones.
#[derive(Debug, thiserror::Error)]
#[error("the service is behind with the work that it has accepted; try again")]
pub struct Behind;

#[derive(Debug, thiserror::Error)]
#[error("the row {0} is locked by another transaction")]
pub(crate) struct RowHeld(pub String);

#[derive(Debug, thiserror::Error)]
#[error("the handler did not end within {0:?}")]
pub(crate) struct TimedOut(pub Duration);

/// A statement that was part the runtime's and part an entity's has failed, and it matters whose part that was.
#[derive(Debug, thiserror::Error)]
#[error("a combined statement failed")]
pub(crate) struct Unattributed(#[source] sqlx::Error);

/// Runs the service's own code, and turns a panic into a [`Failure`] of this one invocation.
pub(crate) fn contained<T>(code: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(code).catch_unwind().unwrap_or_else(panicked)
}

pub(crate) fn panicked<T>(panic: Box<dyn Any + Send>) -> Result<T> {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Err(Failure::transient(format!("panicked: {}", text.unwrap_or("no message"))).into())
}

/// Converts an error from one of the runtime's own statements. A database fault is an outage for all inputs, but a lock
/// or a rejected value may be caused by one input.
pub(crate) fn own_error(error: sqlx::Error) -> anyhow::Error {
    if is_outage_if_own(&error) { database::classify_own(&error).into() } else { error.into() }
}

/// Converts an error from a statement that was part the runtime's and part an entity's.
pub(crate) fn combined_error(error: sqlx::Error) -> anyhow::Error {
    if is_outage_if_own(&error) { Unattributed(error).into() } else { error.into() }
}

fn is_outage_if_own(error: &sqlx::Error) -> bool {
    database::classify_own(error).is_outage() && database::contention(error).is_none()
}

/// The database error among its causes.
pub(crate) fn database_error(error: &anyhow::Error) -> Option<&sqlx::Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}

/// An error is transient unless one of its causes says otherwise.
pub fn classify(error: &anyhow::Error) -> Failure {
    let known = error.chain().find_map(|cause| {
        let unfit = cause.is::<event::Error>().then(|| Failure::permanent(cause));
        unfit
            .or_else(|| (cause.is::<RowHeld>() || cause.is::<Behind>()).then(|| Failure::outage(cause)))
            .or_else(|| cause.downcast_ref::<Failure>().cloned())
            .or_else(|| cause.downcast_ref().map(database::classify))
    });
    // Some errors, sqlx's among them, quote their cause as well as returning it.
    let mut causes: Vec<_> = error.chain().map(ToString::to_string).collect();
    causes.dedup_by(|cause, outer| outer.ends_with(&**cause));
    let reason = causes.join(": ");
    known.map_or_else(|| Failure::transient(&reason), |failure| failure.reworded(&reason))
}

/// Like [`classify`], with the delay that one of its causes asks for.
pub(crate) fn classify_with_delay(error: &anyhow::Error) -> RetryAfter {
    let asked = error.chain().find_map(|cause| cause.downcast_ref::<RetryAfter>());
    classify(error).retry_after(asked.map(|asked| asked.delay).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_keeps_its_context_and_says_each_cause_once() {
        let error = anyhow::Error::new(sqlx::Error::Io(std::io::Error::other("reset"))).context("saving");
        assert_eq!(classify(&error), Failure::outage("saving: error communicating with database: reset"));
    }
}
