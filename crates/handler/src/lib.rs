//! Runs handlers. Knows the outbox and dedup, not AWS.
//!
//! Every input, be it a message, a task's result or an HTTP write, commits with its dedup record and its new events. A
//! [`sql`] handler gets a transaction of its own. [`update`] and [`upsert`] do no I/O, so their waiting inputs share
//! one.
//!
//! A handler may run more than once before its effects commit, so a call to the outside belongs in a task.

mod adapters;
mod batcher;
mod committer;
mod draft;
mod emit;
mod entity;
mod errors;
mod failures;
mod given_up;
mod guard;
mod handle;
mod handlers;
pub mod history;
mod hook;
mod inbox;
mod invocation;
pub mod jobs;
mod limits;
mod metrics;
mod outgoing;
mod overload;
mod queue;
mod retry;
mod routes;
mod runner;
mod runtime;
mod sql;
mod stand_in;
mod suspects;
mod table;
mod tasks;
pub mod timeline;
mod transaction;
mod tx;
mod validate;
mod work;

pub use adapters::{About, Handler, update, upsert};
pub use anyhow::Result;
#[doc(hidden)]
pub use database::Writes;
pub use database::column;
pub use draft::Draft;
pub use entity::Entity;
pub use given_up::GivenUp;
pub use handle::Handle;
pub use handlers::Handlers;
pub use hook::{HookFn, Next};
pub use invocation::Cause;
pub use jobs::Schedule;
pub use outbox::limits::Limit;
pub use outgoing::Outgoing;
pub use runtime::Runtime;
pub use sql::{SqlFn, sql};
#[doc(hidden)]
pub use sqlx;
pub use sqlx::PgConnection as Connection;
pub use table::Table;
pub use tasks::{Done, TaskSettings};
pub use tx::Tx;
pub use worker::{Failure, Rate, RetryAfter};

// For the other shared crates.
#[doc(hidden)]
pub use crate::{
    errors::{Behind, classify},
    inbox::Inbox,
    invocation::{Answer, Invocation},
    routes::{queue_destination, task_destination, topic_destination},
    stand_in::without_calls,
};

/// The migrations of the tables that every service has.
pub fn migrations() -> database::Migrations {
    database::Migrations::new("_messaging_migrations", sqlx::migrate!())
}
