//! The diagnoses: what was seen, put in the user's terms, with what to do about it.

use super::Reason::*;
use super::kind::ExposerKind;
use super::routing::Refusal;
use super::text::{printable, quoted};
use super::{
    AcmeError, Admission, CaError, Diagnostic, Duration, MissedChain, ObjectKey, Observation, ProbeResult, Reason,
    RefusalReason, Revocation, Scope, Time, roughly,
};

const MAX_DETAIL: usize = 700;

pub fn invalid_host(host: &str, why: &str) -> Diagnostic {
    let cause = format!("No CA issues a certificate for {}: {why}", quoted(host));
    Diagnostic::new(InvalidHost, cause, "Use a DNS name under a domain that you control")
}

pub fn not_admitted(admission: &Admission) -> Diagnostic {
    let Admission::Refused(refusal) = admission else {
        return Diagnostic::new(
            NotAdmitted,
            "No router has admitted this Route",
            "That can take a minute. If it lasts, check that a router's route and namespace selectors match it, and any router-name setting",
        );
    };
    let fix = match refusal.reason {
        RefusalReason::HostAlreadyClaimed => {
            "An older Route, perhaps in another namespace, has claimed this host. Remove that one or choose another host"
        }
        _ if admission.refused_for_external_certificate() => {
            "The router must be able to read the Route's Secret. If a Role or RoleBinding named route-acme-… was edited, delete it, and it is made again"
        }
        _ => "Fix the Route so that the router admits it",
    };
    let (router, reason) = (quoted(&refusal.router), &refusal.reason);
    let message = printable(&refusal.message, 300);
    Diagnostic::new(NotAdmitted, format!("Router {router} refused the Route ({reason}): {message}"), fix)
}

/// `why` is the reason, where the Ingress's own spec shows it.
pub fn no_route_made(host: &str, why: Option<&str>) -> Diagnostic {
    let cause = format!("OpenShift makes no Route for {host} from this Ingress, so the router answers 503");
    match why {
        Some(why) => {
            Diagnostic::new(NotAdmitted, format!("{cause}: {why}"), "Give the host a path / with pathType: Prefix")
        }
        None => Diagnostic::new(
            NotAdmitted,
            cause,
            "Check that its Service exists. OpenShift says why in the Ingress's events FailedIngressToRouteConversion and IncompleteIngressToRouteRules",
        ),
    }
}

/// `why` is what the CA says.
pub fn account_closed(why: &str) -> Diagnostic {
    let fix =
        "Delete the issuer's account Secret, or give it another accountSecretName. A new account is then registered";
    Diagnostic::new(InvalidIssuer, format!("The CA no longer accepts the account: {why}"), fix)
}

pub fn held_by_finalizer(key: &ObjectKey) -> Diagnostic {
    let cause = format!("The temporary {} {} was deleted, but a finalizer still holds it", key.kind, key.name);
    Diagnostic::new(CleanupFailed, cause, "Find what adds the entry in its metadata.finalizers, and why it stays")
}

fn gateway_refuses(host: &str, admission: &Admission) -> Diagnostic {
    let context = format!("The temporary HTTPRoute for {host} is not served");
    let Some(Refusal { router: gateway, reason, message }) = admission.refusal() else {
        let cause = format!("{context}: the Gateway's controller has not accepted it");
        return Diagnostic::new(
            ExposerRejected,
            cause,
            "Check that the controller of the GatewayClass is running, and read its log",
        );
    };
    let fix = match reason {
        RefusalReason::NotAllowedByListeners => {
            "Let the port 80 listener's allowedRoutes admit HTTPRoutes from the Gateway's own namespace"
        }
        RefusalReason::NoMatchingListenerHostname => "Give the port 80 listener a hostname that matches, or none",
        RefusalReason::NoMatchingParent => "Check the conditions of the port 80 listener",
        _ => "Fix what the Gateway's controller names",
    };
    Diagnostic::new(
        ExposerRejected,
        format!(
            "{context}: Gateway {} refused it ({reason}){}{message}",
            quoted(gateway),
            if message.is_empty() { "" } else { ": " }
        ),
        fix,
    )
}

