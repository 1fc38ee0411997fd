//! The statements on the `orders` table. Each writes a whole batch.

use handler::{Connection, Entity, column};
use uuid::Uuid;
use web::Database;

use crate::Order;

pub async fn find(database: &Database, id: Uuid) -> sqlx::Result<Option<Order>> {
    sqlx::query_as("SELECT id, time, status, product, amount_cents, currency, cancel_reason FROM orders WHERE id = $1")
        .bind(id)
        .fetch_optional(database)
        .await
}

impl Entity for Order {
    type Id = Uuid;

    fn key(&self) -> Uuid {
        self.id
    }

    async fn lock(db: &mut Connection, ids: &[Uuid]) -> sqlx::Result<Vec<Self>> {
        sqlx::query_as(
            "SELECT id, time, status, product, amount_cents, currency, cancel_reason
             FROM orders WHERE id = ANY($1) ORDER BY id FOR UPDATE",
        )
        .bind(ids)
        .fetch_all(db)
        .await
    }

    async fn insert(db: &mut Connection, orders: &[Self]) -> sqlx::Result<()> {
        sqlx::query(
            "INSERT INTO orders (id, time, status, product, amount_cents, currency, cancel_reason)
             SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7)",
        )
        .bind(column(orders, |order| order.id))
        .bind(column(orders, |order| order.time))
        .bind(column(orders, |order| order.status))
        .bind(column(orders, |order| &order.product))
        .bind(column(orders, |order| order.amount))
        .bind(column(orders, |order| &order.currency))
        .bind(column(orders, |order| order.cancel_reason))
        .execute(db)
        .await
        .map(drop)
    }

    async fn update(db: &mut Connection, orders: &[Self]) -> sqlx::Result<()> {
        sqlx::query(
            "UPDATE orders SET status = new.status, cancel_reason = new.cancel_reason
             FROM unnest($1, $2, $3) AS new (id, status, cancel_reason)
             WHERE orders.id = ANY($1) AND orders.id = new.id",
        )
        .bind(column(orders, |order| order.id))
        .bind(column(orders, |order| order.status))
        .bind(column(orders, |order| order.cancel_reason))
        .execute(db)
        .await
        .map(drop)
    }
}
