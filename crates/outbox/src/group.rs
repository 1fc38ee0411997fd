//! Ordered rows. Those with one ordering key form a group, and only its first row, the head, has a due time.
//!
//! So no claim can overtake a head that is locked, failing or parked, and other groups are not held up. A transaction
//! that changes a group holds its lock until it commits, so positions are in commit order.

use std::{collections::BTreeSet, time::Duration};

use database::{Connection, Database, Writes, column};

use crate::{Message, Row, store};

/// The groups that this transaction has locked, as destination and ordering key.
#[must_use]
pub(crate) struct Groups(Vec<(String, String)>);

/// Locks the groups of those messages that are ordered.
///
/// Groups share 64 locks, taken in order, so a large batch neither deadlocks nor fills the lock table.
pub(crate) async fn lock(transaction: &mut Connection, messages: Vec<&Message>) -> sqlx::Result<Groups> {
    let groups: BTreeSet<_> =
        messages.iter().filter_map(|message| Some((&message.destination, message.ordering_key.as_ref()?))).collect();
    let groups: Vec<_> = groups.into_iter().map(|(destination, key)| (destination.to_string(), key.clone())).collect();
    if !groups.is_empty() {
        sqlx::query(
            "SELECT pg_advisory_xact_lock(hashtext('outbox'), bucket)
             FROM (SELECT DISTINCT hashtext(key) & 63 AS bucket FROM unnest($1::text[]) key ORDER BY 1) buckets",
        )
        .bind(column(&groups, |(_, key)| key))
        .execute(transaction)
        .await?;
    }
    Ok(Groups(groups))
}

impl Groups {
    /// Makes the head of each group due, if it is not yet.
    pub async fn advance(self, transaction: &mut Connection) -> sqlx::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "UPDATE outbox SET due_at = now() WHERE id = ANY(ARRAY(
                 SELECT head.id FROM unnest($1::text[], $2::text[]) AS wanted (destination, key),
                 LATERAL (SELECT id, due_at FROM outbox
                          WHERE ARRAY[destination, ordering_key] = ARRAY[wanted.destination, wanted.key] AND ordering_key IS NOT NULL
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

/// Removes rows, and makes the next row of each one's group due.
pub(crate) async fn remove_heads(database: &Database, rows: &[&Row]) -> sqlx::Result<()> {
    let mut transaction = database.connect().await?;
    transaction.begin(Duration::ZERO).await?;
    let groups = lock(&mut transaction, column(rows, |row| &row.message)).await?;
    let mut writes = Writes::default();
    store::remove(&mut writes, &column(rows, |row| row.lease()));
    writes.execute(&mut transaction).await?;
    groups.advance(&mut transaction).await?;
    transaction.commit().await
}
