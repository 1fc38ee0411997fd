//! Long polling. One poll is always open, and full ones bring more.

use std::{collections::BTreeMap, sync::Arc};

use aws::call;
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName as SystemAttribute};
use futures::future::join_all;
use tokio::time::sleep;
use worker::{Backoff, PACE};

use crate::{Consumer, Handle, InHand, handle::group_of};

impl<H: Handle> Consumer<H> {
    pub(crate) async fn poll_until_stopped(self: &Arc<Self>) {
        let (stopping, mut failures) = (self.supervisor.stopping(), 0);
        while !stopping.is_cancelled() {
            let found = self.poll().await;
            failures = if found.is_some() { 0 } else { failures + 1 };
            let pause = match found {
                None => Backoff::OUTAGE.after(failures),
                // Busy, but not enough to fill a poll: let the next one gather.
                Some(count) if count > 1 && count < self.poll_size() && !self.queue.ordered => PACE,
                Some(_) => continue,
            };
            stopping.run_until_cancelled(sleep(pause)).await;
        }
    }

    /// Polls once, starts on what came, and returns how many that was. None means that it failed.
    async fn poll(self: &Arc<Self>) -> Option<u32> {
        let ready = async {
            self.supervisor.resumed(self.queue.name).await;
            self.pulse.asking();
            self.room.clone().acquire_many_owned(self.poll_size()).await
        };
        let mut room = self.supervisor.stopping().run_until_cancelled(ready).await?.ok()?;
        // A shutdown lets this finish: SQS may still hand messages to a poll that was cancelled.
        let messages = self.supervisor.health().observe(self.queue.name, self.receive().await)?;
        self.pulse.answered(&messages);

        let count = messages.len() as u32;
        if count == self.poll_size() {
            self.add_poller();
        }
        let in_hand = messages.into_iter().filter_map(|mut message| {
            let receipt: Arc<str> = message.receipt_handle.take()?.into();
            Some(InHand { message, _hold: self.receipts.hold(receipt.clone()), receipt, _room: room.split(1)? })
        });
        let in_hand: Vec<_> = in_hand.collect();
        if self.supervisor.may_work(self.queue.name) {
            let this = self.clone();
            self.supervisor.spawn_daemon(async move {
                join_all(this.groups(in_hand).into_iter().map(|group| this.handle_in_order(group))).await;
            });
        } else {
            self.release(in_hand, Default::default()).await;
        }
        Some(count)
    }

    fn add_poller(self: &Arc<Self>) {
        if let Ok(permit) = self.extra_polls.clone().try_acquire_owned() {
            let this = self.clone();
            self.supervisor.spawn(async move {
                while this.poll().await == Some(this.poll_size()) {}
                drop(permit);
            });
        }
    }

    async fn receive(&self) -> Result<Vec<Message>, aws::Error> {
        if self.url.get().is_none() {
            _ = self.url.set(self.aws.queue_url(&self.queue).await?);
        }
        let request = (self.poller.receive_message().set_queue_url(self.url.get().cloned()))
            .max_number_of_messages(self.poll_size() as i32)
            .wait_time_seconds(self.queue.settings.poll_wait.as_secs() as i32)
            .visibility_timeout(self.visibility.as_secs() as i32)
            .message_attribute_names("All")
            .message_system_attribute_names(SystemAttribute::ApproximateReceiveCount)
            .message_system_attribute_names(SystemAttribute::SentTimestamp)
            .message_system_attribute_names(SystemAttribute::MessageGroupId);
        Ok(call("ReceiveMessage", request.send()).await?.messages.unwrap_or_default())
    }

    /// The runs of messages that must be handled one after another.
    fn groups(&self, messages: Vec<InHand>) -> Vec<Vec<InHand>> {
        if !self.queue.ordered {
            return messages.into_iter().map(|message| vec![message]).collect();
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for message in messages {
            groups.entry(group_of(&message.message)).or_default().push(message);
        }
        groups.into_values().collect()
    }

    /// At most half of the room, or one slow message would hold up the next poll.
    fn poll_size(&self) -> u32 {
        self.queue.settings.messages_per_poll.min(self.queue.settings.concurrency.div_ceil(2))
    }
}
