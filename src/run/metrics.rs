//! `/metrics`: io's counters, and gauges that are read from the engine at each scrape.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use bytes::Bytes;
use futures::stream;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use http_body_util::{Either, StreamBody};
use hyper::body::Frame;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_rustls::TlsAcceptor;

use crate::engine::{Gauges, HostGauge, IssuerGauge, Metric, ProblemGauge};
use crate::io::metrics::Metrics;
use crate::io::metrics_access::MetricsAccess;
use crate::io::responder::{self, plain};
use crate::model::Time;

const HOSTS_IN_A_PIECE: usize = 250;
const HOST_FAMILIES: [HostFamily; 4] = [
    ("certificate_ready", "1 if the host is served a good certificate", |host| Some(host.ready.into())),
    ("certificate_served", "1 if the served check is shown the right certificate, 0 if another", |host| {
        host.served.map(Into::into)
    }),
    ("certificate_expiry_timestamp_seconds", "When the served certificate expires", |host| {
        host.expiry.map(Time::unix_seconds)
    }),
    ("certificate_renewal_timestamp_seconds", "When its renewal is due", |host| host.renewal.map(Time::unix_seconds)),
];

/// A per-host metric: its name, its help text, and the function that gives a host's value.
type HostFamily = (&'static str, &'static str, fn(&HostGauge) -> Option<i64>);

pub type Scrape = oneshot::Sender<Gauges>;

pub fn count(metrics: &Metrics, metric: Metric) {
    match metric {
        Metric::Issued(issuer, took) => metrics.count_issued(&issuer.to_string(), took),
        Metric::Failed(issuer) => metrics.count_failed_order(&issuer.to_string(), false),
        Metric::RateLimited(issuer) => metrics.count_failed_order(&issuer.to_string(), true),
        Metric::IssuerGone(issuer) => metrics.forget_issuer(&issuer.to_string()),
    }
}

/// What guards the metrics. By default only a NetworkPolicy does.
pub struct Guards {
    pub tls: Option<TlsAcceptor>,
    pub access: Option<Arc<MetricsAccess>>,
}

pub async fn serve(
    listener: TcpListener,
    guards: Guards,
    metrics: Arc<Metrics>,
    scrapes: mpsc::Sender<Scrape>,
) -> Infallible {
    let Guards { tls, access } = guards;
    let respond = move |request: http::Request<_>| {
        let (metrics, scrapes, access, request) =
            (metrics.clone(), scrapes.clone(), access.clone(), request.into_parts().0);
        async move {
            let refuse = |status, text: &'static str| plain(status, text).map(Either::Left);
            if request.uri.path() != "/metrics" {
                return refuse(StatusCode::NOT_FOUND, "not found; try /metrics\n");
            }
            if let Some(access) = access
                && let Err((status, text)) = access.admit(&request.headers).await
            {
                let mut refusal = refuse(status, text);
                refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                return refusal;
            }
            let (scrape, gauges) = oneshot::channel();
            _ = scrapes.send(scrape).await;
            let Ok(gauges) = gauges.await else { return refuse(StatusCode::SERVICE_UNAVAILABLE, "shutting down\n") };
            let frames = render(&metrics, gauges).map(|piece| Ok::<_, Infallible>(Frame::data(Bytes::from(piece))));
            let mut response = plain(StatusCode::OK, "").map(|_| Either::Right(StreamBody::new(stream::iter(frames))));
            let open_metrics = HeaderValue::from_static("application/openmetrics-text; version=1.0.0; charset=utf-8");
            response.headers_mut().insert(CONTENT_TYPE, open_metrics);
            response
        }
    };
    responder::serve(listener, tls, respond).await
}

/// The reply in pieces, each made when it is asked for: with many Routes the whole would be megabytes.
pub fn render(metrics: &Metrics, gauges: Gauges) -> impl Iterator<Item = String> + use<> {
    let end = all_but_hosts(metrics, &gauges);
    let hosts = Arc::new(gauges.hosts);
    let of_hosts = HOST_FAMILIES.into_iter().flat_map(move |(name, help, value)| {
        in_pieces(name, help, hosts.clone(), move |gauge: &HostGauge| {
            Some((vec![("namespace", gauge.namespace.to_string()), ("host", gauge.host.clone())], value(gauge)?))
        })
    });
    let help = "1 while this stands in the way of serving or renewing the host's certificate";
    let problems =
        in_pieces("object_problem", help, Arc::new(gauges.problems), |ProblemGauge { object, host, reason }| {
            let labels = [
                ("namespace", &object.namespace as &dyn ToString),
                ("kind", &object.kind),
                ("name", &object.name),
                ("host", host),
                ("reason", reason),
            ];
            Some((labels.map(|(name, value)| (name, value.to_string())).into(), 1))
        });
    of_hosts.chain(problems).chain([end])
}

