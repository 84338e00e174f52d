//! What the served check makes of the certificates that it is shown, and when it believes them.

use crate::model::text::quoted;
use crate::model::{
    Certificate, Delivery, Diagnostic, Duration, Endpoint, EndpointResult, Handshakes, ObjectKey, Presented, Reason,
    Time, is_wildcard, minutes, seconds,
};

/// Routers reload at most every 5 s, so a check before this would mostly see the old certificate.
pub const FIRST_CHECK_AFTER: Duration = seconds(8);
const MISMATCHES_BELIEVED: u32 = 3;
pub const MATCHES_BELIEVED: u32 = 3;
/// How long a mismatch stands while its endpoint cannot be reached. A restart of that server takes less.
pub const LAPSES_AFTER: Duration = seconds(60);

/// What should be presented for one host.
pub struct Expected<'a> {
    pub certificate: &'a Certificate,
    pub delivery: Delivery,
    /// Whether a serial number is that of a certificate which this one has replaced.
    pub has_replaced: &'a dyn Fn(&str) -> bool,
    /// Whether a fingerprint is that of a working pair which another managed target on the host keeps.
    pub is_siblings: &'a dyn Fn(&str) -> bool,
}

/// Judges what one endpoint presented. Also returns the certificate behind the result, if it is not the expected one.
pub fn judge<'h>(seen: &'h Handshakes, expected: &Expected<'_>, now: Time) -> (EndpointResult, Option<&'h Presented>) {
    let is_cdns = |other: &Presented| {
        let certificate = &other.certificate;
        let is_valid =
            !certificate.self_signed && now < certificate.not_after && certificate.names.cover_name(&seen.host);
        seen.endpoint == Endpoint::Public
            && is_valid
            && !other.is_generated_default()
            && !(expected.has_replaced)(&certificate.serial)
    };
    let mut others = seen.presented.iter().filter(|Presented { certificate, .. }| {
        certificate.fingerprint != expected.certificate.fingerprint
            && ((expected.has_replaced)(&certificate.serial) || !(expected.is_siblings)(&certificate.fingerprint))
    });
    match (others.clone().find(|other| !is_cdns(other)), others.next()) {
        (Some(wrong), _) => (EndpointResult::NotServed, Some(wrong)),
        (None, Some(valid)) => (EndpointResult::OtherValidCertificate, Some(valid)),
        (None, None) if seen.presented.is_empty() => (EndpointResult::Unreachable, None),
        (None, None) => (EndpointResult::Served, None),
    }
}

/// How long a mismatch may last before it is reported. The kubelet takes up to two minutes to refresh a mounted Secret,
/// and some ingress controllers take as long to load one.
pub fn patience(delivery: Delivery) -> Duration {
    match delivery {
        Delivery::Inline | Delivery::External => seconds(14),
        Delivery::OwnSecret | Delivery::SharedSecret | Delivery::GrantedSecret => seconds(150),
        // OpenShift's operators restart one node's pods after the other, which takes 20 minutes for the API server.
        Delivery::Cluster { .. } => minutes(45),
    }
}

pub fn is_believed(mismatches: u32, lasted: Duration, delivery: Delivery) -> bool {
    mismatches >= MISMATCHES_BELIEVED && lasted >= patience(delivery)
}

/// The wait before the next check: short while a mismatch is new, and longer the longer it has `lasted`.
pub fn recheck_after(lasted: Duration) -> Duration {
    (lasted / 16).clamp(seconds(3), seconds(60))
}