pub fn exposer_not_admitted(host: &str, kind: ExposerKind, admission: &Admission) -> Diagnostic {
    if kind == ExposerKind::HttpRoute {
        return gateway_refuses(host, admission);
    }
    let context = format!("The temporary Route for {host} is not served");
    let problem = not_admitted(admission).within(&context);
    match admission {
        Admission::Refused(_) => Diagnostic { reason: ExposerRejected, ..problem },
        _ => Diagnostic::new(
            ExposerRejected,
            format!("{context}: no router has admitted it"),
            "If routers select Routes by label, add that label with the annotation acme.openshift.io/exposer-labels",
        ),
    }
}

/// Why a probe did not pass.
pub fn self_check(host: &str, result: &ProbeResult) -> Diagnostic {
    let addresses: Vec<String> = result.addresses.iter().take(4).map(ToString::to_string).collect();
    let at = if addresses.is_empty() { String::new() } else { format!(" ({})", addresses.join(", ")) };
    let router_serves = result.router == Some(Observation::Pass);
    let routers: Vec<String> = result.router_addresses.iter().take(4).map(ToString::to_string).collect();
    let is_elsewhere = !routers.is_empty()
        && !addresses.is_empty()
        && result.addresses.iter().all(|address| !result.router_addresses.contains(address));
    let elsewhere = |what: &str| {
        let (own, routers) = (addresses.join(", "), routers.join(", "));
        format!("DNS points elsewhere: {host} is at {own}, which {what}, and the router is at {routers}")
    };
    let seen = match (&result.public, &result.router) {
        (Observation::Unreachable(_), Some(by_router)) if !result.is_unreachable() => by_router,
        (public, _) => public,
    };
    let answer = match seen {
        Observation::Status(code) => format!("status {code}"),
        _ => "the wrong body".to_owned(),
    };
    let (cause, fix) = match seen {
        Observation::NoSuchName => (
            format!("There is no such name in DNS: {host} has no A or AAAA record"),
            "Add a DNS record that points it at the router",
        ),
        Observation::ServFail => (
            format!(
                "DNS answers SERVFAIL for {host}: its zone's name servers fail, or its DNSSEC signatures are invalid"
            ),
            "Check the zone's delegation, name servers and DNSSEC, for instance with `dig +trace`",
        ),
        Observation::PortClosed if is_elsewhere => (
            elsewhere("refuses connections on port 80"),
            "Point the name at the router. If that address is a load balancer in front of it, open port 80 there",
        ),
        Observation::Unreachable(_) if is_elsewhere => (
            elsewhere("does not answer the controller"),
            "Point the name at the router. If that address is a load balancer in front of it, the CA may still get through",
        ),
        Observation::Status(_) | Observation::WrongBody if is_elsewhere && router_serves => (
            elsewhere(&format!("answers the challenge with {answer}")),
            "Point the name at the router, or have that server pass /.well-known/acme-challenge/ on to it",
        ),
        Observation::PortClosed => (
            format!("Port 80 is closed: {host}{at} refuses connections"),
            "Check that DNS points at the router, and open port 80 on the firewall and load balancer: the CA always starts there",
        ),
        Observation::SilentIpv6(address) => (
            format!("The AAAA record of {host} ({address}) does not answer, though its A record does"),
            "CAs try IPv6 first: make that address reach the router, or remove the AAAA record",
        ),
        Observation::RedirectDropsPath => (
            format!("{host}{at} answers the challenge with a redirect that drops the path"),
            "Make the redirect keep the path, or exempt /.well-known/acme-challenge/ from it",
        ),
        Observation::BadRedirect(why) => (
            format!("{host}{at} answers the challenge with a redirect that a CA will not follow: {why}"),
            "Exempt /.well-known/acme-challenge/ from the redirect",
        ),
        Observation::Status(_) | Observation::WrongBody if router_serves => (
            format!(
                "DNS points elsewhere: the router serves the challenge, but at {host}{at} another server answers, with {answer}"
            ),
            "Point the name at the router, or have that server pass /.well-known/acme-challenge/ on to it",
        ),
        Observation::Status(code @ 502..=504) => (
            format!("The router answers {code} for {host}{at}: it cannot reach the pods that answer challenges"),
            "Check that no NetworkPolicy keeps the router from port 8080 of the route-acme pods, and that they are ready",
        ),
        Observation::Status(_) | Observation::WrongBody => (
            format!("Another server answers the challenge for {host}{at}, with {answer}"),
            "Check that DNS points at the router, and that nothing in front of it takes /.well-known/acme-challenge/",
        ),
        Observation::Unreachable(why) => (
            format!("Neither {host}{at} nor the router can be reached from inside the cluster ({why})"),
            "The CA may still get through. To check before it tries, let the controller reach the router: see --router-address",
        ),
        Observation::Pass | Observation::Unsteady => {
            (format!("{host} answers the challenge only some of the time"), "Check that every router serves it")
        }
    };
    Diagnostic::new(SelfCheckFailed, cause, fix)
}