fn in_pieces<T>(
    name: &'static str,
    help: &'static str,
    all: Arc<Vec<T>>,
    series: impl Fn(&T) -> Option<(Vec<(&'static str, String)>, i64)>,
) -> impl Iterator<Item = String> {
    let pieces = (0..all.len())
        .step_by(HOSTS_IN_A_PIECE)
        .map(move |first| family(name, help, all[first..].iter().take(HOSTS_IN_A_PIECE).filter_map(&series)));
    // Keep the HELP and TYPE lines only in the first piece, since a family may be described only once.
    pieces.filter(|piece| !piece.is_empty()).enumerate().map(|(number, piece)| {
        piece.split_inclusive('\n').filter(|line| number == 0 || !line.starts_with('#')).collect()
    })
}

/// Renders all metrics but the per-host ones, followed by the closing `# EOF` line.
fn all_but_hosts(metrics: &Metrics, gauges: &Gauges) -> String {
    let mut registry = Registry::with_prefix("route_acme");
    registry.register("orders", "Orders that ended", metrics.orders.clone());
    registry.register("acme_requests", "Requests to CAs", metrics.acme_requests.clone());
    registry.register("revocations", "Requests to revoke a certificate", metrics.revocations.clone());
    registry.register("self_checks", "Probes of a challenge", metrics.self_checks.clone());
    registry.register(
        "issuance_duration_seconds",
        "From order to stored certificate",
        metrics.issuance_duration.clone(),
    );
    for (name, help, value) in [
        ("exposers", "Temporary Routes and Ingresses that exist", gauges.exposers),
        ("queue_depth", "Certificates that wait for their turn to order", gauges.queue_depth),
        ("leader", "1 on the replica that does the work", gauges.leader.into()),
    ] {
        let gauge = Gauge::<i64, AtomicI64>::default();
        gauge.set(value as i64);
        registry.register(name, help, gauge);
    }
    let issuers = |value: fn(&IssuerGauge) -> i64| {
        gauges.issuers.iter().map(move |gauge| (vec![("issuer", gauge.issuer.to_string())], value(gauge)))
    };
    let ready = issuers(|issuer| issuer.ready.into());
    let mut text = family("issuer_ready", "0 if the issuer is broken or its CA is down", ready);
    let held = issuers(|issuer| issuer.held_until.map_or(0, Time::unix_seconds));
    text += &family("issuer_held_until_timestamp_seconds", "When its last rate limit ends, or 0", held);
    let version = [(vec![("version", env!("CARGO_PKG_VERSION").to_owned())], 1)];
    text += &family("build_info", "1, with the version as a label", version.into_iter());
    let ratios = Family::<_, Gauge<f64, std::sync::atomic::AtomicU64>>::default();
    for usage in &gauges.limits {
        let labels = [
            ("issuer", usage.issuer.to_string()),
            ("limit", usage.limit.to_string()),
            ("domain", usage.domain.clone()),
        ];
        ratios.get_or_create(&labels).set(usage.used as f64 / usage.limit.allows().0 as f64);
    }
    registry.register(
        "rate_limit_used_ratio",
        "Share of a Let's Encrypt rate limit that is used; other clients are not counted",
        ratios,
    );
    _ = encode(&mut text, &registry);
    text
}

/// Renders one family of gauges. The text is empty if the family has no series.
fn family(name: &str, help: &str, series: impl Iterator<Item = (Vec<(&'static str, String)>, i64)>) -> String {
    let family = Family::<_, Gauge>::default();
    for (labels, value) in series {
        family.get_or_create(&labels).set(value);
    }
    let (mut registry, mut text) = (Registry::with_prefix("route_acme"), String::new());
    registry.register(name, help, family);
    _ = encode_registry(&mut text, &registry);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_hosts_come_in_small_pieces_with_each_family_described_once() {
        // The first pieces have no expiry, and none has a renewal.
        let host = |number: i64| HostGauge {
            served: None,
            namespace: "shop".into(),
            host: format!("h{number}.example.com"),
            ready: true,
            expiry: (number >= 600).then(|| Time::from_unix_seconds(number)),
            renewal: None,
        };
        let gauges = Gauges { hosts: (0..1001).map(host).collect(), ..Gauges::default() };
        let pieces: Vec<String> = render(&Metrics::default(), gauges).collect();
        assert!(pieces.iter().all(|piece| piece.len() < 32 * 1024));

        let text = pieces.concat();
        let about = |family: &str| text.lines().filter(|line| line.contains(family)).collect::<Vec<_>>();
        for (family, hosts) in [("certificate_ready", 1001), ("certificate_expiry_timestamp_seconds", 401)] {
            let lines = about(family);
            assert!(lines[0].starts_with("# HELP") && lines[1].starts_with("# TYPE"), "{family}");
            assert!(lines[2..].iter().all(|line| line.starts_with("route_acme_")), "{family}");
            assert_eq!(lines.len(), 2 + hosts, "{family}");
        }
        assert!(about("certificate_renewal").is_empty());
        assert!(text.contains("_expiry_timestamp_seconds{namespace=\"shop\",host=\"h1000.example.com\"} 1000\n"));
        assert_eq!(text.find("# EOF\n"), Some(text.len() - 6));
    }
}
