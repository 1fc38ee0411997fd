//! The statements on the `outbox` table.
//!
//! A vacuum often finds this table empty, and the planner then estimates that scanning a whole index costs nothing. So
//! each statement has an index condition that does not depend on a join.

use std::time::Duration;

use database::{Database, Results, Writes, column};
use sqlx::{AssertSqlSafe, PgExecutor};

use crate::{LEASE, Lease, Message, Row, permits::BYTES_IN_A_CLAIM};

/// The rows whose leases are `$1` and `$2`. `IS TRUE` keeps the planner from making a join of it.
const LEASED: &str = "id = ANY($1) AND ((id, attempts) IN (SELECT * FROM unnest($1::uuid[], $2::integer[]))) IS TRUE";

pub(crate) struct NewRow<'a> {
    pub message: &'a Message,
    pub state: State<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State<'a> {
    /// For a relay to claim. Until then, its key can cancel it.
    Waiting(Option<&'a str>),
    Claimed,
    /// Claimed, and holding several messages.
    Parcel,
}

/// What a claim found. A parcel's body is left in the table.
#[derive(sqlx::FromRow)]
pub(crate) struct Due {
    #[sqlx(flatten)]
    pub row: Row,
    pub parcel: bool,
    /// How long ago the claim's last row fell due.
    pub last_overdue_seconds: f64,
}

/// The waiting rows of one destination that a transaction cancelled.
#[derive(Debug)]
pub struct Cancelled {
    /// The destination.
    pub destination: String,
    /// How many rows.
    pub rows: i64,
    /// How many of them had waited for more than a fifth of their time.
    pub late: i64,
}

pub(crate) struct Retry {
    pub lease: Lease,
    pub delay: Duration,
    pub failures: i32,
    pub parked: bool,
    pub error: String,
}

pub(crate) fn insert(writes: &mut Writes, rows: &[NewRow<'_>]) {
    if rows.is_empty() {
        return;
    }
    let insert =
        "INSERT INTO outbox (id, destination, subject, body, key, ordering_key, parcel, attempts, position, due_at)
         SELECT id, destination, subject, body, key, ordering_key, parcel, claimed::integer,
                CASE WHEN ordering_key IS NOT NULL THEN nextval('outbox_position') END,
                CASE WHEN claimed THEN statement_timestamp() + $10
                     WHEN ordering_key IS NULL THEN coalesce(due_at, now()) END
         FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8),
                      unnest($9)) AS new (id, destination, subject, body, key, ordering_key, parcel, claimed, due_at)
         ON CONFLICT (key) WHERE key IS NOT NULL DO UPDATE
         SET (id, destination, subject, body, created_at, due_at, ordering_key, position) =
             (excluded.id, excluded.destination, excluded.subject, excluded.body, now(), excluded.due_at, NULL, NULL)";
    writes
        .add("enqueued", insert)
        .bind(column(rows, |row| row.message.id))
        .bind(column(rows, |row| &*row.message.destination))
        .bind(column(rows, |row| &row.message.subject))
        .bind(column(rows, |row| &row.message.body))
        .bind(column(rows, |row| if let State::Waiting(key) = row.state { key } else { None }))
        .bind(column(rows, |row| row.message.ordering_key.as_deref()))
        .bind(column(rows, |row| row.state == State::Parcel))
        .bind(column(rows, |row| !matches!(row.state, State::Waiting(_))))
        .bind(column(rows, |row| row.message.due_at))
        .bind(LEASE);
}

/// Deletes the rows with these keys. A claim clears the key, so this never deletes a row that may have been acted on.
pub(crate) fn cancel(writes: &mut Writes, keys: &[String]) {
    if keys.is_empty() {
        return;
    }
    writes
        .add("cancelled", "DELETE FROM outbox WHERE key = ANY($1) RETURNING destination, created_at, due_at")
        .bind(keys);
    writes.select(
        "cancelled",
        "SELECT (destination, count(*), count(*) FILTER (WHERE (now() - created_at) * 5 > due_at - created_at))
         FROM cancelled GROUP BY destination",
    );
}

/// The rows that [`cancel`] deleted.
pub(crate) fn cancelled(results: &Results) -> sqlx::Result<Vec<Cancelled>> {
    let rows = results.rows("cancelled")?.into_iter();
    Ok(rows.map(|(destination, rows, late)| Cancelled { destination, rows, late }).collect())
}

