//! A signal that wakes its subscribers in a fixed order.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

/// Wakes its subscribers in the order in which they subscribed.
///
/// Tokio wakes the receivers of one watch channel in random order, so a run that shared a channel
/// would not repeat from its seed. Each subscriber therefore has a channel of its own.
#[derive(Debug, Default)]
pub struct Signal(Mutex<Vec<watch::Sender<()>>>);

impl Signal {
    /// Returns a receiver that sees a change after each later [`raise`](Self::raise).
    pub fn subscribe(&self) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        self.open_channels().push(sender);
        receiver
    }

    /// Wakes every subscriber.
    pub fn raise(&self) {
        for sender in self.open_channels().iter() {
            sender.send_replace(());
        }
    }

    fn open_channels(&self) -> MutexGuard<'_, Vec<watch::Sender<()>>> {
        let mut senders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        senders.retain(|sender| !sender.is_closed());
        senders
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::{JoinSet, yield_now};

    use super::*;

    #[tokio::test]
    async fn subscribers_wake_in_the_order_in_which_they_subscribed() {
        let signal = Signal::default();
        let mut waiting = JoinSet::new();
        for place in 0..20 {
            let mut receiver = signal.subscribe();
            waiting.spawn(async move { receiver.changed().await.map(|()| place).unwrap() });
        }
        yield_now().await;
        signal.raise();
        assert_eq!(waiting.join_all().await, Vec::from_iter(0..20));
    }
}
