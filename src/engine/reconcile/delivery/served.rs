//! The served check of one target: whether clients get the certificates that it holds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::target_certificate::TargetCertificate;
use crate::engine::policy::served::{self, Expected, FIRST_CHECK_AFTER};
use crate::engine::reconcile::pairs::Pairs;
use crate::engine::runtime::{Context, Operation};
use crate::model::text::bounded;
use crate::model::{
    Certificate, ClusterEffect, Effect, EndpointResult, EndpointStatus, Handshakes, MAX_SERVED_ROWS, NotServed,
    ObjectKey, Presented, ServedProbe, Site, Target, Time, TlsChange, millis, minutes, seconds, spread,
};

/// Once a mismatch has been seen, more connections are made, so that one stale replica among many is met again.
const CONNECTIONS: usize = 2;
const CONNECTIONS_WHEN_SUSPECT: usize = 8;

/// A probe's result that has not been taken in yet.
#[derive(PartialEq)]
pub struct Probed {
    pub revision: u64,
    pub began: Time,
    pub handshakes: Vec<Handshakes>,
    /// Another object on the host that holds the presented certificate. None until it has been looked for.
    pub sibling: Option<Option<ObjectKey>>,
}

/// What one endpoint presented, compared with the target's certificate for that host.
struct Row<'a> {
    seen: &'a Handshakes,
    cert: &'a TargetCertificate<'a>,
    held: &'a Certificate,
    result: EndpointResult,
    other: Option<&'a Presented>,
}

/// Runs the check when it is due, and returns its result if that is a failure.
pub fn check(
    ctx: &mut Context<'_>,
    target: &Target,
    certs: &[TargetCertificate<'_>],
    probed: &mut Option<Probed>,
    has_delivered: bool,
) -> Option<Arc<NotServed>> {
    let interval = ctx.cache.config.served_check_interval;
    if interval.is_zero() {
        return None;
    }
    let mut sites = target.sites();
    sites.retain(|site| cert_for(certs, &site.host, ctx.now).is_some());
    if sites.is_empty() || certs.iter().any(|cert| cert.tls != TlsChange::Keep) {
        *probed = None;
        return ctx.shared.served.not_served(target).filter(|_| !target.sites().is_empty());
    }

    let mut hasher = DefaultHasher::new();
    (&target.preconditions.uid, &sites).hash(&mut hasher);
    certs.iter().for_each(|cert| cert.held.as_ref().map(|held| &held.fingerprint).hash(&mut hasher));
    let revision = hasher.finish();

    // After a start, spread the first checks out to about one every two seconds.
    let all_checked_within = seconds(2 * ctx.cache.index.count() as u64).min(interval);
    // A first start needs minutes to adopt thousands of certificates.
    let start_lasts = minutes(1) + millis(50 * ctx.cache.index.count() as u64);
    let at_start = !has_delivered && !holds_up_a_revocation(certs) && ctx.now < ctx.shared.started + start_lasts;
    let first =
        at_start.then(|| ctx.now + FIRST_CHECK_AFTER + all_checked_within.mul_f64(spread(&target.preconditions.uid)));
    ctx.shared.served.schedule(target, revision, first, ctx.now);

    probed.take_if(|probed| probed.revision != revision || take_in(ctx, target, certs, probed));
    let next = ctx.shared.served.schedule(target, revision, first, ctx.now);
    if probed.is_none() && ctx.due_or_requeue(next) {
        let connections =
            if ctx.shared.served.is_suspect(&target.key) { CONNECTIONS_WHEN_SUSPECT } else { CONNECTIONS };
        ctx.start(Operation::ProbeServed, Effect::ProbeServed(ServedProbe { sites, connections, revision }));
    }
    ctx.shared.served.not_served(target)
}

/// Whether a revocation waits for this check to show that the old certificate is no longer served.
fn holds_up_a_revocation(certs: &[TargetCertificate<'_>]) -> bool {
    certs
        .iter()
        .filter_map(|cert| cert.record)
        .flat_map(|record| record.pending_revocations())
        .any(|it| it.after_replacing)
}

/// The first of `certs` that holds a good certificate for the host, and that certificate.
fn cert_for<'a>(
    certs: &'a [TargetCertificate<'a>],
    host: &str,
    now: Time,
) -> Option<(&'a TargetCertificate<'a>, &'a Certificate)> {
    let mut for_host = certs.iter().filter(|cert| cert.want.names.cover_name(host));
    for_host.find_map(|cert| Some((cert, cert.held.as_deref().filter(|held| held.is_good_for(&cert.want.names, now))?)))
}