/// Selects by state and not by a cursor, because rows do not commit in the order of their ids. `SKIP LOCKED` lets
/// replicas claim concurrently. Rows that are more overdue than `look_back` are skipped.
pub(crate) async fn claim(
    database: &Database,
    destination: &str,
    most: u32,
    look_back: Option<Duration>,
) -> sqlx::Result<Vec<Due>> {
    sqlx::query_as(
        "WITH due AS (
             SELECT id, due_at, CASE WHEN parcel THEN 0 ELSE octet_length(body) END AS bytes FROM outbox
             WHERE destination = $1 AND NOT parked
               AND due_at BETWEEN coalesce(now() - $4 * interval '1 second', '-infinity') AND now()
             ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED),
         taken AS (
             SELECT id, due_at FROM (SELECT *, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS before FROM due) summed
             WHERE before < $5)
         UPDATE outbox SET due_at = now() + $3, attempts = attempts + 1, key = NULL
         WHERE id = ANY(ARRAY(SELECT id FROM taken))
         RETURNING id, destination, subject, ordering_key, attempts, failures, parcel,
                   CASE WHEN parcel THEN '' ELSE body END AS body,
                   (SELECT date_part('epoch', now()) - date_part('epoch', max(due_at)) FROM taken) AS last_overdue_seconds",
    )
    .bind(destination)
    .bind(i64::from(most))
    .bind(LEASE)
    .bind(look_back.map(|look_back| look_back.as_secs_f64()))
    .bind(i64::from(BYTES_IN_A_CLAIM))
    .fetch_all(database)
    .await
}

/// Skips a locked row, since waiting for it could deadlock. It is being removed or rescheduled anyway.
pub(crate) async fn renew(database: &Database, leases: &[Lease]) -> sqlx::Result<()> {
    sqlx::query(AssertSqlSafe(format!(
        "UPDATE outbox SET due_at = now() + $3
         WHERE id = ANY(ARRAY(SELECT id FROM outbox WHERE {LEASED} FOR UPDATE SKIP LOCKED))"
    )))
    .bind(column(leases, |lease| lease.id))
    .bind(column(leases, |lease| lease.attempts))
    .bind(LEASE)
    .execute(database)
    .await
    .map(drop)
}

/// Returns how many of the leases still held. A limited task, at position 0, stops counting as running.
pub(crate) async fn reschedule(executor: impl PgExecutor<'_>, retries: &[&Retry]) -> sqlx::Result<u64> {
    sqlx::query(
        "UPDATE outbox SET due_at = now() + retry.delay * interval '1 second',
                           failures = retry.failures, parked = retry.parked, error = retry.error,
                           position = nullif(position, 0), ordering_key = CASE WHEN position > 0 THEN ordering_key END
         FROM unnest($1::uuid[], $2::integer[], $3::float8[], $4::integer[], $5::boolean[], $6::text[])
              AS retry (id, attempts, delay, failures, parked, error)
         WHERE outbox.id = ANY($1) AND (outbox.id, outbox.attempts) = (retry.id, retry.attempts)",
    )
    .bind(column(retries, |retry| retry.lease.id))
    .bind(column(retries, |retry| retry.lease.attempts))
    .bind(column(retries, |retry| retry.delay.as_secs_f64()))
    .bind(column(retries, |retry| retry.failures))
    .bind(column(retries, |retry| retry.parked))
    .bind(column(retries, |retry| &retry.error))
    .execute(executor)
    .await
    .map(|done| done.rows_affected())
}

/// Deletes the rows whose lease still holds.
pub fn remove(writes: &mut Writes, leases: &[Lease]) {
    if leases.is_empty() {
        return;
    }
    writes
        .add("removed", &format!("DELETE FROM outbox WHERE {LEASED} RETURNING id, attempts"))
        .bind(column(leases, |lease| lease.id))
        .bind(column(leases, |lease| lease.attempts))
        .select("removed", "SELECT (id, attempts) FROM removed");
}

/// The leases of the rows that [`remove`] deleted.
pub(crate) fn removed(results: &Results) -> sqlx::Result<Vec<Lease>> {
    Ok(results.rows("removed")?.into_iter().map(|(id, attempts)| Lease { id, attempts }).collect())
}

/// Like [`remove`], with an asynchronous commit, which leaves the disk to the commits that must wait for it. If the
/// server crashes first, the rows are delivered again, as after a crash just before this.
pub(crate) async fn remove_delivered(database: &Database, leases: &[Lease]) -> sqlx::Result<()> {
    if leases.is_empty() {
        return Ok(());
    }
    sqlx::query(AssertSqlSafe(format!(
        "WITH removed AS (DELETE FROM outbox WHERE {LEASED}) SELECT set_config('synchronous_commit', 'off', true)"
    )))
    .bind(column(leases, |lease| lease.id))
    .bind(column(leases, |lease| lease.attempts))
    .execute(database)
    .await
    .map(drop)
}