pub fn ca_words(error: &CaError) -> String {
    // The link is given in the fix, where it is not cut short.
    let detail = error.unpause_link().map_or(error.detail.clone(), |link| error.detail.replace(link, "[the link]"));
    let own = format!("{} ({})", printable(&detail, MAX_DETAIL), error.kind);
    let by_name = error.subproblems.iter().take(3).map(|sub| {
        format!("; {}: {}", printable(sub.name.as_deref().unwrap_or("also"), 253), printable(&sub.detail, 200))
    });
    by_name.fold(own, |all, more| all + &more)
}

fn ca_fix(error: &CaError) -> Option<&'static str> {
    Some(match error.kind {
        AcmeError::Caa => {
            "A CAA record forbids this CA, account or challenge type. `route-acme doctor HOST` gives the record to add. Or use another issuer"
        }
        AcmeError::Dns => "Check the name's records in public DNS",
        AcmeError::Connection | AcmeError::Tls => {
            "Check that the host can be reached on port 80 from the whole internet"
        }
        AcmeError::RejectedIdentifier | AcmeError::UnsupportedIdentifier => {
            "Use a public DNS name, or an issuer whose CA accepts this one"
        }
        AcmeError::InvalidProfile => "Use a profile that the CA offers",
        AcmeError::BadCsr => {
            "Choose another acme.openshift.io/key-algorithm, or set commonName: true in the issuer if the CA wants one"
        }
        AcmeError::BadPublicKey => {
            "Choose another acme.openshift.io/key-algorithm, or another accountKeyAlgorithm in the issuer"
        }
        AcmeError::BadSignatureAlgorithm => {
            "Give the issuer an accountKeyAlgorithm that the CA takes, and name a new Secret for its account"
        }
        AcmeError::ExternalAccountRequired => "Add externalAccountBinding to the issuer",
        AcmeError::InvalidContact | AcmeError::UnsupportedContact => "Correct the issuer's contacts",
        AcmeError::RateLimited => "Nothing is ordered until the limit allows it",
        _ => return error.subproblems.iter().find_map(ca_fix),
    })
}

/// A failure that is the CA's own. `what` says what it did or failed to do.
pub fn ca_failed(what: &str) -> Diagnostic {
    let fix = "Nothing is wrong on this side, and it is tried again by itself. See the CA's status page or log";
    Diagnostic::new(CAUnavailable, format!("The CA has failed: {what}"), fix)
}

/// The CA leaves a validation unfinished. Some do so when it fails, so a failed self check is the likelier cause.
pub fn validation_stands_still(what: &str, self_check_failure: Option<&Diagnostic>) -> Diagnostic {
    match self_check_failure {
        Some(own) => {
            Diagnostic::new(CAUnavailable, format!("{} Our own check: {}", ca_failed(what).cause, own.cause), &own.fix)
        }
        None => ca_failed(what),
    }
}

pub fn chain_ends(at: Time) -> Diagnostic {
    let cause = format!("The last renewal gained no time, since the CA's own chain ends at {at}");
    let fix = "Have the CA's operator renew its intermediate, set another preferredChain, or use another issuer. Then run `route-acme renew`";
    Diagnostic::new(CAUnavailable, cause, fix)
}

