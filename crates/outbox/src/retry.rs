//! What becomes of a row whose delivery failed: another attempt, or parking.

use std::time::Duration;

use database::Connection;
use telemetry::Ids;
use worker::{Backoff, Failure, RetryAfter};

use crate::{
    Message, Row,
    store::{self, Retry},
};

/// A row is parked after this many failures, not counting outages. That takes about ten minutes.
const MAX_FAILURES: i32 = 12;
const QUICK_ATTEMPTS: i32 = 3;
const RETRY: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(120) };

/// Why a sink did not deliver a row.
#[derive(Debug)]
pub struct Undelivered {
    /// Its kind decides between a retry and parking.
    pub failure: Failure,
    /// The least time before the next attempt.
    pub retry_after: Duration,
    /// Whether the sink has committed the row's [`Parking`] itself.
    pub parked: bool,
}

impl From<RetryAfter> for Undelivered {
    fn from(RetryAfter { failure, delay }: RetryAfter) -> Self {
        Self { failure, retry_after: delay, parked: false }
    }
}

impl From<Failure> for Undelivered {
    fn from(failure: Failure) -> Self {
        RetryAfter::from(failure).into()
    }
}

/// The parking of a row, for a sink that commits it together with writes of its own.
pub struct Parking(Retry);

impl Parking {
    /// None if the row gets another attempt after this failure.
    pub fn after(row: &Row, failure: &Failure) -> Option<Self> {
        Some(decide(row, &failure.clone().into(), true)).filter(|retry| retry.parked).map(Self)
    }

    /// Parks the row, and says whether its lease still held.
    pub async fn write(&self, transaction: &mut Connection) -> sqlx::Result<bool> {
        Ok(store::reschedule(transaction, &[&self.0]).await? == 1)
    }
}

pub(crate) fn decide(row: &Row, Undelivered { failure, retry_after, .. }: &Undelivered, sink_is_up: bool) -> Retry {
    let failures = row.failures + i32::from(!failure.is_outage());
    let backoff = match failure {
        // Other rows succeed, so this one has a problem of its own that may last. Back off further.
        Failure::Outage(_) if sink_is_up && row.attempts > QUICK_ATTEMPTS => {
            Some(RETRY.after((row.attempts - QUICK_ATTEMPTS).unsigned_abs()))
        }
        Failure::Outage(_) => Some(Backoff::OUTAGE.after(row.attempts.unsigned_abs())),
        Failure::Transient(_) if failures < MAX_FAILURES => Some(RETRY.after(failures.unsigned_abs())),
        Failure::Transient(_) | Failure::Permanent(_) => None,
    };
    let delay = backoff.map_or(Duration::ZERO, |backoff| backoff.max(*retry_after));
    Retry { lease: row.lease(), delay, failures, parked: backoff.is_none(), error: failure.to_string() }
}

/// An outage is logged through the health record instead.
pub(crate) fn log(row: &Row, Retry { parked, failures, error, .. }: &Retry) {
    let Message { id, destination, subject, body, .. } = &row.message;
    let ids = || Ids { subject: Some(subject.clone()), ..Ids::of_body(body) };
    if *parked {
        ids().during(|| tracing::error!(row = %id, destination = &**destination, error, "parked"));
    } else if *failures > row.failures {
        ids().during(|| tracing::warn!(row = %id, destination = &**destination, error, "failed; will retry"));
    }
}
