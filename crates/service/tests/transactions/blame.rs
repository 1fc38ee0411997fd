//! An input whose SQL keeps failing ends where an operator sees it. An outage ends nothing.

use testkit::eventually;
use worker::Verdict;

use crate::bank::{self, *};

#[tokio::test]
async fn a_mistake_in_a_handlers_sql_is_dead_lettered_with_its_reason() {
    let app = bank::start().await;
    execute(&app, "ALTER TABLE entries ENABLE ROW LEVEL SECURITY; GRANT ALL ON entries TO pg_monitor").await;
    let cases = [
        ("SELECT FROM acounts", "\"acounts\" does not exist"),
        ("SET LOCAL ROLE pg_monitor; INSERT INTO entries VALUES (1)", "row-level security"),
        ("INSERT INTO entries VALUES (999)", "violates foreign key"),
        ("INSERT INTO accounts VALUES (1, 0)", "duplicate key"),
        ("ROLLBACK", "can only be used in transaction blocks"),
    ];
    for (text, reason) in cases {
        let (message, mut retries) = (script(text), 0);
        let letter = loop {
            match app.deliver_envelope(&message).await {
                Verdict::Retry(_) => retries += 1,
                verdict => break verdict,
            }
        };
        assert!(matches!(&letter, Verdict::DeadLetter(why) if why.contains(reason)), "{text}: {letter:?}");
        assert_eq!(retries, 5, "{text}");
    }
    assert_eq!(app.count("handled_messages").await, 0);
}

#[tokio::test]
async fn what_looks_like_an_outage_is_an_inputs_own_once_it_keeps_striking_while_others_get_through() {
    let app = bank::start().await;
    let cases = [
        ("DO $$ BEGIN RAISE out_of_memory; END $$", "out_of_memory"),
        ("SELECT pg_terminate_backend(pg_backend_pid())", "terminating connection"),
    ];
    for (text, reason) in cases {
        let poison = script(text);
        for _ in 0..10 {
            assert_eq!(app.deliver_envelope(&poison).await, Verdict::Wait, "{text}: nothing else gets through yet");
        }
        let letter = eventually("a dead letter", async || {
            assert_eq!(settle(&app, &script("SELECT")).await, Verdict::Done);
            let Verdict::DeadLetter(why) = app.deliver_envelope(&poison).await else { return None };
            Some(why)
        });
        assert!(letter.await.contains(reason), "{text}");
    }
}

#[tokio::test]
async fn a_missing_table_of_the_runtimes_own_is_an_outage() {
    let app = bank::start().await;
    let deposit = message(Deposit::<DECLARED> { id: 1, amount: 1 });
    execute(&app, "ALTER TABLE outbox RENAME TO elsewhere").await;
    assert_eq!(app.deliver_envelope(&deposit).await, Verdict::Wait);

    execute(&app, "ALTER TABLE elsewhere RENAME TO outbox").await;
    assert_eq!(app.deliver_envelope(&deposit).await, Verdict::Done);
}

#[tokio::test]
async fn a_missing_table_is_blamed_on_whoever_needs_it_though_their_statements_travel_together() {
    let app = bank::start().await;
    let [good, bad] = [1, 2].map(|id| message(Deposit::<DECLARED> { id, amount: 1 }));
    execute(&app, "ALTER TABLE handled_messages RENAME TO elsewhere").await;
    assert_eq!(app.deliver_envelope(&good).await, Verdict::Wait);

    let audit = "ALTER TABLE elsewhere RENAME TO handled_messages;
                 CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM nowhere; END';
                 CREATE TRIGGER audit BEFORE UPDATE ON accounts FOR EACH ROW WHEN (new.id = 2) EXECUTE FUNCTION audit()";
    execute(&app, audit).await;
    let verdicts = tokio::join!(app.deliver_envelope(&good), app.deliver_envelope(&bad));

    assert!(matches!(verdicts, (Verdict::Done, Verdict::Retry(_))), "{verdicts:?}");
    assert_eq!((balances(&app).await, app.count("handled_messages").await), (vec![(1, 1)], 1));
}

#[tokio::test]
async fn a_full_disk_under_the_outbox_is_an_outage_for_a_whole_batch() {
    let app = bank::start().await;
    let fill = "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                CREATE TRIGGER no_room BEFORE INSERT ON outbox EXECUTE FUNCTION no_room()";
    execute(&app, fill).await;
    let messages = Vec::from_iter((0..8).map(|id| message(Deposit::<DECLARED> { id, amount: 1 })));

    let verdicts = futures::future::join_all(messages.iter().map(|message| app.deliver_envelope(message))).await;

    assert_eq!((verdicts, counted(&app, "batches_split_total")), (vec![Verdict::Wait; 8], 0));
}

#[tokio::test]
async fn a_change_that_a_trigger_drops_in_silence_is_a_failure() {
    let app = bank::start().await;
    let drop_changes = "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                        CREATE TRIGGER silent BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION nothing()";
    execute(&app, drop_changes).await;

    let verdict = app.deliver_envelope(&message(Deposit::<DECLARED> { id: 1, amount: 1 })).await;

    assert!(matches!(verdict, Verdict::Retry(_)) && app.outbox().await.is_empty(), "{verdict:?}");
}
