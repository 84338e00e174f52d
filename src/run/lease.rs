//! Leader election. Every write replaces the Lease under its resourceVersion, and expiry is judged
//! by how long it has been seen unchanged, so neither a race nor a wrong clock makes two leaders.

use arcstr::ArcStr;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::api::{LEASE_NAME, Manifest, Resource, lock, text};
use crate::io::cluster::{ApiResult, Cluster, VersionObserver};
use crate::io::heartbeat::Heartbeat;
use crate::io::now;
use crate::model::{Duration, seconds};

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub duration: Duration,
    /// A leader that has not renewed for this long stops, well before another may start.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// The time until which this process may act as leader.
/// It is a deadline, so that it runs out while a process is paused.
#[derive(Clone)]
pub struct Leadership(pub watch::Receiver<Option<Instant>>);

impl Leadership {
    pub fn holds(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }
}

pub struct Candidate {
    cluster: Cluster,
    namespace: ArcStr,
    identity: String,
    timing: Timing,
    leadership: watch::Sender<Option<Instant>>,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Manifest, Instant)>,
    versions: VersionObserver,
}

impl Candidate {
    pub fn new(
        cluster: Cluster,
        namespace: ArcStr,
        identity: String,
        timing: Timing,
        versions: VersionObserver,
    ) -> (Self, Leadership) {
        let (leadership, receiver) = watch::channel(None);
        (Self { cluster, namespace, identity, timing, leadership, seen: None, versions }, Leadership(receiver))
    }

    /// Takes part in the election until `stop`, then releases the Lease so that a follower need not wait for it to
    /// expire.
    pub async fn run(mut self, heartbeat: Heartbeat, stop: impl Future<Output = ()>) {
        tokio::select! {
            () = stop => {}
            () = self.stand(&heartbeat) => {}
        }
        self.resign().await;
    }

    async fn resign(&mut self) {
        self.leadership.send_replace(None);
        if timeout(seconds(2), self.release()).await.is_ok_and(|released| released.is_err()) {
            tracing::warn!("cannot release the Lease; it will run out");
        }
    }

    async fn stand(&mut self, heartbeat: &Heartbeat) {
        let mut complained: Option<Instant> = None;
        loop {
            if heartbeat.has_stopped() {
                tracing::error!("the engine hangs, so this replica gives up the Lease and /healthz fails");
                self.resign().await;
                while heartbeat.has_stopped() {
                    sleep(self.timing.retry_period).await;
                }
            }
            let began = Instant::now();
            let mut pause = self.timing.retry_period;
            match timeout(self.timing.renew_deadline / 2, self.try_to_hold()).await {
                Ok(Ok(true)) => {
                    self.leadership.send_replace(Some(began + self.timing.renew_deadline));
                    pause = pause.max(self.timing.renew_deadline / 4).min(self.timing.renew_deadline / 2);
                }
                Ok(Ok(false)) => _ = self.leadership.send_replace(None),
                failure => {
                    if complained.is_none_or(|time| time.elapsed() > seconds(30)) {
                        complained = Some(began);
                        let error = failure
                            .ok()
                            .and_then(Result::err)
                            .map_or_else(|| "no answer in time".to_owned(), |error| error.to_string());
                        tracing::warn!(error, "cannot read or write the Lease");
                    }
                    // Wakes the main loop, which sees whether the time is up.
                    self.leadership.send_modify(|_| ());
                }
            }
            sleep(pause).await;
        }
    }

    fn is_ours(&self, lease: &Manifest) -> bool {
        lease.spec["holderIdentity"] == *self.identity
    }

    async fn try_to_hold(&mut self) -> ApiResult<bool> {
        if self.seen.as_ref().is_some_and(|(lease, _)| self.is_ours(lease)) && self.write(self.identity.clone()).await?
        {
            return Ok(true);
        }
        self.read().await?;
        let free = self.seen.as_ref().is_none_or(|(lease, since)| {
            let lasts = lock::duration(&lease.spec).unwrap_or(self.timing.duration);
            text(&lease.spec["holderIdentity"]).is_empty() || self.is_ours(lease) || since.elapsed() > lasts
        });
        Ok(free && self.write(self.identity.clone()).await?)
    }

    async fn read(&mut self) -> ApiResult<()> {
        let lease = self.cluster.at(Resource::LEASE, &self.namespace).find(LEASE_NAME).await?;
        lease.iter().for_each(|lease| self.versions.observe(lease.version()));
        let unchanged = self
            .seen
            .take()
            .filter(|(seen, _)| lease.as_ref().is_some_and(|lease| lease.preconditions() == seen.preconditions()));
        self.seen = unchanged.or_else(|| Some((lease?, Instant::now())));
        Ok(())
    }

    /// False if someone else wrote first.
    async fn write(&mut self, holder: String) -> ApiResult<bool> {
        let leases = self.cluster.at(Resource::LEASE, &self.namespace);
        let before = self.seen.as_ref().map(|(lease, _)| lease);
        let lease = lock::lease(before, &holder, self.timing.duration, now());
        match if before.is_some() { leases.replace(LEASE_NAME, &lease).await } else { leases.create(&lease).await } {
            Ok(written) => {
                self.versions.observe(written.version());
                self.seen = Some((written, Instant::now()));
            }
            Err(error) if error.is_conflict() || (error.is_not_found() && before.is_some()) => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    async fn release(&mut self) -> ApiResult<()> {
        // Read the Lease first, since a cancelled renewal may still have changed its resourceVersion.
        self.read().await?;
        if self.seen.as_ref().is_some_and(|(lease, _)| self.is_ours(lease)) {
            self.write(String::new()).await?;
        }
        Ok(())
    }
}
