//! The loop between the engine and io.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::mpsc;
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::clocks::Clocks;
use super::lease::Leadership;
use super::metrics::{self, Scrape};
use crate::engine::Engine;
use crate::io::heartbeat::BEAT_EVERY;
use crate::io::metrics::Metrics;
use crate::io::responder::Responder;
use crate::io::{Io, now};
use crate::model::{Diagnostic, Duration, Failure, Input, Outcome, Reason, millis};

/// How long running effects get to finish at shutdown. Aborting one is safe, but it must then be repeated.
const LAST_EFFECTS: Duration = millis(500);
/// How long one turn of the loop handles inputs. A namespace's changes can be slow to handle, and all else waits.
const INPUTS_FOR: Duration = millis(2);
/// The capacity of the input channel. It is small, since an object can take a megabyte until the cache truncates it.
pub const INPUTS_AT_ONCE: usize = 32;

pub struct Driver {
    engine: Engine,
    io: Arc<Io>,
    leadership: Leadership,
    responder: Arc<Responder>,
    metrics: Arc<Metrics>,
    inputs: mpsc::Receiver<Input>,
    scrapes: mpsc::Receiver<Scrape>,
    effects: JoinSet<Outcome>,
    tasks: HashMap<Id, u64>,
    clocks: Clocks,
    /// What the responder was last given: the revision, and whether all had been read.
    answers_given: (u64, bool),
    leading: bool,
    held_up: bool,
    stopping: bool,
}

impl Driver {
    pub fn new(
        engine: Engine,
        io: Io,
        leadership: Leadership,
        responder: Arc<Responder>,
        metrics: Arc<Metrics>,
        inputs: mpsc::Receiver<Input>,
        scrapes: mpsc::Receiver<Scrape>,
    ) -> Self {
        Self {
            engine,
            io: Arc::new(io),
            leadership,
            responder,
            metrics,
            inputs,
            scrapes,
            effects: JoinSet::new(),
            tasks: HashMap::new(),
            clocks: Clocks::new(now(), Instant::now()),
            answers_given: (0, false),
            leading: false,
            held_up: false,
            stopping: false,
        }
    }

    pub async fn run_until(&mut self, stop: impl Future<Output = ()>) {
        tokio::pin!(stop);
        loop {
            self.act();
            let pause = self.engine.next_wake().map_or(BEAT_EVERY, |time| time.since(now()).min(BEAT_EVERY));
            tokio::select! {
                () = &mut stop => return,
                Some(first) = self.inputs.recv() => self.take_inputs(first),
                Some(ended) = self.effects.join_next_with_id() => self.finish(ended),
                Some(scrape) = self.scrapes.recv() => drop(scrape.send(self.engine.gauges(now()))),
                Ok(()) = self.leadership.0.changed() => {}
                () = tokio::task::yield_now(), if pause.is_zero() => {}
                () = sleep(pause) => {}
            }
            while let Some(ended) = self.effects.try_join_next_with_id() {
                self.finish(ended);
            }
        }
    }

    /// Switches to a new engine and aborts the running effects, as if the process had restarted.
    pub fn start_again(&mut self, engine: Engine, inputs: mpsc::Receiver<Input>) {
        (self.engine, self.inputs, self.leading) = (engine, inputs, false);
        self.effects.abort_all();
        self.tasks.clear();
    }

    /// Stops leading, after a short wait for running effects. From then on the driver only answers challenges.
    pub async fn stop_working(&mut self) {
        self.stopping = true;
        _ = timeout(LAST_EFFECTS, async { while self.effects.join_next().await.is_some() {} }).await;
        self.act();
    }

    pub fn has_open_challenges(&self) -> bool {
        self.engine.answers().next().is_some()
    }

    fn take_inputs(&mut self, first: Input) {
        let (until, mut next) = (Instant::now() + INPUTS_FOR, Some(first));
        while let Some(input) = next {
            self.engine.handle(input, now());
            next = (Instant::now() < until).then(|| self.inputs.try_recv().ok()).flatten();
        }
    }

    fn act(&mut self) {
        self.responder.heartbeat.beat();
        self.follow_clock();
        self.follow_leadership();
        let (revision, synced) = (self.engine.answers_revision(), self.engine.is_synced());
        if self.answers_given != (revision, synced) {
            self.answers_given = (revision, synced);
            self.responder.set_answers(self.engine.answers(), synced);
        }
        self.responder.ready.store(synced && !self.stopping, Ordering::Relaxed);
        for task in self.engine.poll(now()) {
            let (io, id) = (self.io.clone(), task.id);
            let handle = self.effects.spawn(async move { io.perform(task).await });
            self.tasks.insert(handle.id(), id);
        }
        self.engine.take_metrics().into_iter().for_each(|metric| metrics::count(&self.metrics, metric));
        if self.held_up != self.engine.is_held_up() {
            self.held_up = !self.held_up;
            tracing::info!(
                "{}",
                if self.held_up { "waiting: openshift-acme holds its lock" } else { "openshift-acme's lock is free" }
            );
        }
    }

    fn follow_clock(&mut self) {
        let wall = now();
        if let Some(expected) = self.clocks.jumped_from(wall, Instant::now()) {
            tracing::warn!("the clock has jumped from {expected} to {wall}");
            self.engine.handle(Input::ClockJumped, wall);
        }
    }

    fn follow_leadership(&mut self) {
        let leading = self.leadership.holds() && !self.stopping;
        if leading != self.leading {
            self.leading = leading;
            tracing::info!("{}", if leading { "leading" } else { "no longer leading" });
            self.effects.abort_all();
            self.tasks.clear();
            self.engine.handle(Input::Leading(leading), now());
        }
    }

    fn finish(&mut self, ended: Result<(Id, Outcome), JoinError>) {
        let (id, outcome) = ended.unwrap_or_else(|error| {
            let problem = Diagnostic::new(
                Reason::ClusterError,
                "The controller has hit a bug",
                "It tries again; please report it with the log",
            );
            (error.id(), Err(Failure::unavailable(problem)))
        });
        let Some(task) = self.tasks.remove(&id) else { return };
        if let Some(problem) = outcome.as_ref().err().and_then(Failure::problem) {
            tracing::debug!(reason = %problem.reason, "{problem}");
        }
        self.engine.handle(Input::Finished { task, outcome }, now());
    }
}
