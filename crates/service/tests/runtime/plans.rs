//! What the outbox's statements read of a full table, while its statistics say that it is empty.

use std::time::Duration;

use database::{Connection, Writes};
use outbox::{Changes, Message, Outbox, operate};
use testkit::Solo;
use uuid::Uuid;

use crate::{notes, stage::execute};

#[tokio::test]
async fn settling_a_row_reads_no_other() {
    let app = misjudged_outbox().await;
    let rows = sqlx::query_as("SELECT * FROM outbox LIMIT 3").fetch_all(app.database()).await.unwrap();
    let mut writes = Writes::default();
    outbox::remove(&mut writes, &database::column(&rows, outbox::Row::lease));

    let remove = async |db: &mut Connection| Outbox::default().write(db, Changes::default(), writes).await.unwrap();
    let read = entries_read(&app, async |db| assert_eq!(remove(db).await.removed.len(), 3)).await;
    assert_eq!(read, 3);
}

#[tokio::test]
async fn joining_a_line_reads_only_its_head() {
    let app = misjudged_outbox().await;
    let (subject, body, ordering_key) = (String::new(), String::new(), Some("7".repeat(100)));
    let message = Message {
        id: Uuid::now_v7(),
        destination: "topic:note-topic".into(),
        subject,
        body,
        ordering_key,
        due_at: None,
    };
    let mut changes = Changes::default();
    changes.add(None, message);

    let read =
        entries_read(&app, async |db| drop(Outbox::default().write(db, changes, Default::default()).await.unwrap()))
            .await;
    assert!((1..10).contains(&read), "{read} index entries were read");
}

#[tokio::test]
async fn counting_a_backlog_stops_at_the_limit() {
    let app = misjudged_outbox().await;

    let count = async |db: &mut Connection| operate::backlogs(db).await.unwrap()[0].due;
    let read = entries_read(&app, async |db| assert_eq!(count(db).await, operate::MOST_COUNTED)).await;
    assert!(read < operate::MOST_COUNTED + 10, "{read} index entries were read");
}

#[tokio::test]
async fn retrying_parked_rows_reads_no_others() {
    let app = misjudged_outbox().await;
    let park = sqlx::query_scalar("UPDATE outbox SET parked = true RETURNING id");
    let ids = park.fetch_all(app.database()).await.unwrap();

    let read = entries_read(&app, async |db| assert_eq!(operate::retry(db, &ids[..3]).await.unwrap(), 3)).await;
    assert!((3..10).contains(&read), "{read} index entries were read");
}

/// An outbox that a vacuum found empty, and that has since filled with lines of ordered rows.
/// Their long keys make the index of lines as deep as a far larger backlog would.
async fn misjudged_outbox() -> Solo {
    let app = Solo::start(&notes::service(notes::topology(notes::settings())), &[]).await;
    let fill = "INSERT INTO outbox (id, destination, subject, body, ordering_key, position)
                SELECT gen_random_uuid(), 'topic:note-topic', n, '', repeat((n % 10)::text, 100), nextval('outbox_position')
                FROM generate_series(1, 12000) n";
    let no_autovacuum = "ALTER TABLE outbox SET (autovacuum_enabled = false)";
    for statement in [no_autovacuum, fill, "DELETE FROM outbox", "VACUUM ANALYZE outbox", fill] {
        execute(&app, statement).await;
    }
    app
}

async fn entries_read(app: &Solo, work: impl AsyncFnOnce(&mut Connection)) -> i64 {
    let so_far = || {
        sqlx::query_scalar::<_, i64>(
            "SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))::bigint FROM pg_index WHERE indrelid = 'outbox'::regclass",
        )
    };
    let db = &mut app.database().connect().await.unwrap();
    db.begin(Duration::ZERO).await.unwrap();
    let before = so_far().fetch_one(&mut *db).await.unwrap();
    work(db).await;
    so_far().fetch_one(db).await.unwrap() - before
}
