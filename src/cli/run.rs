//! `run` and `respond`: the two commands that run in a pod.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::flags::{self, setting};
use super::selection::Selection;
use crate::api::Decoder;
use crate::engine::Config;
use crate::io::cluster::Cluster;
use crate::io::metrics_access::MetricsAccess;
use crate::io::serving_certificate;
use crate::model::{Duration, KeyAlgorithm, Replicas, hours, is_token, millis, parse_duration, seconds};
use crate::run::lease::Timing;
use crate::run::metrics::Guards;
use crate::run::{self, Controller};

/// Run the controller
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme run --namespace shop,blog\n  ROUTE_ACME_INGRESS=true route-acme run --log-format json"
)]
pub struct Run {
    /// [default: KUBECONFIG, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// For challenges, /, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = flags::listen_address)]
    listen: SocketAddr,
    /// For /metrics
    #[arg(long, value_name = "ADDRESS", default_value = ":9090", value_parser = flags::listen_address)]
    metrics_listen: SocketAddr,
    /// Serve /metrics over TLS, with tls.crt and tls.key from this folder; a change takes effect at once
    #[arg(long, value_name = "FOLDER")]
    metrics_tls_dir: Option<PathBuf>,
    /// Serve /metrics only to a token that may get that path
    #[arg(long)]
    metrics_auth: bool,
    /// The controller's own Service
    #[arg(long, value_name = "NAME", default_value = "openshift-acme", value_parser = flags::word)]
    service_name: String,
    #[command(flatten)]
    network: flags::Network,
    /// When to let the CA try, though the self check has not passed
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    self_check_timeout: Duration,
    /// How often to check which certificate clients get; 0 turns the check off
    #[arg(long, value_name = "DURATION", default_value = "6h", value_parser = parse_duration)]
    served_check_interval: Duration,
    /// When to let the CA try, though a TXT value is not visible everywhere
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    dns_propagation_timeout: Duration,
    /// The port of a zone's own name servers [default: 53]
    #[arg(long, value_name = "PORT")]
    authoritative_dns_port: Option<u16>,
    /// Orders to work on at once
    #[arg(long, value_name = "COUNT", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    max_orders: u16,
    /// Add this label to every exposer, the temporary Route that answers a challenge
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = flags::pair)]
    exposer_label: Vec<(String, String)>,
    /// Add this annotation to every exposer
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = flags::pair)]
    exposer_annotation: Vec<(String, String)>,
    /// For responder pods [default: the controller's own]
    #[arg(long, value_name = "IMAGE")]
    responder_image: Option<String>,
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: LogFormat,
    #[command(flatten)]
    inherited: Inherited,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Options that openshift-acme had too")]
struct Inherited {
    /// From 5 up, each request to a CA, each change of an order's phase and each failed step is logged
    #[arg(long, short = 'v', alias = "v", value_name = "LEVEL", default_value_t = 0)]
    loglevel: u32,
    /// How long the Lease lasts [default: 15s, or 1.5 times the renew deadline if that is set]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    leaderelection_lease_duration: Option<Duration>,
    /// How long a leader works on without renewing it [default: two thirds of that]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    leaderelection_renew_deadline: Option<Duration>,
    /// How often a follower looks at it
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    leaderelection_retry_period: Duration,
    /// The wait after a failed order; it doubles with each further one
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    cert_order_backoff_initial: Duration,
    /// The longest such wait
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
    cert_order_backoff_max: Duration,
    /// Give new certificates RSA keys of this size instead of ECDSA P-256
    #[arg(long, value_name = "BITS", value_parser = rsa_size)]
    cert_default_rsa_key_bit_size: Option<KeyAlgorithm>,
    /// Ignored: work is not done by a fixed number of workers. See --max-orders
    #[arg(long, value_name = "COUNT")]
    workers: Option<u32>,
    /// Ignored: it names openshift-acme's image. See --responder-image
    #[arg(long, value_name = "IMAGE")]
    exposer_image: Option<String>,
}

fn rsa_size(typed: &str) -> Result<KeyAlgorithm, &'static str> {
    format!("rsa-{}", typed.trim()).parse().map_err(|_| "CAs take 2048, 3072 or 4096")
}