pub fn ca_refused(error: &CaError) -> Diagnostic {
    if !error.blames_user() {
        return ca_failed(&ca_words(error));
    } else if error.is_pause() {
        let link = error.unpause_link().unwrap_or("the link in the CA's message");
        let fix =
            format!("Waiting does not end a pause. Fix the validation, open {link} and then run `route-acme renew`");
        return Diagnostic::new(RateLimited, format!("The CA has paused these names: {}", ca_words(error)), fix);
    }
    let reason = match error.kind {
        AcmeError::RateLimited => RateLimited,
        AcmeError::RejectedIdentifier | AcmeError::UnsupportedIdentifier => InvalidHost,
        AcmeError::ExternalAccountRequired | AcmeError::InvalidContact | AcmeError::UnsupportedContact => InvalidIssuer,
        _ => OrderRejected,
    };
    let fix = ca_fix(error).unwrap_or("Fix what the CA names, or use another issuer");
    Diagnostic::new(reason, format!("The CA refused: {}", ca_words(error)), fix)
}

/// Describes a rate limit. Pass `error` only if the reader may see the CA's message, which can name others' hosts.
pub fn rate_limited(scope: &Scope, error: Option<&CaError>) -> Diagnostic {
    let limit = match scope {
        Scope::Requests => "requests".to_owned(),
        Scope::Account => "this account's new orders".to_owned(),
        Scope::Domain(domain) => format!("certificates for the domain {domain}"),
        Scope::Name(name) => format!("orders for {name}"),
        Scope::Certificate => "orders for this set of names".to_owned(),
    };
    let words = error.map(|error| format!(": {}", ca_words(error))).unwrap_or_default();
    let fix = error.and_then(ca_fix).unwrap_or("Nothing is ordered until the limit allows it");
    Diagnostic::new(RateLimited, format!("The CA's limit on {limit} is used up{words}"), fix)
}

/// Why the CA could not validate one name, with what our own check had seen.
pub fn validation_failed(name: &str, error: Option<&CaError>, self_check_failure: Option<&Diagnostic>) -> Diagnostic {
    let words = error.map_or_else(|| "it gave no reason".to_owned(), ca_words);
    if !error.map_or(self_check_failure.is_some(), CaError::blames_user) {
        return ca_failed(&format!("it could not validate {name}: {words}"));
    }
    let cause = format!("The CA could not validate {name}: {words}");
    match self_check_failure {
        Some(self_check_failure) if error.is_none_or(|error| error.kind != AcmeError::Caa) => Diagnostic::new(
            ValidationFailed,
            format!("{cause}. Our own check: {}", self_check_failure.cause),
            &self_check_failure.fix,
        ),
        _ => {
            let fix = "The CA may get a different answer than the cluster does: check public DNS and firewalls";
            Diagnostic::new(ValidationFailed, cause, error.and_then(ca_fix).unwrap_or(fix))
        }
    }
}

pub fn no_issuer(named: Option<&str>, usable: &[String]) -> Diagnostic {
    let cause = match named {
        Some(name) => {
            format!("The controller sees no issuer named {} in this namespace or among the shared ones", quoted(name))
        }
        None => "The controller sees no issuer in this namespace, and no shared one".to_owned(),
    };
    let cause =
        format!("{cause}. It sees a ConfigMap only with the labels managed-by=openshift-acme and type=CertIssuer");
    Diagnostic::new(NoIssuer, cause, choose_an_issuer(usable))
}

/// Extends a diagnostic about the choice of issuer, to say that the namespace's own issuers are ignored.
pub fn only_shared_issuers(problem: Diagnostic) -> Diagnostic {
    let cause = format!(
        "{} The controller runs with --shared-issuers-only, so it ignores the issuers in this namespace",
        problem.cause
    );
    Diagnostic::new(problem.reason, cause, "Name a shared issuer or none, or ask the cluster's admin for one")
}

pub fn issuer_vanished(name: &str, usable: &[String]) -> Diagnostic {
    let cause =
        format!("Issuer {name} is gone, and the controller does not switch to an issuer of lower rank by itself");
    Diagnostic::new(NoIssuer, cause, choose_an_issuer(usable))
}

pub fn only_staging_issuers(usable: &[String]) -> Diagnostic {
    let cause = "Only staging issuers are left, and none replaces a production certificate unless it is named";
    let fix = format!(
        "Create a production issuer, or set acme.openshift.io/cert-issuer-name to one of: {}",
        usable.join(", ")
    );
    Diagnostic::new(NoIssuer, cause, fix)
}

