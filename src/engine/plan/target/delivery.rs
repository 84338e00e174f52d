//! Getting the record's certificate to where a target wants it.

use std::sync::Arc;

use super::{Delivered, MEMORY, Rejected, Scratch, may_write};
use crate::engine::board::Board;
use crate::engine::lanes::Lane;
use crate::engine::plan::certificate::job::foreign_secret;
use crate::engine::step::{Flow, Pause, Step};
use crate::engine::world::{World, secret_key};
use crate::model::{
    Admission, Certificate, CertificateKey, ClusterEffect, Current, Delivery, Duration, ObjectKey, Problem, Reason,
    Record, Role, SecretManager, Stored, Target, TlsChange, TlsSecret, Want, doubling, hours, seconds, wording,
};

/// Nothing watches a Secret that is not ours.
const REREAD: Duration = seconds(10);

/// How one of a target's wants stands.
pub(super) struct Part<'a> {
    pub key: &'a CertificateKey,
    pub record: Option<&'a Record>,
    /// What is served now, and what will be once `tls` is written.
    pub serving: Option<Arc<Certificate>>,
    pub then_serving: Option<Arc<Certificate>>,
    pub tls: TlsChange,
    pub delivers: Option<Delivered>,
    /// What keeps the certificate from the target.
    pub pause: Option<Pause>,
    /// What keeps it from an extra Secret.
    pub warning: Option<Problem>,
}

impl Part<'_> {
    pub fn restores(&self, scratch: &Scratch) -> bool {
        self.delivers.as_ref().is_some_and(|delivers| repeats(scratch, &delivers.fingerprint))
    }
}

fn repeats(scratch: &Scratch, fingerprint: &str) -> bool {
    scratch.delivered.iter().any(|earlier| earlier.fingerprint == fingerprint)
}

/// The certificate that clients get, as far as it is ours to know.
pub fn serving(world: &World, board: &Board, target: &Target, want: &Want) -> Option<Arc<Certificate>> {
    let in_secret = || board.secret(world, &secret_key(target, want)?)??.certificate.clone();
    match want.delivery {
        Delivery::Inline => target.tls.certificate.clone(),
        Delivery::External if target.tls.external.as_ref() != want.secret.as_ref().map(|secret| &secret.name) => {
            target.tls.certificate.clone()
        }
        Delivery::External | Delivery::OwnSecret | Delivery::SharedSecret => in_secret(),
    }
}

/// The record's certificate, and who may have it.
struct Offer<'a> {
    record: &'a Record,
    current: &'a Current,
    stored: Stored,
}

pub(super) fn deliver<'a>(
    step: &mut Step<'a>,
    target: &Target,
    scratch: &mut Scratch,
    want: &Want,
    key: &'a CertificateKey,
) -> Part<'a> {
    let world = step.world;
    let serving = serving(world, step.board, target, want);
    let record = world.record(key).filter(|record| record.member(&target.preconditions.uid).is_some());
    let mut part = Part {
        key,
        record,
        then_serving: serving.clone(),
        serving,
        tls: TlsChange::Keep,
        delivers: None,
        pause: None,
        warning: None,
    };
    if target.fault.is_some() {
        return part;
    }
    let offer = record.zip(world.stored_record(key)).and_then(|(record, stored)| {
        let current = record
            .current
            .as_ref()
            .filter(|current| !current.revoked && !step.reached(current.certificate.not_after))?;
        let fingerprint = current.certificate.fingerprint.clone();
        Some(Offer {
            record,
            current,
            stored: Stored { record: world.record_key(key), preconditions: stored.preconditions.clone(), fingerprint },
        })
    });
    let in_secret =
        secret_key(target, want).map(|secret| fill_secret(step, target, scratch, want, secret, offer.as_ref()));
    let flow = match (want.delivery, in_secret) {
        (Delivery::Inline, in_secret) => {
            part.warning = in_secret.and_then(|flow| flow.err()?.problem().cloned());
            offer.map_or(Ok(()), |offer| inline(step, target, scratch, &offer, &mut part))
        }
        (Delivery::External, Some(Ok(Some(secret)))) => {
            offer.map_or(Ok(()), |offer| external(step, target, scratch, &offer, (want, &secret), &mut part))
        }
        (_, in_secret) => in_secret.transpose().map(drop),
    };
    part.pause = flow.err();
    part
}

/// Whether the offer should take the place of what is there. Something newer is adopted instead.
fn should_replace(step: &Step<'_>, offer: &Offer<'_>, there: Option<&Certificate>) -> bool {
    there
        .is_none_or(|there| there.fingerprint != offer.stored.fingerprint && !offer.record.would_adopt(there, step.now))
}

