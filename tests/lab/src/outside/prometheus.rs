//! The real Prometheus, scraping a controller with the labels that a ServiceMonitor would add.

use serde_json::{Value, json};

use super::{client, send};
use crate::base::addresses::unprivileged;
use crate::base::json::{Json, merge};
use crate::base::process::{Process, command, find_tool};
use crate::base::wait::eventually;
use crate::{Controller, Lab};

const METRICS_PORT: u16 = 9090;

pub struct Prometheus {
    origin: String,
    _process: Process,
}

impl Lab {
    /// Returns once every replica has been scraped.
    pub fn prometheus(&self, controller: &Controller) -> Prometheus {
        self.prometheus_with(controller, json!({}))
    }

    /// The same, with more settings for the scrape job.
    pub fn prometheus_with(&self, controller: &Controller, settings: Value) -> Prometheus {
        let pods = controller.pods();
        let targets = pods.iter().map(|pod| {
            json!({"targets": [pod.socket(METRICS_PORT)], "labels": {"namespace": pod.namespace, "pod": pod.name}})
        });
        let mut job =
            json!({"job_name": "route-acme", "scrape_interval": "1s", "static_configs": targets.collect::<Vec<_>>()});
        merge(&mut job, settings);
        let config = self.scratch.write("prometheus/config.yaml", json!({"scrape_configs": [job]}).to_string());
        let address = format!("{}:{}", self.block.fresh(), unprivileged(METRICS_PORT));
        let mut server = command(find_tool("prometheus"));
        server.arg("--config.file").arg(&config).arg("--storage.tsdb.path").arg(config.with_file_name("data"));
        server.args(["--web.listen-address", &address, "--web.external-url", &format!("http://{address}")]);
        let process = Process::spawn(server, &self.scratch.path().join("prometheus.log"));
        let prometheus = Prometheus { origin: format!("http://{address}"), _process: process };
        eventually("Prometheus to scrape every replica", || prometheus.query("up == 1").len() == pods.len());
        prometheus
    }
}

impl Prometheus {
    /// The labels and value of each series. Empty while Prometheus does not answer.
    pub fn query(&self, expression: &str) -> Vec<(Value, f64)> {
        let request = client().get(format!("{}/api/v1/query", self.origin)).query(&[("query", expression)]);
        let body = send(request).map(|reply| reply.to_json()).unwrap_or_default();
        assert!(body["errorType"] != "bad_data", "{expression}: {}", body["error"]);
        let sample = |series: &Value| (series["metric"].clone(), series["value"][1].text().parse().expect("a number"));
        body["data"]["result"].items().iter().map(sample).collect()
    }
}