impl Inherited {
    fn timing(&self) -> anyhow::Result<Timing> {
        let fitting = self.leaderelection_renew_deadline.unwrap_or_default().saturating_mul(3) / 2;
        let duration = self.leaderelection_lease_duration.unwrap_or(fitting.max(seconds(15))).min(hours(1));
        let renew_deadline = self.leaderelection_renew_deadline.unwrap_or(duration * 2 / 3);
        ensure!(duration >= seconds(1), "--leaderelection-lease-duration must be at least 1s");
        ensure!(
            !renew_deadline.is_zero() && renew_deadline < duration,
            "--leaderelection-renew-deadline must be above 0 and below --leaderelection-lease-duration"
        );
        Ok(Timing { duration, renew_deadline, retry_period: self.leaderelection_retry_period.max(millis(50)) })
    }
}

impl Run {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let inherited = &self.inherited;
        start_log(self.log_format, inherited.loglevel);
        if inherited.exposer_image.is_some() || setting("OPENSHIFT_ACME_EXPOSER_IMAGE").is_some() {
            tracing::warn!("--exposer-image is ignored: it names openshift-acme's image. Ours is --responder-image");
        }
        let timing = inherited.timing()?;
        ensure!(
            self.served_check_interval.is_zero() || self.served_check_interval >= seconds(1),
            "--served-check-interval must be at least 1s, or 0 to turn the check off"
        );
        self.selection.check()?;
        let own_ip = setting("POD_IP").map(|typed| typed.parse().context("POD_IP is not an IP address")).transpose()?;
        let (net, prober) = self.network.open()?;
        let tls = self.metrics_tls_dir.as_deref().map(serving_certificate::acceptor).transpose();
        let tls =
            tls.context("--metrics-tls-dir must name a folder with a certificate and its key, as a TLS Secret has")?;
        if self.metrics_auth && tls.is_none() {
            tracing::warn!("--metrics-auth without --metrics-tls-dir has scrapers send their tokens in the clear");
        }
        let cluster = Cluster::for_controller(self.kubeconfig.as_deref()).await?;
        let given = self.selection.controller_namespace.clone().filter(|name| !name.is_empty());
        let install =
            given.or_else(|| setting("POD_NAMESPACE")).unwrap_or_else(|| cluster.default_namespace().to_owned());
        let controller = Controller {
            config: Config {
                service: self.service_name.into(),
                own_pod: own_ip.map(|address| Replicas { addresses: vec![address], port: self.listen.port() }),
                default_key: inherited.cert_default_rsa_key_bit_size.unwrap_or_default(),
                self_check_timeout: self.self_check_timeout,
                dns_timeout: self.dns_propagation_timeout,
                backoff_initial: inherited.cert_order_backoff_initial,
                backoff_max: inherited.cert_order_backoff_max,
                max_orders: self.max_orders.into(),
                served_check_interval: self.served_check_interval,
                ..self.selection.config(&install)
            },
            decoder: Decoder {
                exposer_labels: self.exposer_label.into_iter().collect(),
                exposer_annotations: self.exposer_annotation.into_iter().collect(),
                ..self.selection.decoder(&install)
            },
            prober,
            listen: self.listen,
            metrics_listen: self.metrics_listen,
            metrics_guards: Guards {
                tls,
                access: self.metrics_auth.then(|| MetricsAccess::new(cluster.clone()).into()),
            },
            pod_name: setting("POD_NAME"),
            responder_image: self.responder_image,
            authoritative_dns_port: self.authoritative_dns_port,
            cluster,
            scope: self.selection.scope(),
            net,
            timing,
        };
        controller.run().await.map(|()| ExitCode::SUCCESS)
    }
}

/// Only our own lines: libraries log request bodies, and those hold keys.
fn start_log(format: LogFormat, level: u32) {
    let only_ours = Targets::new().with_target("route_acme", if level >= 5 { Level::DEBUG } else { Level::INFO });
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let log = tracing_subscriber::registry().with(only_ours);
    match format {
        LogFormat::Text => log.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true)).init(),
    }
}

/// Answer challenges for one account. The controller starts this where it may not write EndpointSlices
#[derive(Args)]
#[command(after_help = "Examples:\n  route-acme respond --thumbprint=THUMBPRINT --listen :8080")]
pub struct Respond {
    /// The RFC 7638 thumbprint of the account's key
    #[arg(long, allow_hyphen_values = true, value_parser = thumbprint)]
    thumbprint: Option<String>,
    /// For challenges, /, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = flags::listen_address)]
    listen: SocketAddr,
}

fn thumbprint(typed: &str) -> Result<String, &'static str> {
    Some(typed.trim().to_owned()).filter(|typed| is_token(typed)).ok_or("expected base64url")
}

impl Respond {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        run::respond(self.listen, self.thumbprint).await.map(|()| ExitCode::SUCCESS)
    }
}