pub fn only_issuers_by_name(usable: &[String]) -> Diagnostic {
    let cause = "Every issuer here has byNameOnly, and this object names none";
    let fix =
        format!("Set acme.openshift.io/cert-issuer-name, here or on the Namespace, to one of: {}", usable.join(", "));
    Diagnostic::new(NoIssuer, cause, fix)
}

fn choose_an_issuer(usable: &[String]) -> String {
    if usable.is_empty() {
        return "Create an issuer: deploy/issuers has ready ones for Let's Encrypt".to_owned();
    }
    format!(
        "Create it, or set acme.openshift.io/cert-issuer-name (spec.issuerName in an AcmeCertificate) to one of: {}",
        usable.join(", ")
    )
}

pub fn needs_dns01(name: &str, issuer: &str) -> Diagnostic {
    Diagnostic::new(
        NeedsDNS01,
        format!("{name} is a wildcard, which only DNS-01 can validate, and issuer {issuer} has no dns01 solver for it"),
        "Add a dns01 solver for its zone to the issuer",
    )
}

/// `is_possible` is whether an object in the namespace could route the name.
pub fn not_routed(name: &str, namespace: &str, issuer: &str, is_possible: bool) -> Diagnostic {
    if !is_possible {
        let cause = format!(
            "No router serves {name}, so only DNS-01 can validate it, and issuer {issuer} has no dns01 solver for it"
        );
        return Diagnostic::new(
            NeedsDNS01,
            cause,
            format!("Add a dns01 solver for its zone to the issuer, and grant it to namespace {namespace}"),
        );
    }
    Diagnostic::new(
        NotAllowed,
        format!(
            "No admitted Route, Ingress or Gateway in namespace {namespace} has the host {name}, and issuer {issuer} does not grant it"
        ),
        "Create a Route for that host, or ask the issuer's owner for a dns01 or preauthorized solver that lists the namespace",
    )
}

pub fn no_solver(name: &str, issuer: &str) -> Diagnostic {
    let fix = "Ask the issuer's owner to add a solver for that zone, or use another issuer";
    Diagnostic::new(
        NotAllowed,
        format!("Issuer {issuer} does not grant {name}, since none of its solvers matches it"),
        fix,
    )
}

pub fn not_granted(name: &str, namespace: &str, issuer: &str) -> Diagnostic {
    Diagnostic::new(
        NotAllowed,
        format!("Issuer {issuer} does not grant {name} to namespace {namespace}"),
        "Ask the issuer's owner to list the namespace in a solver for that zone, or use another issuer",
    )
}

pub fn not_validated_here(name: &str) -> Diagnostic {
    Diagnostic::new(
        NotAllowed,
        format!("The CA counts {name} as validated, but this namespace has not validated it"),
        "If the CA pre-authorizes it, the issuer's owner must grant it with a preauthorized solver",
    )
}

pub fn token_served_elsewhere(name: &str) -> Diagnostic {
    Diagnostic::new(
        Conflict,
        format!("The CA keeps giving a token for {name} that another namespace's leftover exposer still serves"),
        "Ask an admin to look for a CleanupFailed event, and to delete the object that it names",
    )
}

pub fn held_elsewhere(name: &str, seen: &Diagnostic) -> Diagnostic {
    seen.within(&format!("Another namespace holds {name}, so the self check must pass first"))
}

pub fn clock_skewed(skew: Duration) -> Diagnostic {
    // Round up a little: a wrong time zone measures just under whole hours, which would be shown as an hour less.
    let skew = skew + super::seconds(5);
    Diagnostic::new(
        ClockSkewed,
        format!("The controller's clock is about {} away from the CA's", roughly(skew)),
        "Renewals may come early or late. Check time synchronisation on the controller's nodes",
    )
}

/// Ends a sentence about a certificate.
pub const FROM_STAGING: &str = ". It is from a staging CA, so clients do not trust it";

pub fn expiring(expiry: Time, now: Time) -> Diagnostic {
    let verb = if now < expiry { "expires" } else { "expired" };
    let cause = format!("The certificate {verb} at {expiry} and has not been renewed");
    Diagnostic::new(Expiring, cause, "Fix what keeps it from renewal; `route-acme explain` shows it")
}

