//! Handling each message once, however often it is delivered.

use std::collections::HashSet;

use database::{Connection, Database, Results, Writes, column};
use sqlx::{AssertSqlSafe, PgExecutor, Postgres, Row, postgres::PgArguments, query::Query};

/// The rows whose keys are in the arrays `$1` to `$3`. `IS TRUE` keeps the planner from making a join of it.
const LISTED: &str = "id = ANY($1) AND ((id, source, queue) IN (SELECT * FROM unnest($1, $2, $3))) IS TRUE";

/// What makes two deliveries the same message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key<'a> {
    /// The event's id, or the key that the author chose for a foreign message.
    pub id: &'a str,
    /// CloudEvents ids are unique only within their source.
    pub source: &'a str,
    /// One service may get the same event on two queues.
    pub queue: &'a str,
}

/// Records these messages as handled. [`first_times`] reads the result.
///
/// A copy that another transaction is handling waits here for that one's outcome.
pub fn claim(writes: &mut Writes, keys: &[Key<'_>]) {
    if keys.is_empty() {
        return;
    }
    // Sorted, so that two batches that overlap cannot deadlock.
    let mut sorted = keys.to_vec();
    sorted.sort();
    let insert = "INSERT INTO handled_messages (id, source, queue)
                  SELECT unnest($1), unnest($2), unnest($3)
                  ON CONFLICT DO NOTHING RETURNING id, source, queue";
    writes
        .add("first_deliveries", insert)
        .bind(column(&sorted, |key| key.id))
        .bind(column(&sorted, |key| key.source))
        .bind(column(&sorted, |key| key.queue))
        .select("first_deliveries", "SELECT (id, source, queue) FROM first_deliveries");
}

/// Says for each of the messages that were given to [`claim`] whether this is its first time.
pub fn first_times(results: &Results, keys: &[Key<'_>]) -> sqlx::Result<Vec<bool>> {
    let claimed: Vec<(String, String, String)> = results.rows("first_deliveries")?;
    let mut claimed: HashSet<_> = claimed.iter().map(|(id, source, queue)| Key { id, source, queue }).collect();
    // `remove`, so that of two copies in one batch only the first counts as new.
    Ok(keys.iter().map(|key| claimed.remove(key)).collect())
}

/// Takes back claims of this transaction, for messages that were not handled after all.
pub async fn release(transaction: &mut Connection, keys: &[Key<'_>]) -> sqlx::Result<()> {
    execute(transaction, format!("DELETE FROM handled_messages WHERE {LISTED}"), keys).await
}

/// If this message has been handled, restarts the retention period of its record.
pub async fn renew(database: &Database, key: Key<'_>) -> sqlx::Result<()> {
    execute(database, format!("UPDATE handled_messages SET time = now() WHERE {LISTED}"), &[key]).await
}

/// How often each of these messages has failed.
pub async fn failures(connection: &mut Connection, keys: &[Key<'_>]) -> sqlx::Result<Vec<u32>> {
    let failures = "SELECT coalesce((SELECT failures FROM failed_messages failed
                                     WHERE (failed.id, failed.source, failed.queue) = (key.id, key.source, key.queue)), 0)
                    FROM unnest($1, $2, $3) WITH ORDINALITY AS key (id, source, queue, number) ORDER BY number";
    let rows = with_keys(failures.to_owned(), keys).try_map(|row| row.try_get(0).map(i32::unsigned_abs));
    rows.fetch_all(connection).await
}

/// Counts one more failure of each of these messages.
pub async fn count_failures(transaction: &mut Connection, keys: &[Key<'_>]) -> sqlx::Result<()> {
    let count =
        "INSERT INTO failed_messages (id, source, queue) SELECT DISTINCT * FROM unnest($1, $2, $3) ORDER BY 1, 2, 3
                 ON CONFLICT (id, source, queue) DO UPDATE SET failures = failed_messages.failures + 1";
    execute(transaction, count.to_owned(), keys).await
}

/// Forgets these messages' failures, so that they start afresh when they are redriven.
pub async fn forget_failures(transaction: &mut Connection, keys: &[Key<'_>]) -> sqlx::Result<()> {
    execute(transaction, format!("DELETE FROM failed_messages WHERE {LISTED}"), keys).await
}

async fn execute(executor: impl PgExecutor<'_>, statement: String, keys: &[Key<'_>]) -> sqlx::Result<()> {
    if !keys.is_empty() {
        with_keys(statement, keys).execute(executor).await?;
    }
    Ok(())
}

fn with_keys(statement: String, keys: &[Key<'_>]) -> Query<'static, Postgres, PgArguments> {
    sqlx::query(AssertSqlSafe(statement))
        .bind(column(keys, |key| key.id))
        .bind(column(keys, |key| key.source))
        .bind(column(keys, |key| key.queue))
}