fn delivery_of(target: &Target, scratch: &Scratch, offer: &Offer<'_>) -> Delivered {
    let certificate = &offer.current.certificate;
    let came_later =
        offer.record.member(&target.preconditions.uid).is_some_and(|member| member.since > offer.current.obtained);
    let had_it =
        target.status.serial.as_deref() == Some(&certificate.serial) || repeats(scratch, &certificate.fingerprint);
    let (reason, verb) = if came_later || had_it || offer.current.account.is_none() {
        (Reason::Restored, "Restored, with no new order, the")
    } else {
        (Reason::Issued, "Issued a")
    };
    let news = wording::notice(
        reason,
        format!("{verb} certificate for {}, valid until {}", offer.record.names, certificate.not_after),
    );
    Delivered {
        fingerprint: certificate.fingerprint.clone(),
        news,
        was_admitted: !matches!(target.admission, Admission::Refused(_)),
    }
}

/// Returns the Secret once it holds the offer.
fn fill_secret(
    step: &mut Step<'_>,
    target: &Target,
    scratch: &mut Scratch,
    want: &Want,
    key: ObjectKey,
    offer: Option<&Offer<'_>>,
) -> Flow<Option<Arc<TlsSecret>>> {
    let read = |step: &mut Step<'_>| {
        step.cluster(Lane::ReadSecret(key.name.to_string()), ClusterEffect::ReadSecret(key.clone()))
    };
    let Some(secret) = step.board.secret(step.world, &key) else { return Err(read(step)) };
    let conflict = |why: &str| {
        let cause = format!("Secret {} is left alone: {why}", key.name);
        Problem::new(Reason::Conflict, cause, "Name another Secret, or delete that one")
    };
    if let Some(why) = secret.as_ref().and_then(|secret| foreign_secret(secret, target)) {
        if step.board.secrets.get(&key).is_some_and(|(_, at)| *at + REREAD <= step.now) {
            read(step);
        }
        step.reached(step.now + REREAD);
        return Err(conflict(&why).into());
    }
    // Of all that name this Secret, the oldest writes it.
    let world = step.world;
    let users: Vec<_> =
        step.board.served(world, world.index.secret_users(&key)).filter(|user| user.fault.is_none()).collect();
    let writer = users.first().map_or(target, |user| user);
    let certificate_in_it = |user: &Target| {
        let mut wants = user.wants.iter().zip(world.index.wanted_by(&user.key));
        wants.find(|(other, _)| other.secret == want.secret).map(|(_, certificate)| certificate)
    };
    if certificate_in_it(writer) != certificate_in_it(target) {
        return Err(conflict(&format!("the older {} uses it for other hosts", writer.key.name)).into());
    }
    let Some(offer) = offer else { return Ok(None) };
    // The API server refuses a Route whose external certificate is missing, so that Secret must outlive it.
    let outlives = |user: &&Arc<Target>| {
        user.key.role == Role::INGRESS || user.wants.iter().any(|want| want.delivery == Delivery::External)
    };
    let owner = (!users.iter().any(outlives)).then(|| (writer.key.clone(), writer.preconditions.uid.clone()));
    let there = secret.as_ref().and_then(|secret| secret.certificate.as_deref());
    let holds_offer = there.is_some_and(|there| there.fingerprint == offer.stored.fingerprint);
    let marked =
        |secret: &Arc<TlsSecret>| secret.manager == SecretManager::Us && (owner.is_some() || secret.owner.is_none());
    if holds_offer && secret.as_ref().is_some_and(marked) {
        return Ok(secret);
    }
    let lane = Lane::WriteSecret(key.name.to_string());
    let delivers = (!holds_offer && want.delivery != Delivery::Inline).then(|| delivery_of(target, scratch, offer));
    let restores =
        !holds_offer && repeats(scratch, &offer.stored.fingerprint) && (delivers.is_some() || secret.is_some());
    let ours_to_write = writer.key == target.key && (holds_offer || should_replace(step, offer, there));
    if ours_to_write && step.can_start(&lane) && may_write(step, target, scratch, restores) {
        scratch.delivering.extend(delivers.map(|delivers| (key.clone(), delivers)));
        let preconditions = secret.map(|secret| secret.preconditions.clone());
        step.cluster(
            lane.clone(),
            ClusterEffect::WriteSecret { key, preconditions, from: offer.stored.clone(), owner },
        );
    }
    Err(step.pause_of(&lane))
}

