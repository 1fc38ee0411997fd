//! Ordered rows. Those with one ordering key form a line, and only its head has a due time.
//!
//! So no claim can pass a head that is locked, failing or parked, and other lines are not held up.
//! Whoever changes a line holds its lock until the commit, which makes positions commit order.

use std::{collections::BTreeSet, time::Duration};

use database::{Connection, Database, column};

use crate::{Message, Row, store};

/// The lines that this transaction has locked, as destination and ordering key.
#[must_use]
pub(crate) struct Lines(Vec<(String, String)>);

/// Locks the lines of those messages that are ordered.
///
/// Lines share 64 locks, taken in order, so a large batch neither deadlocks nor fills the lock table.
pub(crate) async fn lock(transaction: &mut Connection, messages: Vec<&Message>) -> sqlx::Result<Lines> {
    let lines: BTreeSet<_> =
        messages.iter().filter_map(|message| Some((&message.destination, message.ordering_key.as_ref()?))).collect();
    let lines: Vec<_> = lines.into_iter().map(|(destination, key)| (destination.to_string(), key.clone())).collect();
    if !lines.is_empty() {
        sqlx::query(
            "SELECT pg_advisory_xact_lock(hashtext('outbox'), bucket)
             FROM (SELECT DISTINCT hashtext(key) & 63 AS bucket FROM unnest($1::text[]) key ORDER BY 1) buckets",
        )
        .bind(column(&lines, |(_, key)| key))
        .execute(transaction)
        .await?;
    }
    Ok(Lines(lines))
}

impl Lines {
    /// Makes the head of each line due, if it is not yet.
    pub async fn advance(self, transaction: &mut Connection) -> sqlx::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "UPDATE outbox SET due_at = now() WHERE id = ANY(ARRAY(
                 SELECT head.id FROM unnest($1::text[], $2::text[]) AS line (destination, key),
                 LATERAL (SELECT id, due_at FROM outbox
                          WHERE ARRAY[destination, ordering_key] = ARRAY[line.destination, line.key] AND ordering_key IS NOT NULL
                          ORDER BY position LIMIT 1) head
                 WHERE head.due_at IS NULL))",
        )
        .bind(column(&self.0, |(destination, _)| destination))
        .bind(column(&self.0, |(_, key)| key))
        .execute(transaction)
        .await
        .map(drop)
    }
}

/// Removes rows, and lets the next of each one's line go.
pub(crate) async fn remove_heads(database: &Database, rows: &[&Row]) -> sqlx::Result<()> {
    let mut transaction = database.connect().await?;
    transaction.begin(Duration::ZERO).await?;
    let lines = lock(&mut transaction, column(rows, |row| &row.message)).await?;
    store::remove(&mut transaction, &column(rows, |row| row.lease())).await?;
    lines.advance(&mut transaction).await?;
    transaction.commit().await
}
