//! Events that commit together share an outbox row, and each still has its own fate.

use faults::{Fault, Rule};
use testkit::until;

use crate::{
    notes::{Note, TOPIC},
    stage::{Stage, execute, heard, publish},
};

fn entries_published(stage: &Stage) -> usize {
    let publishes = stage.broker.calls_of("PublishBatch");
    publishes.iter().filter(|call| call.resource == TOPIC).map(|call| call.entries.len()).sum()
}

#[tokio::test]
async fn only_the_events_that_failed_are_sent_again() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    stage.broker.inject(Rule::new(Fault::FailEntries { count: 1, sender_fault: false }).resource(TOPIC).times(2));
    publish(&app, 0..30).await;

    heard(&app, 30).await;
    until("an empty outbox", async || app.count("outbox").await == 0).await;
    assert_eq!(entries_published(&stage), 32);
}

#[tokio::test]
async fn removing_what_was_delivered_leaves_its_connection_waiting_for_the_disk() {
    let stage = Stage::new().await;
    let app = stage.start(&[("DATABASE_POOL_SIZE", "1")]).await;
    publish(&app, 0..30).await;

    until("an empty outbox", async || app.count("outbox").await == 0).await;
    let setting = sqlx::query_scalar::<_, String>("SHOW synchronous_commit").fetch_one(app.runtime().database());
    assert_eq!(setting.await.unwrap(), "on");
}

#[tokio::test]
async fn an_event_that_is_refused_is_parked_alone() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    stage.broker.inject(Rule::new(Fault::FailEntries { count: 1, sender_fault: true }).resource(TOPIC).times(1));
    publish(&app, 0..30).await;

    heard(&app, 29).await;
    until("one row to be left", async || app.count("outbox").await == 1).await;
    let unheard = "outbox WHERE parked AND subject = body::json ->> 'subject'
                   AND subject::bigint NOT IN (SELECT id FROM heard)";
    assert_eq!(app.count(unheard).await, 1);
}

#[tokio::test]
async fn a_parcel_stays_when_a_failed_event_cannot_be_given_a_row() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    // A sequence counts the refusals, because it does not roll back.
    let refuse = "CREATE SEQUENCE refusals;
                  ALTER TABLE outbox ADD CHECK (
                      CASE WHEN parcel OR destination <> 'topic:note-topic' THEN true ELSE nextval('refusals') > 1 END)";
    execute(&app, refuse).await;
    stage.broker.inject(Rule::new(Fault::FailEntries { count: 1, sender_fault: false }).resource(TOPIC).times(1));
    publish(&app, 0..30).await;

    heard(&app, 30).await;
    until("an empty outbox", async || app.count("outbox").await == 0).await;
    assert_eq!(entries_published(&stage), 60);
}

#[tokio::test]
async fn after_a_crash_every_event_comes_out_as_it_went_in() {
    let stage = Stage::new().await;
    let crashing = stage.start(&[]).await;
    stage.broker.inject(Rule::new(Fault::NeverAnswer).action("PublishBatch"));
    let texts = ["\0", "\\u0000", "\"\\", "\u{FFFF}\n🦀", &"é".repeat(100_000)].map(str::to_owned);
    let notes: Vec<_> = (0..).zip(texts).map(|(id, text)| Note { id, text }).collect();
    crashing.runtime().emit(move |out| notes.iter().try_for_each(|note| out.publish(note.clone()))).await.unwrap();
    until("the publish to start", async || !stage.broker.calls_of("PublishBatch").is_empty()).await;
    assert_eq!((crashing.count("outbox").await, crashing.count("outbox WHERE parcel").await), (1, 1));
    drop(crashing);

    let app = stage.start(&[]).await;
    execute(&app, "UPDATE outbox SET due_at = now()").await;
    let whole = "outbox JOIN timeline ON (id::text, outbox.subject, body) = (event_id, timeline.subject, detail)";
    until("each to have its row", async || app.count(whole).await == 5).await;
    stage.broker.heal();
    heard(&app, 5).await;
}