fn inline(step: &mut Step<'_>, target: &Target, scratch: &mut Scratch, offer: &Offer<'_>, part: &mut Part<'_>) -> Flow {
    let there = target.tls.certificate.as_deref();
    if there.is_some_and(|there| there.fingerprint == offer.stored.fingerprint) {
        return undo_if_refused(step, target, scratch, offer.current, part);
    }
    wait_after_rejection(step, scratch, &offer.stored.fingerprint)?;
    if should_replace(step, offer, there) {
        scratch.added_tls = !target.tls.present;
        part.tls = if target.tls.present { TlsChange::Inline } else { TlsChange::First }(offer.stored.clone());
        part.delivers = Some(delivery_of(target, scratch, offer));
        part.then_serving = Some(offer.current.certificate.clone());
    }
    Ok(())
}

/// First the Secret, then the routers' right to read it, then the Route: the API server checks both.
fn external(
    step: &mut Step<'_>,
    target: &Target,
    scratch: &mut Scratch,
    offer: &Offer<'_>,
    (want, secret): (&Want, &TlsSecret),
    part: &mut Part<'_>,
) -> Flow {
    let Some((key, certificate)) = secret_key(target, want).zip(secret.certificate.as_ref()) else { return Ok(()) };
    let linked = target.tls.external.as_ref() == Some(&key.name);
    // The grant goes with the Secret that owns it, so a Secret made anew needs it again.
    let rewritten = repeats(scratch, &certificate.fingerprint);
    if (!linked || rewritten) && scratch.granted.as_ref() != Some(&secret.preconditions.uid) {
        return Err(step
            .cluster(Lane::Grant, ClusterEffect::GrantRouter { secret: key, uid: secret.preconditions.uid.clone() }));
    }
    if linked {
        return undo_if_refused(step, target, scratch, offer.current, part);
    }
    wait_after_rejection(step, scratch, &certificate.fingerprint)?;
    scratch.added_tls = !target.tls.present;
    (part.tls, part.then_serving) = (TlsChange::External(key.name), Some(certificate.clone()));
    Ok(())
}

/// A router drops the whole Route for a certificate that it dislikes.
fn undo_if_refused(
    step: &mut Step<'_>,
    target: &Target,
    scratch: &mut Scratch,
    current: &Current,
    part: &mut Part<'_>,
) -> Flow {
    let fingerprint = &current.certificate.fingerprint;
    let our_doing = match scratch.delivered.iter().find(|delivered| delivered.fingerprint == *fingerprint) {
        Some(delivered) => delivered.was_admitted && delivered.news.reason != Reason::Adopted,
        None => target.admission.refused_for_tls() && current.account.is_some() && step.now < current.obtained + MEMORY,
    };
    let for_our_change = target.admission.refused_for_tls() || scratch.added_tls;
    if !(our_doing && for_our_change && matches!(target.admission, Admission::Refused(_))) {
        return Ok(());
    }
    let earlier = scratch.rejected.take().filter(|earlier| earlier.fingerprint == *fingerprint);
    let rejected = earlier.clone().filter(|earlier| step.now < earlier.until).unwrap_or_else(|| {
        let times = earlier.map_or(0, |earlier| earlier.times + 1);
        let cause =
            format!("{} The Route has been given back what it had", wording::not_admitted(&target.admission).cause);
        Rejected {
            fingerprint: fingerprint.clone(),
            problem: Problem::new(
                Reason::CertificateRejected,
                cause,
                "Mend what the router names; the certificate is kept and tried again",
            ),
            until: step.now + doubling(step.world.config.backoff_initial, times, hours(6)).max(seconds(2)),
            times,
        }
    });
    scratch.rejected = Some(rejected);
    (part.tls, part.then_serving) = (TlsChange::Undo, None);
    wait_after_rejection(step, scratch, fingerprint)
}

fn wait_after_rejection(step: &mut Step<'_>, scratch: &mut Scratch, fingerprint: &str) -> Flow {
    scratch.rejected.take_if(|rejected| rejected.fingerprint != fingerprint);
    scratch.rejected.as_ref().map_or(Ok(()), |rejected| step.wait_until(rejected.until, || rejected.problem.clone()))
}

/// The status is all that is left of a rejection after a restart. Trying again at once would take the Route down.
pub(super) fn was_rejected_before_restart(step: &mut Step<'_>, target: &Target, scratch: &Scratch) -> bool {
    let (hint, since) = (&target.status, step.board.working_since);
    let mut records = step.world.index.wanted_by(&target.key).iter().filter_map(|key| step.world.record(key));
    let same_certificate = records.any(|record| {
        record.backoff.is_none() && record.current.as_ref().is_some_and(|current| current.obtained < since)
    });
    hint.reason == Some(Reason::CertificateRejected)
        && scratch.rejected.is_none()
        && same_certificate
        && hint.next_attempt_at.is_some_and(|time| !step.reached(time.min(since + hours(6))))
}
