use std::time::Duration;

use faults::{Fault, Rule};
use serde_json::json;
use testkit::until;
use topology::Topology;

use crate::{
    notes::{self, TOPIC},
    stage::{Stage, execute, heard, publish, troubled},
};

/// A statement that leaves notes in the outbox, as another replica's transaction would.
macro_rules! leave_notes {
    ($ids:literal, $text:literal, $due:literal) => {
        concat!(
            "INSERT INTO outbox (id, destination, subject, due_at, body)
             SELECT gen_random_uuid(), 'topic:note-topic', n, ",
            $due,
            ", json_build_object(
                 'specversion', '1.0', 'id', n::text, 'source', '/notes', 'type', 'note',
                 'data', json_build_object('id', n, 'text', ",
            $text,
            "))
             FROM generate_series(",
            $ids,
            ") n"
        )
    };
}

#[tokio::test]
async fn entries_that_a_batch_reports_as_failed_are_sent_again_and_the_others_are_not() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    stage.broker.inject(Rule::new(Fault::FailEntries { count: 3, sender_fault: false }).resource(TOPIC).times(1));
    execute(&app, leave_notes!("1, 10", "''", "now()")).await;

    heard(&app, 10).await;
    until("an empty outbox", async || app.count("outbox").await == 0).await;
    let publishes = stage.broker.calls_of("PublishBatch");
    let sizes: Vec<_> = publishes.iter().filter(|call| call.resource == TOPIC).map(|call| call.entries.len()).collect();
    assert_eq!(sizes.iter().sum::<usize>(), 10 + sizes[0].min(3), "{sizes:?}");
}

#[tokio::test]
async fn a_row_that_commits_after_a_later_one_was_relayed_is_published_too() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    let mut slow = app.database().connect().await.unwrap();
    slow.begin(Duration::from_secs(90)).await.unwrap();
    sqlx::raw_sql(leave_notes!("1, 1", "''", "now()")).execute(&mut slow).await.unwrap();
    execute(&app, leave_notes!("2, 2", "''", "now()")).await;
    heard(&app, 1).await;

    slow.commit().await.unwrap();
    heard(&app, 2).await;
}

#[tokio::test]
async fn events_wait_until_their_topic_its_queue_and_the_subscription_all_exist() {
    let stage = Stage::provisioned_as(&Topology::default(), notes::settings()).await;
    let app = stage.start(&[]).await;
    publish(&app, 0..5).await;
    troubled(&app, "the topic note-topic does not exist").await;

    let mut partial = stage.topology.clone();
    let mut queue = partial.queues.remove(0);
    aws::provision::provision(stage.world.aws(), &partial).await.unwrap();
    until("the relay to miss the queue", async || {
        app.count("outbox WHERE error LIKE '%queue note-queue does not%'").await > 0
    })
    .await;
    queue.topics.clear();
    aws::provision::provision(stage.world.aws(), &partial.queue(queue)).await.unwrap();
    troubled(&app, "the subscription of note-queue").await;
    assert!(stage.broker.calls_of("PublishBatch").is_empty());

    aws::provision::provision(stage.world.aws(), &stage.topology).await.unwrap();
    heard(&app, 5).await;
}

#[tokio::test]
async fn rows_that_are_too_large_are_parked_with_the_reason_and_block_no_other() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    execute(
        &app,
        concat!(
            leave_notes!("1000, 1010", "repeat('x', 300000)", "now() - interval '1 hour'"),
            ";",
            leave_notes!("1, 100", "''", "now()")
        ),
    )
    .await;

    heard(&app, 100).await;
    until("only parked rows to be left", async || app.count("outbox WHERE NOT parked").await == 0).await;
    assert_eq!(app.count("outbox WHERE parked AND attempts = 1 AND error LIKE '%TooLong%'").await, 11);
}

