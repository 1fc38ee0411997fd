//! Inputs that share a transaction do not share their fate.

use std::collections::BTreeMap;

use event::{Envelope, Event};
use futures::future::join_all;
use handler::{Draft, Result, Tx, sql};
use worker::Verdict;

use crate::bank::{self, *};

#[tokio::test]
async fn a_refusal_or_a_panic_leaves_nothing_and_the_rest_of_its_batch_commits_as_one() {
    let app = bank::start().await;
    let deposits = [(1, 5), (1, -1), (2, 0), (1, 7), (999, 1), (3, 9)];
    let messages = deposits.map(|(id, amount)| message(Deposit::<DECLARED> { id, amount }));

    let verdicts = join_all(messages.iter().map(|message| app.deliver_envelope(message))).await;

    use Verdict::{DeadLetter, Done, Retry};
    assert!(matches!(verdicts[..], [Done, DeadLetter(_), Retry(_), Done, Retry(_), Done]), "{verdicts:?}");
    assert_eq!((balances(&app).await, transactions(&app).await), (vec![(1, 12), (3, 9)], 1));
    assert_eq!((app.count("handled_messages").await, app.outbox().await.len()), (3, 3));
    assert_eq!(app.count("timeline WHERE step IN ('handled', 'published')").await, 6);
    assert_eq!(counted(&app, "batches_split_total"), 0);
}

#[tokio::test]
async fn a_copy_of_a_message_that_fails_in_the_same_batch_is_not_acknowledged() {
    let app = bank::start().await;
    let [early, good] = [999, 1].map(|id| message(Deposit::<DECLARED> { id, amount: 1 }));

    let verdicts = join_all([&early, &early, &good].map(|message| app.deliver_envelope(message))).await;
    assert!(matches!(verdicts[..], [Verdict::Retry(_), Verdict::Retry(_), Verdict::Done]), "{verdicts:?}");

    execute(&app, "INSERT INTO accounts VALUES (999, 0)").await;
    assert_eq!(app.deliver_envelope(&early).await, Verdict::Done);
    assert_eq!(balances(&app).await, [(1, 1), (999, 1)]);
}

#[tokio::test]
async fn a_row_that_the_table_refuses_is_found_by_halving() {
    let app = bank::start().await;
    let amount = |id| if id == 40 { 1_000_000 } else { 1 };
    let messages = Vec::from_iter((0..64).map(|id| message(Deposit::<DECLARED> { id, amount: amount(id) })));

    let verdicts = join_all(messages.iter().map(|message| settle(&app, message))).await;

    assert_eq!(verdicts.iter().position(|verdict| *verdict != Verdict::Done), Some(40));
    assert_eq!(balances(&app).await.len(), 63);
    assert!(counted(&app, "batches_split_total") >= 6 && transactions(&app).await < 32);
}

#[tokio::test]
async fn a_timer_that_fails_or_was_taken_over_keeps_its_row_and_the_others_lose_theirs() {
    let app = bank::start().await;
    for (id, amount) in [(1, 1), (2, -1), (3, 1), (4, 1)] {
        app.schedule(Deposit::<TIMER> { id, amount }).await;
    }
    let claim = sqlx::query_as("UPDATE outbox SET attempts = 1 RETURNING *");
    let rows: Vec<outbox::Row> = claim.fetch_all(app.database()).await.unwrap();
    execute(&app, "UPDATE outbox SET attempts = 2 WHERE subject = '3'").await;

    join_all(rows.iter().map(|row| app.run_claimed(row))).await;

    assert_eq!(balances(&app).await, [(1, 1), (4, 1)]);
    assert_eq!(Vec::from_iter(app.scheduled::<Deposit<TIMER>>().await.iter().map(|timer| timer.event.id)), [2, 3]);
}

#[tokio::test]
async fn a_scheduled_event_that_another_replica_has_released_is_done() {
    let app = bank::start().await;
    let scheduled = || Draft::new(Deposited { id: 1, padding: String::new() }).keyed(1);
    app.runtime().emit(move |out| out.publish(scheduled())).await.unwrap();
    let claim = sqlx::query_as("UPDATE outbox SET attempts = 1, key = NULL RETURNING *");
    let row = claim.fetch_one(app.database()).await.unwrap();

    assert_eq!([app.run_claimed(&row).await, app.run_claimed(&row).await], [Ok(()), Ok(())]);
    assert_eq!(app.outbox().await, ["deposited"]);
}