/// Explains why the endpoint presents another certificate. `sibling` is another target on the host that holds it.
pub fn diagnose(
    seen: &Handshakes,
    other: &Presented,
    expected: &Expected<'_>,
    sibling: Option<&ObjectKey>,
) -> Diagnostic {
    let is_earlier = (expected.has_replaced)(&other.certificate.serial);
    let is_default = other.is_generated_default() || other.certificate.names.iter().any(|name| is_wildcard(name));
    let (cause, fix) = match (sibling, expected.delivery) {
        (Some(sibling), _) => (
            format!("{} {} has the same host and holds that one", sibling.kind, quoted(&sibling.name)),
            "A router has one certificate for each host: annotate that object too, or remove its certificate",
        ),
        (None, Delivery::OwnSecret) => (
            if is_earlier {
                "The pod has not reloaded the renewed certificate"
            } else {
                "The pod does not use the Secret"
            }
            .to_owned(),
            "Mount the Secret without subPath, and restart the pod or have it reload the files when they change",
        ),
        (None, Delivery::Cluster { .. }) => {
            ("OpenShift's operators have not rolled it out".to_owned(), "Read `oc get clusteroperators`")
        }
        _ if is_earlier => (
            "That is the earlier certificate".to_owned(),
            "Check that every replica of the router or ingress controller reloads, and read its log",
        ),
        _ if seen.endpoint == Endpoint::Public && !other.is_generated_default() => (
            "That one is not valid for the host".to_owned(),
            "Check that DNS leads to the router, or give the server in front of it a valid certificate",
        ),
        _ if is_default => (
            "That looks like the router's default certificate".to_owned(),
            "Read the router's log to see why it has not loaded this one",
        ),
        _ => (
            "No other object in this namespace was found to hold it".to_owned(),
            "Look for an object with the same host in another namespace, and read the router's log",
        ),
    };
    let (endpoint, host) = (&seen.endpoint, &seen.host);
    Diagnostic::new(
        Reason::NotServed,
        format!("For {host}, the {endpoint} presents another certificate ({other}). {cause}"),
        fix,
    )
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::Kind;

    fn presented(serial: &str, edit: fn(&mut Presented)) -> Presented {
        with(
            Presented { certificate: certificate(serial, 0., 90.), issued_by: "CN=Some CA".into(), names_left_out: 0 },
            edit,
        )
    }

    fn seen(endpoint: Endpoint, presented: Vec<Presented>) -> Handshakes {
        Handshakes { host: HOST.into(), endpoint, presented }
    }

    #[test]
    fn another_certificate_is_a_fault_except_a_valid_one_at_the_public_address() {
        use EndpointResult::*;
        let (router, public) = (|| Endpoint::Router("default".into()), || Endpoint::Public);
        let (ours, other) = (|| presented("ours", |_| ()), |edit| vec![presented("other", edit)]);
        for (case, endpoint, presented, want) in [
            ("our certificate is served", router(), vec![ours()], Served),
            ("no handshake says nothing", router(), vec![], Unreachable),
            ("another valid one at a router is a fault", router(), other(|_| ()), NotServed),
            ("so is one replica that lags", router(), vec![ours(), presented("earlier", |_| ())], NotServed),
            ("another valid one at the public address is a CDN's", public(), other(|_| ()), OtherValidCertificate),
            ("the one that we replaced is not", public(), vec![presented("earlier", |_| ())], NotServed),
            ("nor is an expired one", public(), other(|it| it.certificate.not_after = day(5.)), NotServed),
            ("nor a self-signed one", public(), other(|it| it.certificate.self_signed = true), NotServed),
            ("nor one for another host", public(), other(|it| it.certificate.names = names(&["a.b"])), NotServed),
            (
                "nor OpenShift's own default",
                public(),
                other(|it| it.issued_by = "CN=ingress-operator@1".into()),
                NotServed,
            ),
        ] {
            let (certificate, has_replaced) = (&ours().certificate, &|serial: &str| serial == "earlier");
            let expected = Expected { certificate, delivery: Delivery::Inline, has_replaced, is_siblings: &|_| false };
            assert_eq!(judge(&seen(endpoint, presented), &expected, day(10.)).0, want, "{case}");
        }
    }

    #[test]
    fn mismatches_are_believed_once_a_reload_cannot_explain_them() {
        for (case, mismatches, lasted, delivery, want) in [
            ("a router gets some seconds", 4, 12, Delivery::Inline, false),
            ("and no more", 5, 15, Delivery::Inline, true),
            ("two mismatches are too few, however far apart", 2, 900, Delivery::Inline, false),
            ("a pod gets the time that the kubelet needs", 30, 120, Delivery::OwnSecret, false),
            ("and then no more", 30, 150, Delivery::OwnSecret, true),
        ] {
            assert_eq!(is_believed(mismatches, seconds(lasted), delivery), want, "{case}");
        }
    }

    #[test]
    fn the_cause_is_named_where_it_can_be_found() {
        use Delivery::{Inline, OwnSecret};
        let api = ObjectKey::new(Kind::ROUTE, "shop", "api");
        let wildcard = presented("other", |it| it.certificate.names = names(&["*.example.com"]));
        let (other, earlier) = (|| presented("other", |_| ()), || presented("earlier", |_| ()));
        for (other, delivery, sibling, words) in [
            (other(), Inline, Some(&api), "Route \"api\" has the same host"),
            (earlier(), OwnSecret, None, "pod has not reloaded"),
            (other(), OwnSecret, None, "pod does not use the Secret"),
            (earlier(), Inline, None, "the earlier certificate"),
            (wildcard, Inline, None, "default certificate"),
            (other(), Inline, None, "No other object"),
        ] {
            let (certificate, has_replaced) = (&certificate("ours", 0., 90.), &|serial: &str| serial == "earlier");
            let at_router = seen(Endpoint::Router("default".into()), Vec::new());
            let problem = diagnose(
                &at_router,
                &other,
                &Expected { certificate, delivery, has_replaced, is_siblings: &|_| false },
                sibling,
            );
            assert!(problem.cause.contains(words), "{problem}");
        }
    }
}