pub fn untrusted(issued_by: &str) -> Diagnostic {
    Diagnostic::new(
        Untrusted,
        format!(
            "The certificate, issued by {issued_by}, is kept, but its chain leads to no root that the controller trusts"
        ),
        "If clients do not trust it either, replace it: run `route-acme renew`, or set acme.openshift.io/cert-issuer-name",
    )
}

/// `obstacle` is what prevents the replacement, if anything does.
pub fn revoked_and_not_replaced(serial: &str, obstacle: Option<&Diagnostic>) -> Diagnostic {
    let cause = format!("The certificate with serial {serial} is revoked, and has not been replaced yet");
    match obstacle {
        Some(obstacle) => Diagnostic::new(CertificateRevoked, format!("{cause}. {}", obstacle.cause), &obstacle.fix),
        None => Diagnostic::new(CertificateRevoked, cause, "A new one is being ordered"),
    }
}

pub fn revocation_ended(revocation: &Revocation, issuer: &str, account: &str) -> Diagnostic {
    let (serial, reason) = (&revocation.serial, revocation.reason.unwrap_or_default());
    let text =
        format!("Revoked the certificate with serial {serial}. Reason: {reason}. Issuer: {issuer}. Account: {account}");
    revocation.refusal.as_ref().map_or_else(|| notice(Revoked, text), |why| not_revoked(serial, why))
}

pub fn not_revoked(serial: &str, why: &str) -> Diagnostic {
    let fix = "If it must be, revoke it at the CA that issued it. Then remove it from the annotation acme.openshift.io/revoke or revoke-after-replacing";
    Diagnostic::new(NotAllowed, format!("Serial {serial} cannot be revoked. {why}"), fix)
}

pub fn key_discarded(names: &super::Names) -> Diagnostic {
    let cause =
        format!("The stored key for {names} was discarded, since it was made for an earlier namespace of this name");
    Diagnostic::new(
        KeyDiscarded,
        cause,
        "A new certificate is ordered. If this is a restored cluster, an admin can run `route-acme restore`",
    )
}

/// `what` is the part of the write that did not arrive, and `place` is where it was sent.
pub fn write_was_changed(what: &str, place: &str) -> Diagnostic {
    Diagnostic::new(
        Conflict,
        format!("The API server removes or changes {what} that the controller writes to {place}"),
        "Find the mutating admission webhook or policy that does so, and exempt the controller's service account from it",
    )
}

pub fn write_is_undone(kind: &str, name: &str) -> Diagnostic {
    Diagnostic::new(
        Conflict,
        format!("Something keeps undoing what route-acme writes to {kind} {name}, so it is written ever more slowly"),
        "Find the tool that does so in the audit log, and have it leave the object alone: see docs/tasks/gitops.md",
    )
}

pub fn write_keeps_conflicting() -> Diagnostic {
    Diagnostic::new(
        ClusterError,
        "A write keeps failing with a conflict: the object changes all the time, or another one is in its way",
        "Look for another controller or an admission webhook that acts on it",
    )
}

pub fn not_leading() -> Diagnostic {
    Diagnostic::new(ClusterError, "This replica has lost the Lease", "The replica that holds it takes over")
}

pub fn earlier_exposer_remains(name: &str) -> Diagnostic {
    let cause = format!("An earlier exposer, {name}, is still on the challenge's path");
    Diagnostic::new(
        Conflict,
        cause,
        "It is deleted once nothing uses it. If openshift-acme made it, stop openshift-acme",
    )
}

pub fn exposer_is_deleted(key: &ObjectKey) -> Diagnostic {
    let cause = format!("Something deletes the exposer {key} as soon as it is made");
    Diagnostic::new(Conflict, cause, "Have that tool ignore objects with the label acme.openshift.io/temporary")
}

pub fn deletion_not_watched(key: &ObjectKey) -> Diagnostic {
    Diagnostic::new(
        ClusterError,
        format!("{} {key} is gone, but the controller's watch has not shown that yet", key.kind),
        "It passes within minutes; if it comes again, check the API server and any proxy on the way",
    )
}

pub fn forbidden(verb: &str, resource: &str, namespace: &str) -> Diagnostic {
    Diagnostic::new(
        Forbidden,
        format!("The controller may not {verb} {resource} in namespace {namespace}"),
        "Grant that to its service account; docs/reference.md lists each right",
    )
}

