//! The life of one Pod: bound, started, probed, restarted, and ended when it is deleted.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::container::Launch;
use super::{Node, Pod};
use crate::base::addresses::on_paper;
use crate::base::json::Json;
use crate::base::process::Process;
use crate::base::runtime::lock;
use crate::cluster::{NODE, path};

const TICK: Duration = Duration::from_millis(25);
const RESTART_DELAY: Duration = Duration::from_millis(300);
const PROBE_PERIOD: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq)]
enum State {
    Waiting { reason: &'static str, message: String },
    Running { ready: bool },
}

pub(super) struct Supervisor {
    node: Arc<Node>,
    pod: Arc<Pod>,
    object: Arc<Value>,
    reported: Option<State>,
}

impl Supervisor {
    pub fn new(node: Arc<Node>, pod: Arc<Pod>, object: Arc<Value>) -> Self {
        Self { node, pod, object, reported: None }
    }

    pub async fn run(mut self) {
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": self.pod.name}, "target": {"kind": "Node", "name": NODE}});
        self.send(Method::POST, "/binding", &binding).await;

        while self.is_wanted() {
            match self.launch().await {
                Ok(launch) => self.run_once(&launch).await,
                Err(waiting) => self.report(waiting).await,
            }
            if self.is_wanted() {
                sleep(RESTART_DELAY).await;
            }
        }

        self.pod.terminate();
        let grace = self.object["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or_default();
        let deadline = Instant::now() + Duration::from_secs(grace);
        while self.pod.is_running() && Instant::now() < deadline {
            sleep(TICK).await;
        }
        self.pod.kill();
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.object["metadata"]["uid"]}});
        self.send(Method::DELETE, "", &options).await;
    }

    fn is_wanted(&self) -> bool {
        self.node.watched.get(&self.pod.namespace, &self.pod.name).is_some_and(|current| {
            current["metadata"]["uid"] == self.object["metadata"]["uid"]
                && current["metadata"]["deletionTimestamp"].is_null()
        })
    }

    fn container(&self) -> &Value {
        &self.object["spec"]["containers"][0]
    }

    async fn launch(&self) -> Result<Launch, State> {
        let image = self.container()["image"].text();
        let program = lock(&self.node.images).get(image).cloned();
        let Some(program) = program.filter(|_| !self.node.pulls_fail.load(Ordering::SeqCst)) else {
            return Err(State::Waiting {
                reason: "ImagePullBackOff",
                message: format!("Back-off pulling image {image:?}"),
            });
        };
        let launch = Launch::prepare(&self.node, &self.pod, &self.object, program).await;
        launch.map_err(|error| State::Waiting { reason: "CreateContainerConfigError", message: error.to_string() })
    }

    async fn run_once(&mut self, launch: &Launch) {
        *lock(&self.pod.process) = Some(Process::spawn(launch.command(), &self.pod.log));
        let mut next_probe = Instant::now();
        while self.pod.is_running() {
            if !self.is_wanted() {
                return;
            }
            if Instant::now() >= next_probe {
                let ready = self.probe().await;
                next_probe = Instant::now() + if ready { PROBE_PERIOD } else { TICK };
                self.report(State::Running { ready }).await;
            }
            sleep(TICK).await;
        }
        self.report(State::Waiting { reason: "CrashLoopBackOff", message: "The process ended".into() }).await;
    }

    async fn probe(&self) -> bool {
        let probe = &self.container()["readinessProbe"]["httpGet"];
        if probe.is_null() {
            return true;
        }
        let named = self.container()["ports"].items().iter().find(|port| port["name"] == probe["port"]);
        let port = named.map_or(&probe["port"], |port| &port["containerPort"]);
        let Some(port) = port.as_u64().and_then(|port| port.try_into().ok()) else {
            return false;
        };
        let url = format!("http://{}{}", self.pod.socket(port), probe["path"].text());
        self.node
            .probes
            .get(url)
            .timeout(PROBE_TIMEOUT)
            .send()
            .await
            .is_ok_and(|response| response.status().is_success())
    }

    async fn report(&mut self, state: State) {
        if self.reported.as_ref() == Some(&state) {
            return;
        }
        let ready = state == State::Running { ready: true };
        let (phase, container_state) = match &state {
            State::Running { .. } => ("Running", json!({"running": {}})),
            State::Waiting { reason: reason @ "CrashLoopBackOff", message } => {
                ("Running", json!({"waiting": {"reason": reason, "message": message}}))
            }
            State::Waiting { reason, message } => {
                ("Pending", json!({"waiting": {"reason": reason, "message": message}}))
            }
        };
        let address = on_paper(self.pod.address).to_string();
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": jiff::Timestamp::now().to_string()});
        let container = json!({
            "name": self.container()["name"],
            "image": self.container()["image"],
            "imageID": "",
            "ready": ready,
            "restartCount": 0,
            "state": container_state,
        });
        let status = json!({"status": {
            "phase": phase,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [condition],
            "containerStatuses": [container],
        }});
        if self.send(Method::PATCH, "/status", &status).await {
            self.reported = Some(state);
        }
    }

    async fn send(&self, method: Method, subresource: &str, body: &Value) -> bool {
        let path = format!("{}{subresource}", path("pods", &self.pod.namespace, &self.pod.name));
        self.node.kube.send(method, &path, Some(body)).await.is_ok()
    }
}
