//! The statements on the `payments` table. Each writes a whole batch.

use handler::{Connection, Entity, column};
use uuid::Uuid;
use web::Database;

use crate::Payment;

pub async fn find(database: &Database, order_id: Uuid) -> sqlx::Result<Option<Payment>> {
    sqlx::query_as(
        "SELECT order_id, id, time, status, amount_cents, currency, failure_reason, reference, cancelled
         FROM payments WHERE order_id = $1",
    )
    .bind(order_id)
    .fetch_optional(database)
    .await
}

impl Entity for Payment {
    type Id = Uuid;

    fn key(&self) -> Uuid {
        self.order_id
    }

    async fn lock(db: &mut Connection, order_ids: &[Uuid]) -> sqlx::Result<Vec<Self>> {
        sqlx::query_as(
            "SELECT order_id, id, time, status, amount_cents, currency, failure_reason, reference, cancelled
             FROM payments WHERE order_id = ANY($1) ORDER BY order_id FOR UPDATE",
        )
        .bind(order_ids)
        .fetch_all(db)
        .await
    }

    async fn insert(db: &mut Connection, payments: &[Self]) -> sqlx::Result<()> {
        sqlx::query(
            "INSERT INTO payments (order_id, id, time, status, amount_cents, currency, cancelled, failure_reason, reference)
             SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5),
                    unnest($6), unnest($7), unnest($8), unnest($9)",
        )
        .bind(column(payments, |payment| payment.order_id))
        .bind(column(payments, |payment| payment.id))
        .bind(column(payments, |payment| payment.time))
        .bind(column(payments, |payment| payment.status))
        .bind(column(payments, |payment| payment.amount))
        .bind(column(payments, |payment| &payment.currency))
        .bind(column(payments, |payment| payment.cancelled))
        .bind(column(payments, |payment| payment.failure_reason.as_deref()))
        .bind(column(payments, |payment| payment.reference.as_deref()))
        .execute(db)
        .await
        .map(drop)
    }

    async fn update(db: &mut Connection, payments: &[Self]) -> sqlx::Result<()> {
        sqlx::query(
            "UPDATE payments
             SET status = new.status, cancelled = new.cancelled, failure_reason = new.failure_reason, reference = new.reference
             FROM unnest($1, $2, $3, $4, $5) AS new (order_id, status, cancelled, failure_reason, reference)
             WHERE payments.order_id = ANY($1) AND payments.order_id = new.order_id",
        )
        .bind(column(payments, |payment| payment.order_id))
        .bind(column(payments, |payment| payment.status))
        .bind(column(payments, |payment| payment.cancelled))
        .bind(column(payments, |payment| payment.failure_reason.as_deref()))
        .bind(column(payments, |payment| payment.reference.as_deref()))
        .execute(db)
        .await
        .map(drop)
    }
}