pub fn staging_for_cluster(issuer: &str) -> Diagnostic {
    Diagnostic::new(
        NotAllowed,
        format!("Issuer {issuer} is a staging issuer, and the cluster's own certificates must be trusted"),
        "Create a production issuer, or name one with acme.openshift.io/cert-issuer-name",
    )
}

pub fn untrusted_for_cluster(issued_by: &str) -> Diagnostic {
    Diagnostic::new(
        Untrusted,
        format!(
            "The new certificate, issued by {issued_by}, is not written, since its chain leads to no root that the cluster trusts"
        ),
        "An issuer's caBundle does not count here. Add a private root to the ConfigMap that spec.trustedCA of proxy/cluster names, and install the trust-bundle component. Or name another issuer",
    )
}

pub fn less_trusted_withheld(issued_by: &str, until: Time) -> Diagnostic {
    let cause = format!(
        "The new certificate, issued by {issued_by}, is less trusted than the present one, so it is not written before {until}"
    );
    let fix = "If clients trust its CA, add the root with the trust-bundle component. Otherwise name another issuer with acme.openshift.io/cert-issuer-name";
    Diagnostic::new(Untrusted, cause, fix)
}

pub fn less_trusted_written(issued_by: &str, why: &str) -> Diagnostic {
    let cause = format!(
        "The new certificate, issued by {issued_by}, is less trusted than the earlier one. It was written because {why}"
    );
    Diagnostic::new(Untrusted, cause, "Check that clients trust its CA. If they do not, name another issuer")
}

pub fn no_routers_domain(domain: &str) -> Diagnostic {
    let domain = printable(domain, 253);
    let cause = format!("Its host under {domain} gets no certificate, since no IngressController has that domain");
    Diagnostic::new(
        NotAllowed,
        cause,
        "Remove that entry from status.ingress, or make a Route with that host in spec.host",
    )
}

const AGAINST_HIDING: &str = "Give the host a DNS record of its own, make HTTP-01 work for it, or set allowHidingHosts: true in the dns01 solver";

/// `seen` is why HTTP-01 has failed, if it was tried.
pub fn would_hide_host(name: &str, seen: Option<&Diagnostic>) -> Diagnostic {
    let over_http = seen.map(|seen| format!(" HTTP-01 was tried instead: {}", seen.cause)).unwrap_or_default();
    let cause = format!(
        "{name} exists only through a wildcard, and the TXT record for DNS-01 would take it out of DNS.{over_http}"
    );
    Diagnostic::new(seen.map_or(NotAllowed, |seen| seen.reason), cause, AGAINST_HIDING)
}

pub fn hides_host(name: &str) -> Diagnostic {
    let cause = format!("{name} exists only through a wildcard, so it does not resolve while DNS-01 validates it");
    Diagnostic::new(Disruptive, cause, AGAINST_HIDING)
}

pub fn copies_not_renewed(secret: &ObjectKey, keys: &[&str]) -> Diagnostic {
    let cause = format!(
        "In Secret {}, route-acme does not renew {}, so that keeps the old pair",
        secret.name,
        keys.join(" or ")
    );
    let fix =
        "For keystore.p12, set acme.openshift.io/keystore and keystore-password-secret. Remove what nothing reads";
    Diagnostic::new(Conflict, cause, fix)
}

pub fn chain_not_offered(missed: &MissedChain) -> Diagnostic {
    let offered: Vec<_> = missed.offered.iter().map(|root| quoted(root)).collect();
    let cause = format!(
        "The CA offered no chain to the issuer's preferredChain {}, so its default chain is served",
        quoted(&missed.wanted)
    );
    Diagnostic::new(InvalidIssuer, cause, format!("Remove preferredChain, or name one of: {}", offered.join(", ")))
}

pub fn short_lived_for_cluster() -> Diagnostic {
    Diagnostic::new(
        InvalidIssuer,
        "The certificate is short-lived, and each renewal of the wildcard or of OAuth's certificate restarts the OAuth and console pods",
        "Choose a profile with a longer lifetime, in the issuer or with acme.openshift.io/profile",
    )
}

/// A diagnostic that reports good news, and so has no fix.
pub fn notice(reason: Reason, text: impl AsRef<str>) -> Diagnostic {
    Diagnostic::new(reason, text, "")
}
