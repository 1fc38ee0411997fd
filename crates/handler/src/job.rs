//! One input to a transaction, and what comes of it.

use std::{
    collections::BTreeMap,
    fmt::Display,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use dedup::{
    messages::Key,
    requests::{Request, Seen},
};
use event::Metadata;
use futures::{FutureExt, TryFutureExt};
use telemetry::Ids;
use worker::Failure;

use crate::{Result, guard::Guard};

/// What set a handler off.
#[derive(Clone, Debug)]
pub struct Cause {
    /// The attributes of the event or task. For a request, the type is its route.
    pub event: Arc<Metadata>,
    /// Which attempt this is, from 1. A task counts every start; a message, only its own failures.
    pub attempt: u32,
    /// The attributes of the SQS or SNS message.
    pub attributes: BTreeMap<String, String>,
}

/// The circumstances in which a handler runs once.
pub struct Job {
    pub(crate) cause: Cause,
    pub(crate) guard: Guard,
    /// The queue or destination that it came from.
    pub(crate) place: Arc<str>,
    pub(crate) timeout: Duration,
    pub(crate) started: Instant,
}

impl Job {
    pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

    pub(crate) fn new(event: Arc<Metadata>, guard: Guard, place: Arc<str>) -> Self {
        let cause = Cause { event, attempt: 1, attributes: BTreeMap::new() };
        Self { cause, guard, place, timeout: Self::TIMEOUT, started: Instant::now() }
    }

    /// A job for a caller who waits for the answer. With an idempotency key, it runs at most once.
    pub fn request(route: &str, traceparent: Option<String>, once: Option<Request>) -> Self {
        let event = Metadata { traceparent, ..Metadata::new("request", route) };
        Self::new(event.into(), Guard::Request(once), Arc::default())
    }

    /// Names its subject, unless its event did.
    pub(crate) fn about(&mut self, subject: impl Display) {
        if self.cause.event.subject.is_none() {
            Arc::make_mut(&mut self.cause.event).subject = Some(subject.to_string());
        }
    }

    pub(crate) fn key(&self) -> Key<'_> {
        dedup_key(&self.cause.event, &self.place)
    }

    /// What its handler's log lines are about. A request is no event.
    pub(crate) fn ids(&self) -> Ids {
        let ids = Ids::of(&self.cause.event);
        if matches!(self.guard, Guard::Request(_)) { Ids { event: None, ..ids } } else { ids }
    }

    /// The event that this job's events name as their cause. A task passes on its own.
    pub(crate) fn causation_id(&self) -> Option<&String> {
        match self.guard {
            Guard::Message => Some(&self.cause.event.id),
            Guard::Task(_) | Guard::Request(_) => self.cause.event.causation_id.as_ref(),
        }
    }
}

/// What makes a message the same as another.
pub(crate) fn dedup_key<'a>(event: &'a Metadata, queue: &'a str) -> Key<'a> {
    Key { id: &event.id, source: &event.source, queue }
}

/// What came of a job whose transaction committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The handler ran, and returned this JSON.
    Ran(String),
    /// The message was handled before, or another replica has taken over the task.
    Duplicate,
    /// The request's idempotency key was seen before.
    Seen(Seen),
}

/// Runs an author's code, and turns whatever goes wrong in it into a [`Failure`] of this one job.
pub(crate) fn contained<T>(code: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(code).catch_unwind().unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure::transient(format!("panicked: {}", text.unwrap_or("no message"))).into())
    })
}

/// The runtime's own statements are quick, so one that times out means a slow database and not a bad input.
pub(crate) fn own_error(error: sqlx::Error) -> anyhow::Error {
    if database::is_timeout(&error) { Failure::outage(error).into() } else { error.into() }
}

/// An error is transient unless one of its causes says otherwise.
pub(crate) fn classify(error: &anyhow::Error) -> Failure {
    let known = error.chain().find_map(|cause| {
        let unfit = cause.is::<event::Error>().then(|| Failure::permanent(cause));
        unfit
            .or_else(|| cause.downcast_ref::<Failure>().cloned())
            .or_else(|| cause.downcast_ref().map(database::classify))
    });
    // Some errors, sqlx's among them, quote their cause as well as returning it.
    let mut causes: Vec<_> = error.chain().map(ToString::to_string).collect();
    causes.dedup_by(|cause, outer| outer.ends_with(&**cause));
    let reason = causes.join(": ");
    known.map_or_else(|| Failure::transient(&reason), |failure| failure.reworded(&reason))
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
