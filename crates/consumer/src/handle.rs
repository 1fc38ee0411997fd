//! From a received message to its verdict, and on to what that asks for.
//!
//! The SDK's futures are large. Boxed, they cost only the few messages that need them.

use std::{collections::VecDeque, time::Duration};

use aws_sdk_sqs::types::{Message, MessageSystemAttributeName as SystemAttribute};
use aws_smithy_types::base64;
use event::Received;
use tokio::time::sleep;
use worker::{Backoff, Verdict};

use crate::{Consumer, Handle, InHand};

impl<H: Handle> Consumer<H> {
    /// Handles one message of a standard queue, or the messages of one FIFO group.
    pub(crate) async fn handle_in_order(&self, group: Vec<InHand>) {
        let mut group = VecDeque::from(group);
        while let Some(first) = group.front() {
            if let Err(delay) = self.settle(first).await {
                return Box::pin(self.release(group.into(), delay)).await;
            }
            _ = self.to_delete.send(group.pop_front().expect("it was just handled"));
        }
    }

    /// Works on a message until it can be deleted, or else says when SQS should hand it out again.
    ///
    /// Waiting with it in hand keeps its receive count down and, once there is no room left, stops the polls.
    async fn settle(&self, in_hand: &InHand) -> Result<(), Duration> {
        let mut message = in_hand.received();
        let mut waits = 0;
        loop {
            waits += 1;
            let delay = match self.handler.handle(&message).await {
                Verdict::Done => return Ok(()),
                // SQS holds back the rest of a FIFO group meanwhile, and other groups get the room.
                Verdict::Retry(delay) => return Err(delay),
                Verdict::Wait => Backoff::OUTAGE.after(waits),
                Verdict::DeadLetter(reason) => match Box::pin(self.dead_letter(in_hand, &reason)).await {
                    Some(()) => return Ok(()),
                    None if !self.queue.ordered => return Err(self.visibility),
                    None => Backoff::OUTAGE.after(waits),
                },
            };
            self.supervisor.stopping().run_until_cancelled(sleep(delay)).await;
            if !self.supervisor.may_work(self.queue.name) {
                return Err(Duration::ZERO);
            }
            message.redelivered = true;
        }
    }
}

impl InHand {
    pub(crate) fn received(&self) -> Received {
        let attributes = self.message.message_attributes.iter().flatten().filter_map(|(name, value)| {
            let text = value.string_value.clone().or_else(|| value.binary_value().map(base64::encode));
            Some((name.clone(), text?))
        });
        let received = Received {
            message_id: self.message.message_id.clone().unwrap_or_default(),
            body: self.message.body.clone().unwrap_or_default(),
            attributes: attributes.collect(),
            redelivered: self.system_attribute(SystemAttribute::ApproximateReceiveCount) != Some("1"),
        };
        received.unwrapped()
    }

    fn system_attribute(&self, name: SystemAttribute) -> Option<&str> {
        Some(self.message.attributes()?.get(&name)?)
    }
}

/// The FIFO group that a message belongs to.
pub(crate) fn group_of(message: &Message) -> Option<String> {
    message.attributes()?.get(&SystemAttribute::MessageGroupId).cloned()
}
