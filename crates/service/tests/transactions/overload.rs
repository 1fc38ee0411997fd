//! A service that meets its deadlines late takes no new work. One that meets none is in an outage, and does.

use std::time::Duration;

use axum::routing::post;
use futures::future::join_all;
use serde_json::json;
use service::prelude::*;
use testkit::{Solo, eventually, until};

use crate::bank::{counted, execute};

#[derive(Clone, Serialize, Deserialize)]
struct Expired {
    id: i64,
}

/// Ends the work of `count` ids, from `id` on.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
struct Finished {
    id: i64,
    count: i64,
}

event!(Expired, "expired", id: i64);
event!(Finished, "finished", id: i64);

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SAMPLE: i64 = 10;

fn begin(id: i64, out: &mut Outgoing) -> Result<()> {
    out.run(Draft::new(Expired { id }).after(DAY).keyed(id))
}

async fn start() -> Solo {
    async fn finished(tx: &mut Tx, Finished { id, count }: Finished) -> Result<()> {
        (id..id + count).try_for_each(|id| tx.cancel::<Expired>(id))
    }
    async fn expired(_: &mut Tx, _: Expired) -> Result<()> {
        Ok(())
    }
    let logic = |_: NoSettings| {
        let begin = async |writer: Writer, Id(id): Id<i64>| writer.emit(move |out| begin(id, out)).await;
        let other = async |writer: Writer| writer.emit(|_| Ok(())).await;
        let api = Api::new().route("/begin/{id}", post(begin)).route("/other", post(other));
        Ok(Logic { api, handlers: Handlers::default().on(sql(finished)).deadline(sql(expired)) })
    };
    let queue = Queue::new("results").consumed_by("shop").sent_by("test").accepts::<Finished>();
    Solo::start(&Service::new("shop", Topology::default().queue(queue), logic), &[]).await
}

/// Leaves a sample's worth of work that has used up half of its time.
async fn fall_behind(app: &Solo) {
    app.runtime().emit(|out| (0..SAMPLE).try_for_each(|id| begin(id, out))).await.unwrap();
    execute(app, "UPDATE outbox SET created_at = now() - interval '1 day'").await;
}

#[tokio::test]
async fn requests_are_shed_while_work_ends_late_and_taken_again_when_none_ends() {
    let app = start().await;
    let request = async |path: &str| app.post(path, &json!({})).await;
    let finish_late = async {
        loop {
            fall_behind(&app).await;
            app.deliver(Finished { id: 0, count: SAMPLE }).await;
        }
    };
    let get_shed = async {
        let mut ids = 100..;
        let (id, reply) = eventually("a request to be shed", async || {
            let id = ids.next().unwrap();
            Some((id, request(&format!("/begin/{id}")).await)).filter(|(_, reply)| reply.status != 200)
        })
        .await;
        assert_eq!((reply.status, reply.headers.contains_key("retry-after")), (503, true));
        assert_eq!(app.count(&format!("outbox WHERE subject = '{id}'")).await, 0);
        assert_eq!(request("/other").await.status, 200, "it sets no deadline");
    };
    tokio::select! {
        () = get_shed => {}
        () = finish_late => {}
    }
    assert_eq!(counted(&app, "http_shed_total{reason=\"backlog\"}"), 1);

    fall_behind(&app).await;
    until("requests to be taken again", async || request("/begin/99").await.status == 200).await;
}

#[tokio::test]
async fn a_deadline_that_is_set_again_counts_its_time_from_then() {
    let app = start().await;
    fall_behind(&app).await;

    app.runtime().emit(|out| (0..SAMPLE).try_for_each(|id| begin(id, out))).await.unwrap();

    assert_eq!(app.count("outbox WHERE created_at > now() - interval '1 hour'").await, SAMPLE);
}

#[tokio::test]
async fn requests_are_taken_during_an_outage_and_while_work_ends_in_time() {
    let app = start().await;
    let statuses = async |ids: std::ops::Range<i64>| {
        join_all(ids.map(async |id| app.post(&format!("/begin/{id}"), &json!({})).await.status)).await
    };

    fall_behind(&app).await;
    assert_eq!(statuses(100..120).await, [200; 20]);

    app.deliver(Finished { id: 100, count: 20 }).await;
    assert_eq!(statuses(200..220).await, [200; 20]);
    assert_eq!(app.count("outbox").await, SAMPLE + 20);
}
