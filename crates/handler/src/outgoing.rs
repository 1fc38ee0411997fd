use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use anyhow::ensure;
use chrono::{DateTime, Utc};
use event::{Envelope, Event, Metadata};
use outbox::{Changes, Message};
use telemetry::Span;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{
    Behind, Cause, Draft, Invocation, Result, Runtime,
    draft::key_of,
    errors::panicked,
    guard::Guard,
    limits::NEXT_STEP,
    routes::{Kind, RELEASE, Route},
    task_destination,
    timeline::Note,
    work::Outcome,
};

/// A shared transaction takes no more inputs once it has this much to write, which bounds its memory.
const MOST_BYTES: usize = 1024 * 1024;

/// Collects the events, commands and tasks that a handler emits. It exists only inside a transaction, and commits with
/// it.
pub struct Outgoing {
    pub(crate) runtime: Runtime,
    pub(crate) changes: Changes,
    pub(crate) notes: Vec<Note>,
    pub(crate) invocation: Arc<Invocation>,
}

/// A point that an [`Outgoing`] can be rolled back to.
#[derive(Clone, Copy)]
pub(crate) struct Mark(outbox::Mark, usize);

impl Outgoing {
    /// Publishes an event to the topic that carries its type.
    pub fn publish<E: Event>(&mut self, event: impl Into<Draft<E>>) -> Result<()> {
        self.enqueue(Kind::Event, event.into())
    }

    /// Sends a command to the queue that accepts its type.
    pub fn send<C: Event>(&mut self, command: impl Into<Draft<C>>) -> Result<()> {
        self.enqueue(Kind::Command, command.into())
    }

    /// Runs one of this service's tasks or timers.
    pub fn run<T: Event>(&mut self, task: impl Into<Draft<T>>) -> Result<()> {
        self.enqueue(Kind::Task, task.into())
    }

    /// Cancels the `E` that waits under `key`. One that has started runs to its end, so a timer's
    /// handler still checks the state.
    pub fn cancel<E: Event>(&mut self, key: impl Display) -> Result<()> {
        self.changes.cancel(key_of::<E>(key)?);
        Ok(())
    }

    /// The event, task or request that triggered this handler.
    pub fn cause(&self) -> &Cause {
        &self.invocation.cause
    }

    pub(crate) fn new(runtime: &Runtime, invocation: &Arc<Invocation>) -> Self {
        Self {
            runtime: runtime.clone(),
            changes: Changes::default(),
            notes: Vec::new(),
            invocation: invocation.clone(),
        }
    }

    /// Makes `invocation` the cause of what follows.
    pub(crate) fn set_invocation(&mut self, invocation: &Arc<Invocation>) {
        self.invocation = invocation.clone();
        if let Guard::Message | Guard::Task(_) = invocation.guard {
            self.notes.push(Note::handled(invocation));
        }
    }

    /// Runs a handler that does no I/O. If it fails, what it emitted is discarded, and the batch's other inputs
    /// continue.
    pub(crate) fn decide(
        &mut self,
        invocation: &Arc<Invocation>,
        handler: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Outcome {
        if self.is_full() {
            return Outcome::Deferred;
        }
        let mark = self.mark();
        self.set_invocation(invocation);
        let json =
            invocation.ids().during(|| catch_unwind(AssertUnwindSafe(|| handler(self)))).unwrap_or_else(panicked);
        json.inspect_err(|_| self.rewind(mark)).into()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.changes.bytes() >= MOST_BYTES
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark(self.changes.mark(), self.notes.len())
    }

    pub(crate) fn rewind(&mut self, Mark(changes, notes): Mark) {
        self.changes.rewind(changes);
        self.notes.truncate(notes);
    }

    fn enqueue<E: Event>(&mut self, kind: Kind, draft: Draft<E>) -> Result<()> {
        let route = self.runtime.routes().of_kind(kind, E::TYPE)?;
        let starts_work = self.invocation.sheddable && self.runtime.is_deadline(&route.destination);
        ensure!(!starts_work || !self.runtime.overload().is_behind(Instant::now()), Behind);
        let key = draft.key.map(key_of::<E>).transpose()?;
        let mut envelope = Envelope::new(self.runtime.source(), &draft.event)?;
        let (metadata, cause) = (&mut envelope.metadata, &self.invocation.cause.event);
        metadata.time = metadata.time.max(draft.due_at);
        metadata.correlation_id = cause.correlation_id.clone().or_else(|| metadata.subject.clone());
        metadata.causation_id = self.invocation.causation_id().cloned();
        metadata.continue_trace(cause);
        metadata
            .extensions
            .extend(self.runtime.routes().inherited(cause).map(|(name, value)| (name.into(), value.into())));
        if kind == Kind::Task {
            // Tasks are never ordered.
            metadata.partition_key = None;
            metadata.extensions.extend(self.invocation.continues_work.then(|| (NEXT_STEP.into(), "true".into())));
        }
        let _span = (kind != Kind::Task).then(|| Span::create(&route.destination, metadata));
        for (name, value) in draft.extensions {
            metadata.extend(name, value)?;
        }

        let (id, body) = (envelope.metadata.id.parse()?, envelope.encode()?);
        if kind != Kind::Task && key.is_none() && draft.due_at.is_none() {
            self.dispatch(&route, id, &envelope.metadata.into(), body);
        } else {
            // A delayed or cancellable event has not happened yet, so it is stored as a task that publishes it when
            // due.
            let destination = if kind == Kind::Task { route.destination } else { task_destination(RELEASE).into() };
            self.changes.add(key, message(id, destination, &envelope.metadata, body, draft.due_at));
        }
        Ok(())
    }

    /// Adds an encoded event or command to the outbox. `id` is its row's id, and its FIFO deduplication id.
    pub(crate) fn dispatch(&mut self, route: &Route, id: Uuid, metadata: &Arc<Metadata>, body: String) {
        self.notes.push(Note::published(metadata, &route.destination, body.clone()));
        let ordering_key = metadata.partition_key.as_ref().filter(|_| route.ordered).cloned();
        self.changes
            .add(None, Message { ordering_key, ..message(id, route.destination.clone(), metadata, body, None) });
    }
}

fn message(
    id: Uuid,
    destination: Arc<str>,
    metadata: &Metadata,
    body: String,
    due_at: Option<DateTime<Utc>>,
) -> Message {
    Message { id, destination, subject: metadata.subject.clone().unwrap_or_default(), body, ordering_key: None, due_at }
}