#[tokio::test]
async fn a_message_for_an_entity_takes_one_statement_at_the_start_and_one_at_the_end() {
    let app = bank::start().await;
    let record = "CREATE TABLE statements (text text);
        CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO statements VALUES (current_query()); RETURN NULL; END'";
    execute(&app, record).await;
    for table in ["handled_messages", "accounts", "outbox", "timeline_pages"] {
        let trigger = format!("CREATE TRIGGER record AFTER INSERT OR UPDATE ON {table} EXECUTE FUNCTION record()");
        execute(&app, &trigger).await;
    }

    app.deliver(Deposit::<DECLARED> { id: 1, amount: 1 }).await;

    assert_eq!(app.count("(SELECT DISTINCT text FROM statements) different").await, 2);
    assert_eq!(app.count("statements WHERE text LIKE '%INTO handled_messages%SKIP LOCKED%'").await, 1);
}

#[tokio::test]
async fn batched_sql_that_hides_its_error_fails_alone() {
    let app = bank::start().await;
    let hide = sql(async |tx: &mut Tx, (id, amount): (i64, i64)| -> Result<()> {
        _ = sqlx::query("UPDATE accounts SET balance = $2 WHERE id = $1").bind(id).bind(amount).execute(tx.db()).await;
        Ok(())
    });
    let (hide, handle) = (hide.batched(), app.runtime().handle());
    for bad in 0..4 {
        let inputs = (0..4).map(|id| (id, if id == bad { 1_000_000 } else { 1 + bad }));

        let results = join_all(inputs.map(|input| handle.run(hide.clone(), input))).await;

        assert_eq!(Vec::from_iter(results.iter().map(Result::is_err)), Vec::from_iter((0..4).map(|id| id == bad)));
        assert_eq!(app.count(&format!("accounts WHERE balance = {}", 1 + bad)).await, 3);
    }
}

#[tokio::test]
async fn large_events_end_a_batch_early() {
    let app = bank::start().await;
    let messages = Vec::from_iter((0..20).map(|id| message(Deposit::<DECLARED> { id, amount: 250_000 })));

    let verdicts = join_all(messages.iter().map(|message| settle(&app, message))).await;

    assert_eq!(verdicts, vec![Verdict::Done; 20]);
    assert_eq!((app.count("handled_messages").await, app.outbox().await.len()), (20, 20));
    assert!(transactions(&app).await >= 4);
}

#[tokio::test]
async fn only_batched_sql_shares_a_transaction() {
    let app = bank::start().await;
    let commits = "(SELECT DISTINCT xmin::text FROM outbox) written";
    join_all((0..40).map(|id| app.deliver(Deposit::<PLAIN> { id, amount: 1 }))).await;
    assert_eq!(app.count(commits).await, 40);

    join_all((0..40).map(|id| app.deliver(Deposit::<BATCHED> { id, amount: 1 }))).await;
    assert!(app.count(commits).await < 80);
}

#[tokio::test]
async fn in_any_mix_of_good_bad_and_repeated_messages_each_good_one_takes_effect_once() {
    mix::<DECLARED>(1).await;
    mix::<HAND_WRITTEN>(2).await;
    mix::<PLAIN>(3).await;
    mix::<BATCHED>(4).await;
}

async fn mix<const FORM: u8>(seed: u64)
where
    Deposit<FORM>: Event,
{
    let (app, mut random) = (bank::start().await, fastrand::Rng::with_seed(seed));
    let (mut expected, mut deliveries, mut good) = (BTreeMap::new(), Vec::<(Envelope, bool)>::new(), 0);
    for _ in 0..120 {
        let (id, amount) =
            (random.choice([0, 1, 2, 3, 4, 999]).unwrap(), random.choice([-1, 1, 2, 3, 5, 1_000_000]).unwrap());
        let is_good = id != 999 && (1..10).contains(&amount);
        if is_good {
            *expected.entry(id).or_default() += amount;
            good += 1;
        }
        deliveries.extend(vec![(message(Deposit::<FORM> { id, amount }), is_good); random.usize(1..3)]);
    }
    random.shuffle(&mut deliveries);

    let verdicts = join_all(deliveries.iter().map(|(message, _)| settle(&app, message))).await;

    for ((message, is_good), verdict) in deliveries.iter().zip(verdicts) {
        assert_eq!(verdict == Verdict::Done, *is_good, "form {FORM}: {:?} got {verdict:?}", message.encode());
    }
    assert_eq!(balances(&app).await, Vec::from_iter(expected), "form {FORM}");
    assert_eq!((app.count("handled_messages").await, app.count("outbox").await), (good, good), "form {FORM}");
}
