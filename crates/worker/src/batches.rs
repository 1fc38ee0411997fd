use std::time::Duration;

use futures::{Stream, stream};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, timeout_at},
};

/// The interval between partly filled batches on a busy stream. AWS bills by the request.
pub const PACE: Duration = Duration::from_millis(20);

/// Groups whatever has gathered in `items` into batches of at most `size`.
///
/// A quiet stream waits for nothing. After a batch of several, the next one may take until `pace`
/// after it to fill up, so no item ever waits longer than `pace`.
pub fn batches<T>(items: UnboundedReceiver<T>, size: usize, pace: Duration) -> impl Stream<Item = Vec<T>> {
    stream::unfold((items, Instant::now()), move |(mut items, fill_until)| async move {
        let mut batch = Vec::new();
        items.recv_many(&mut batch, size).await;
        fill(&mut batch, &mut items, size, fill_until).await;
        let wait = if batch.len() > 1 { pace } else { Duration::ZERO };
        (!batch.is_empty()).then(|| (batch, (items, Instant::now() + wait)))
    })
}

/// Like [`batches`], for tidying up that nobody waits for. Each batch has `wait` to fill up, even on a quiet stream, so
/// the work that somebody does wait for goes first.
pub fn unhurried_batches<T>(items: UnboundedReceiver<T>, size: usize, wait: Duration) -> impl Stream<Item = Vec<T>> {
    stream::unfold(items, move |mut items| async move {
        let mut batch = Vec::new();
        items.recv_many(&mut batch, size).await;
        fill(&mut batch, &mut items, size, Instant::now() + wait).await;
        (!batch.is_empty()).then_some((batch, items))
    })
}

async fn fill<T>(batch: &mut Vec<T>, items: &mut UnboundedReceiver<T>, size: usize, until: Instant) {
    while batch.len() < size && Instant::now() < until {
        let missing = size - batch.len();
        if let Ok(0) | Err(_) = timeout_at(until, items.recv_many(batch, missing)).await {
            break;
        }
    }
}

// Tokio's paused clock is not used: its feature would make `cargo test` build the AWS SDK a second time.
#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use tokio::{sync::mpsc::unbounded_channel, task::yield_now, time::timeout};

    use super::*;

    const NEVER: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn a_trickle_does_not_put_off_the_end_of_a_batch() {
        let (sender, items) = unbounded_channel();
        let mut batches = Box::pin(batches(items, 1_000_000, PACE));
        (0..2).for_each(|_| sender.send(()).unwrap());
        assert_eq!(batches.next().await.unwrap().len(), 2);

        tokio::spawn(async move {
            while sender.send(()).is_ok() {
                tokio::time::sleep(PACE / 20).await;
            }
        });
        timeout(Duration::from_secs(60), batches.next()).await.expect("the wait counts from the last batch");
    }

    #[tokio::test]
    async fn an_unhurried_batch_waits_until_it_is_full_or_its_time_is_up() {
        let (sender, items) = unbounded_channel();
        let mut batches = Box::pin(unhurried_batches(items, 10, NEVER));
        for (sent, expected) in [(1, None), (9, Some(10))] {
            (0..sent).for_each(|item| sender.send(item).unwrap());
            assert_eq!(batches.next().now_or_never().flatten().map(|batch| batch.len()), expected);
        }

        let (sender, items) = unbounded_channel();
        sender.send(1).unwrap();
        assert_eq!(Box::pin(unhurried_batches(items, 10, PACE)).next().await, Some(vec![1]));
    }

    #[tokio::test]
    async fn lone_items_and_full_batches_wait_for_nothing_and_a_busy_stream_fills_its_batch() {
        let (sender, items) = unbounded_channel();
        let mut batches = Box::pin(batches(items, 10, NEVER));
        for (sent, expected) in [(1, Some(1)), (1, Some(1)), (10, Some(10)), (10, Some(10)), (4, None), (6, Some(10))] {
            (0..sent).for_each(|item| sender.send(item).unwrap());
            yield_now().await;
            assert_eq!(batches.next().now_or_never().flatten().map(|batch| batch.len()), expected);
        }
    }
}
