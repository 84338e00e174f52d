//! What a target is told once: that an order begins, that its CA changes, and what was adopted or revoked.

use super::target_certificate::TargetCertificate;
use super::writes::MEMORY;
use crate::engine::policy::adoption;
use crate::engine::reconcile::evidence::Evidence;
use crate::engine::runtime::Context;
use crate::model::{
    Certificate, Current, Diagnostic, Duration, Order, Reason, Record, Target, Trust, minutes, seconds, wording,
};

const SKEW_WORTH_TELLING: Duration = minutes(5);

/// The events about what the records show, each group with an id.
pub fn one_time_events(
    ctx: &Context<'_>,
    target: &Target,
    certs: &[TargetCertificate<'_>],
) -> Vec<(String, Vec<Diagnostic>)> {
    let is_recent = |time| time >= ctx.shared.started && ctx.now < time + MEMORY;
    let mut events = Vec::new();
    for cert in certs {
        let asks = !target.settings.revoke.is_empty() || !target.settings.revoke_after_replacing.is_empty();
        let earlier = asks.then(|| cert.earlier_records(ctx.cache, target));
        let records = earlier.into_iter().flatten().map(|(_, record)| record).chain(cert.record);
        for record in records {
            for done in record.revocations.iter().filter(|it| it.done.is_some_and(is_recent) && it.refusal.is_none()) {
                let (issuer, account) = super::super::facts::revoker(ctx.cache, ctx.shared, record, done);
                events.push((done.serial.clone(), vec![wording::revocation_ended(done, &issuer, &account)]));
            }
        }

        let Some(record) = cert.record else { continue };
        if let Some(time) = record.discarded_at.filter(|time| is_recent(*time)) {
            events.push((time.to_string(), vec![wording::key_discarded(&record.names)]));
        }
        if let Some(order) = record.order.as_ref().filter(|order| order.started >= ctx.shared.started) {
            events.push((order.url.clone(), order_begins(ctx, record, order)));
        }
    }
    events
}

fn order_begins(ctx: &Context<'_>, record: &Record, order: &Order) -> Vec<Diagnostic> {
    let (names, issuer) = (&record.names, &order.issuer.name);
    let moves = order.issuer_change.as_ref().map(|why| {
        wording::notice(
            Reason::IssuerChanged,
            format!("The certificate for {names} moves to issuer {issuer}, because {why}"),
        )
    });
    let begins = wording::notice(Reason::Issuing, format!("Ordering a certificate for {names} from issuer {issuer}"));
    let skew = Some(seconds(order.clock_skew)).filter(|skew| *skew > SKEW_WORTH_TELLING).map(wording::clock_skewed);
    // Skip this event while orders are queued, to spare the API server. A slow order still shows in the status.
    let begins = (ctx.order_limit.queued() == 0).then_some(begins);
    let hidden = order.challenges.iter().find(|it| it.txt().is_some_and(|txt| txt.place.hides_host));
    moves.into_iter().chain(begins).chain(skew).chain(hidden.map(|it| wording::hides_host(&it.name))).collect()
}

/// The warning about an adopted certificate that is kept though its chain is not trusted. Where the target names
/// an issuer, such a certificate is replaced instead.
pub fn untrusted(ctx: &Context<'_>, cert: &TargetCertificate<'_>) -> Option<Diagnostic> {
    let provenance = cert.current()?.provenance.as_ref()?;
    let chain = provenance.chain.as_ref().filter(|chain| chain.trust == Trust::Untrusted)?;
    let is_named = cert.deciding_target(ctx).is_some_and(|target| target.settings.issuer.is_some());
    let is_credited = cert.record?.choice.as_ref().is_some_and(|choice| provenance.is_from(&choice.directory));
    (!is_named && !is_credited).then(|| wording::untrusted(&chain.issued_by))
}

/// The name of the issuer that made the current certificate, or else its X.509 issuer.
pub fn issued_by(ctx: &Context<'_>, cert: &TargetCertificate<'_>, current: &Current) -> Option<String> {
    Evidence { cache: ctx.cache, namespace: &cert.key.namespace }.issued_by(current, cert.record?.choice.as_deref())
}

/// Whether the evidence says that a staging CA made the current certificate.
pub fn is_staging(ctx: &Context<'_>, cert: &TargetCertificate<'_>, current: &Current) -> bool {
    let choice = cert.record.and_then(|record| record.choice.as_deref());
    current.staging || !Evidence { cache: ctx.cache, namespace: &cert.key.namespace }.is_production(current, choice)
}

/// The event about an adopted certificate: who issued it, when it will be replaced, and which names that will drop.
pub fn adopted(ctx: &Context<'_>, cert: &TargetCertificate<'_>, current: &Current) -> Diagnostic {
    let certificate = &current.certificate;
    let by = issued_by(ctx, cert, current).map(|issuer| format!(", issued by {issuer}")).unwrap_or_default();
    let when = cert.renewal_time(ctx, current);
    let choice = cert.record.and_then(|record| record.choice.as_ref());
    let from = choice.map(|choice| format!(" with one from issuer {}", choice.issuer.name)).unwrap_or_default();
    let dropped = adoption::dropped_names(certificate, &cert.key.names);
    let without = if dropped.is_empty() { String::new() } else { format!(", which will not be valid for {dropped}") };
    let (names, expiry) = (&certificate.names, certificate.not_after);
    let text = format!(
        "Adopted the certificate for {names}{by}, valid until {expiry}. It will be replaced at {when}{from}{without}"
    );
    wording::notice(Reason::Adopted, text)
}

pub fn covered(by: &Certificate) -> super::writes::Delivered {
    let text = format!(
        "The routers' default certificate for {} covers this Route, so none is ordered. It is valid until {}",
        by.names, by.not_after
    );
    let event = wording::notice(Reason::CoveredByDefault, text);
    super::writes::Delivered { fingerprint: by.fingerprint.clone(), event, warning: None, was_admitted: false }
}