#[tokio::test]
async fn large_events_are_packed_into_batches_by_their_bytes() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    execute(&app, leave_notes!("1, 10", "repeat('x', 100000)", "now()")).await;

    heard(&app, 10).await;
    let publishes = stage.broker.calls_of("PublishBatch");
    assert!(publishes.iter().filter(|call| call.resource == TOPIC).all(|call| call.entries.len() <= 2));
}

#[tokio::test]
async fn replicas_share_a_backlog_without_publishing_a_row_twice() {
    let stage = Stage::new().await;
    let replicas = [stage.start(&[]).await, stage.start(&[]).await, stage.start(&[]).await];
    let backlog = "INSERT INTO outbox (id, destination, subject, body, due_at)
                   SELECT gen_random_uuid(), 'topic:heard-topic', n, n, now() FROM generate_series(1, 1500) n";
    execute(&replicas[0], backlog).await;

    until("an empty outbox", async || replicas[0].count("outbox").await == 0).await;
    assert_eq!(stage.broker.calls_of("PublishBatch").iter().map(|call| call.entries.len()).sum::<usize>(), 1500);
}

#[tokio::test]
async fn what_a_crashed_replica_had_in_hand_is_published_by_another() {
    let stage = Stage::new().await;
    let crashing = stage.start(&[]).await;
    stage.broker.inject(Rule::new(Fault::NeverAnswer).action("PublishBatch"));
    publish(&crashing, 0..5).await;
    until("the publish to start", async || !stage.broker.calls_of("PublishBatch").is_empty()).await;
    drop(crashing);

    stage.broker.heal();
    heard(&stage.start(&[]).await, 5).await;
}

#[tokio::test]
async fn an_event_commits_with_its_business_row_or_neither_does() {
    let stage = Stage::new().await;
    let app = stage.start(&[]).await;
    execute(&app, "ALTER TABLE outbox ADD CHECK (body !~ 'subject[^0-9]+13[^0-9]')").await;

    let notes: Vec<_> = (0..40).map(|id| json!({"id": id, "text": ""})).collect();
    let replies = futures::future::join_all(notes.iter().map(|note| app.post("/notes", note))).await;
    for (id, reply) in replies.iter().enumerate() {
        assert_eq!(reply.status, if id == 13 { 500 } else { 200 }, "{id}: {reply:?}");
    }
    heard(&app, 39).await;
    assert_eq!((app.count("said").await, app.count("said WHERE id = 13").await), (39, 0));
}

#[tokio::test]
async fn expired_records_go_while_work_flows_and_the_rest_stays() {
    let stage = Stage::new().await;
    let loader = stage.start(&[]).await;
    execute(
        &loader,
        "INSERT INTO handled_messages SELECT n, '/old', 'note-queue', now() - interval '31 days' FROM generate_series(1, 50000) n;
         INSERT INTO timeline_pages SELECT now() - interval '15 days', 'old', '{}' FROM generate_series(1, 50000);
         INSERT INTO answered_requests VALUES ('old', '', '', now() - interval '31 days'), ('young', '', '', now() - interval '29 days');
         INSERT INTO handled_messages VALUES ('young', '/young', 'note-queue', now() - interval '29 days');
         INSERT INTO outbox (id, destination, subject, body, created_at, due_at)
         VALUES (gen_random_uuid(), 'topic:unsent', '1', '', now() - interval '1 year', now() - interval '1 year')",
    )
    .await;

    let app = stage.start(&[]).await;
    publish(&app, 0..50).await;
    heard(&app, 50).await;
    until("the old timeline to go", async || app.count("timeline_pages WHERE shelf = 'old'").await == 0).await;
    until("the old dedup records to go", async || app.count("handled_messages").await == 51).await;
    assert_eq!(app.count("handled_messages WHERE id = 'young'").await, 1);
    assert_eq!(
        (app.count("answered_requests").await, app.count("answered_requests WHERE key = 'young'").await),
        (1, 1)
    );
    assert_eq!(app.count("outbox WHERE destination = 'topic:unsent'").await, 1);
}