fn with_expected<T>(
    ctx: &Context<'_>,
    cert: &TargetCertificate<'_>,
    held: &Certificate,
    then: impl FnOnce(&Expected<'_>) -> T,
) -> T {
    let has_replaced = |serial: &str| cert.record.is_some_and(|record| record.replaced.contains(serial));
    let is_siblings = |fingerprint: &str| {
        Pairs::of(ctx.cache, ctx.shared, cert.key, ctx.now).served().any(|it| it.fingerprint == fingerprint)
    };
    then(&Expected {
        certificate: held,
        delivery: cert.want.delivery,
        has_replaced: &has_replaced,
        is_siblings: &is_siblings,
    })
}

/// Takes in a probe's result. Returns false if the cause of a mismatch must be looked up first.
fn take_in(ctx: &mut Context<'_>, target: &Target, certs: &[TargetCertificate<'_>], probed: &Probed) -> bool {
    let rows = probed.handshakes.iter().filter_map(|seen| {
        let (cert, held) = cert_for(certs, &seen.host, ctx.now)?;
        let (result, other) = with_expected(ctx, cert, held, |expected| served::judge(seen, expected, ctx.now));
        Some(Row { seen, cert, held, result, other })
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| row.result != EndpointResult::NotServed);
    let believed = ctx.shared.served.not_served(target);
    let believed_rows = believed.iter().flat_map(|believed| &believed.endpoints);
    let mut believed_wrong = believed_rows.filter(|row| row.result == EndpointResult::NotServed);

    if let Some(first @ Row { result: EndpointResult::NotServed, other: Some(other), .. }) = rows.first() {
        // While the same fault stands, the status keeps its words, since each write reloads the routers.
        let is_known = believed_wrong.any(|known| rows.iter().any(|row| row.status() == *known));
        let is_news = !is_known && ctx.shared.served.would_believe(&target.key, first.cert.want.delivery, probed.began);
        let result = match &probed.sibling {
            _ if !is_news => None,
            None => {
                let (host, fingerprint) = (first.seen.host.clone(), other.certificate.fingerprint.clone());
                ctx.start_on_cluster(
                    Operation::FindSibling,
                    ClusterEffect::FindSibling { target: target.key.clone(), host, fingerprint },
                );
                return false;
            }
            Some(sibling) => Some(NotServed {
                problem: with_expected(ctx, first.cert, first.held, |expected| {
                    served::diagnose(first.seen, other, expected, sibling.as_ref())
                }),
                endpoints: rows.iter().take(MAX_SERVED_ROWS).map(Row::status).collect(),
            }),
        };
        ctx.shared.served.note_mismatch(&target.key, result, probed.began);
    } else {
        let is_unreachable = |known: &EndpointStatus| {
            rows.iter().map(Row::status).any(|row| {
                row.result == EndpointResult::Unreachable
                    && (&row.host, &row.endpoint) == (&known.host, &known.endpoint)
            })
        };
        if !believed_wrong.any(is_unreachable) || ctx.shared.served.has_lapsed(&target.key, probed.began) {
            ctx.shared.served.note_match(&target.key);
        }
    }

    let is_confirmed =
        |site: &Site| rows.iter().any(|row| row.result == EndpointResult::Served && row.seen.host == site.host);
    // Vary the interval by target, so that targets that were written together are not checked together.
    let interval = ctx.cache.config.served_check_interval.mul_f64(1.0 - spread(&target.preconditions.uid) / 10.0);
    let interval = if holds_up_a_revocation(certs) { interval.min(seconds(20)) } else { interval };
    ctx.shared.served.finish(&target.key, target.sites().iter().map(is_confirmed).collect(), interval, probed.began);
    true
}

impl Row<'_> {
    fn status(&self) -> EndpointStatus {
        EndpointStatus {
            host: self.seen.host.clone(),
            endpoint: self.seen.endpoint.to_string(),
            result: self.result,
            presents: self.other.map(|other| bounded(&other.to_string())).unwrap_or_default(),
        }
    }
}
