//! Tasks and timers: outbox rows whose destination is this service.

use std::time::Duration;

use event::{Data, Envelope, Event, Metadata};
use futures::future::{Either, ready};
use outbox::Feed;
use telemetry::Span;
use tokio::time::timeout;
use uuid::Uuid;
use worker::Failure;

use crate::{
    About, Cause, Handler, Invocation, Outgoing, Result, Runtime, handle::CALLER, jobs::Job, limits::TaskLimits,
    routes::RELEASE, runner::Runner, stand_in, task_destination,
};

/// How a type of task is run.
#[derive(Clone, Copy, Debug)]
pub struct TaskSettings {
    /// How many a replica runs at once.
    pub concurrency: u32,
    /// How long the call may take. After that its outcome is unknown, and it is made again.
    pub timeout: Duration,
}

impl Default for TaskSettings {
    fn default() -> Self {
        Self { concurrency: 2048, timeout: Duration::from_secs(30) }
    }
}

/// A task, and what its call returned.
#[derive(Clone, Debug)]
pub struct Done<T, R> {
    /// The task.
    pub task: T,
    /// What its call returned.
    pub outcome: R,
}

impl<T: Event, R: Clone + Send + Sync + 'static> About for Done<T, R> {
    type Id = T::Subject;

    fn about(&self) -> T::Subject {
        self.task.subject()
    }
}

/// Makes a handler that runs the external call, and then the handler that records its outcome.
pub(crate) fn calling<T, R, Fut>(
    settings: TaskSettings,
    call: impl Fn(T, Cause) -> Fut + Send + Sync + 'static,
    record: Handler<Done<T, R>>,
) -> Handler<T>
where
    T: Event,
    R: Clone + Send + 'static,
    Fut: Future<Output = Result<R>> + Send + 'static,
{
    Handler::new(move |runtime, invocation: Invocation, task: T| {
        let mut cause = invocation.cause.clone();
        let span = Span::call(&mut cause.event);
        let call = match stand_in::outcome::<T, R>() {
            Some(outcome) => Either::Left(ready(outcome)),
            None => Either::Right(CALLER.scope(cause.event.clone(), call(task.clone(), cause))),
        };
        let (call, record) = (timeout(settings.timeout, span.around(call)), record.clone());
        async move {
            let silent = |_| Err(Failure::outage(format!("no answer within {:?}", settings.timeout)).into());
            let failure = |error| runtime.failure_of(&serde_json::to_string(&task).unwrap_or_default(), &error);
            let outcome = call.await.map_or_else(silent, |answer| answer.map_err(failure));
            span.end(&outcome);
            record.try_run(&runtime, invocation, Done { task, outcome: outcome? }).await
        }
    })
}

#[derive(Clone)]
pub(crate) struct TaskKind {
    /// Oldest first. Rows may still wait under a former name.
    pub names: Vec<&'static str>,
    pub settings: TaskSettings,
    pub sensitive: &'static [&'static str],
    pub handler: Handler<Data>,
    pub limits: TaskLimits,
    pub given_up: Option<Handler<(Data, Failure)>>,
    pub job: Option<Job>,
}

impl TaskKind {
    pub fn new<T: Event>(settings: TaskSettings, handler: Handler<Data>) -> Self {
        Self { sensitive: T::SENSITIVE, ..Self::named([T::FORMER_TYPES, &[T::TYPE]].concat(), settings, handler) }
    }

    fn named(names: Vec<&'static str>, settings: TaskSettings, handler: Handler<Data>) -> Self {
        Self { names, settings, sensitive: &[], handler, limits: TaskLimits::default(), given_up: None, job: None }
    }

    pub fn release() -> Self {
        let handler = Handler::new(|runtime, invocation: Invocation, data| async move {
            let event = invocation.cause.event.clone();
            let envelope = Envelope::of(Metadata::clone(&event), data);
            let release = move |out: &mut Outgoing| {
                let route = out.runtime.routes().of(&event.r#type)?.clone();
                // The task's row has the event's id, and is still there when this one is inserted.
                out.dispatch(&route, Uuid::now_v7(), &event, envelope.encode()?);
                Ok(())
            };
            runtime.emit_for(invocation, release).await
        });
        Self::named(vec![RELEASE], TaskSettings::default(), handler)
    }

    pub fn name(&self) -> &'static str {
        self.names[self.names.len() - 1]
    }

    pub fn start(self, runtime: &Runtime) {
        for name in &self.names {
            let (feed, sink) = (Feed::Tasks { concurrency: self.settings.concurrency }, self.runner(runtime));
            runtime.outbox().relay(task_destination(name), feed, sink, runtime.database(), runtime.supervisor());
        }
        if let Some(job) = self.job {
            job.start(runtime);
        }
    }

    pub fn runner(&self, runtime: &Runtime) -> Runner {
        Runner { runtime: runtime.clone(), kind: self.clone() }
    }
}
