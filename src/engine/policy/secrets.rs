//! Which Secrets we may write.

use crate::model::text::quoted;
use crate::model::{
    Delivery, Diagnostic, Kind, Names, ObjectKey, Reason, SecretManager, Target, Time, TlsSecret, Want,
};

#[derive(Debug, PartialEq)]
pub enum Access {
    /// The Secret is ours or nobody's. What it holds may be adopted.
    Own,
    /// The Secret is someone else's, and `replace` or a ReferenceGrant says to overwrite it.
    /// Its pair is never adopted, since that would show the key to someone who may only edit the target.
    Taken,
    Conflict(Diagnostic),
}

/// What is known of a Secret beyond its own content.
#[derive(Clone, Default)]
pub struct SecretUsage {
    /// Another object that uses the Secret, and one of its hosts that our certificate would not cover.
    pub lost_name: Option<(ObjectKey, String)>,
    /// Whether our certificate would drop one of the Secret's names, and the cache is too full to tell who needs it.
    pub may_lose_name: bool,
    /// Whether something has put back what we overwrote.
    pub undone: bool,
    /// Whether a target that wants the Secret says `replace`.
    pub replace: bool,
}

/// Finds a user of the Secret, and a host that the present certificate covers but `ours` does not.
/// `users` are the objects that take a certificate from the Secret, each with its hosts.
///
/// A user with a wildcard for a host, or with none, serves whichever of the certificate's names fit. That does not
/// count if `was_ordered`, since our certificate has only the names that targets ask for, and follows them.
pub fn lost_name<'a>(
    secret: &TlsSecret,
    was_ordered: bool,
    ours: &Names,
    mut users: impl Iterator<Item = (&'a ObjectKey, &'a Names)>,
    now: Time,
) -> Option<(ObjectKey, String)> {
    let held = secret.certificate.as_ref().filter(|held| now < held.not_after)?;
    let dropped: Vec<_> = held.names.iter().filter(|name| !was_ordered && !ours.cover_name(name)).collect();
    users.find_map(|(user, hosts)| {
        let named = hosts.iter().find(|host| held.names.cover_name(host) && !ours.cover_name(host));
        // A Gateway's wildcard matches any number of labels.
        let fits = |name: &&String| {
            hosts.is_empty() || name.match_indices('.').any(|(dot, _)| hosts.has(&format!("*{}", &name[dot..])))
        };
        Some((user.clone(), named.or_else(|| dropped.iter().copied().find(fits))?.clone()))
    })
}

pub fn access(key: &ObjectKey, secret: &TlsSecret, (target, want): (&Target, &Want), around: &SecretUsage) -> Access {
    let is_elsewhere = want.delivery == Delivery::GrantedSecret;
    let or_replace =
        if is_elsewhere { "" } else { "To overwrite it, set the annotation acme.openshift.io/replace to \"true\"" };
    let conflict = |why: &str, fix: &str| {
        Access::Conflict(Diagnostic::new(Reason::Conflict, format!("Secret {} is left alone: {why}", key.name), fix))
    };
    let is_named_in_spec = match want.delivery {
        Delivery::SharedSecret | Delivery::GrantedSecret => true,
        Delivery::External => target.tls.external.as_ref() == Some(&key.name) && !target.by_namespace,
        Delivery::Inline | Delivery::OwnSecret | Delivery::Cluster { .. } => false,
    };
    let someone_elses = match &secret.manager {
        SecretManager::Unwritable(why) => return conflict(why, "Name another Secret"),
        SecretManager::Us => None,
        SecretManager::Other(why) => Some(why.as_str()),
        SecretManager::Backup(_) => Some("it keeps a certificate that was replaced"),
        // openshift-acme marked its Secrets only by making the Route their owner.
        SecretManager::Nobody if secret.owner.as_ref() == Some(&target.preconditions.uid) => None,
        SecretManager::Nobody if is_named_in_spec && secret.owner.is_none() => None,
        SecretManager::Nobody => Some("route-acme did not make it"),
    };
    match (someone_elses, &around.lost_name) {
        _ if around.undone => conflict(
            "another tool has undone what route-acme wrote to it",
            "Name another Secret, or stop that tool and delete this Secret",
        ),
        (None, None) if !secret.holds_foreign_pair && !around.may_lose_name => {
            if is_elsewhere {
                Access::Taken
            } else {
                Access::Own
            }
        }
        _ if around.replace && !is_elsewhere => Access::Taken,
        (Some(why), _) if secret.manager.is_cert_manager() => conflict(
            why,
            &format!("Move it with `route-acme migrate cert-manager`, or name another Secret. {or_replace}"),
        ),
        (Some(why), _) => conflict(why, &format!("Stop whatever manages it, or name another Secret. {or_replace}")),
        (None, Some((user, name))) => conflict(
            &format!(
                "{} {} uses it for {name}, which the new certificate would not have",
                user.kind,
                quoted(&user.name)
            ),
            &match (want.delivery, user.kind) {
                _ if *user == target.key => {
                    format!("Name another Secret for the hosts that are to get a certificate. {or_replace}")
                }
                (Delivery::SharedSecret, kind) if kind != Kind::ROUTE => {
                    format!("Annotate that {kind} too, or name another Secret. {or_replace}")
                }
                _ => format!(
                    "Name another Secret, or keep this one filled with an AcmeCertificate for all its hosts. {or_replace}"
                ),
            },
        ),
        (None, None) if around.may_lose_name => conflict(
            "it has other names too, and the namespace has too many hosts to tell which object needs them",
            &format!("Name another Secret. {or_replace}"),
        ),
        (None, None) => conflict("someone else has written to it", &format!("Name another Secret. {or_replace}")),
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::Kind;

    fn secret(manager: SecretManager, owner: Option<&str>) -> TlsSecret {
        let wildcard = with(certificate("1", 0., 90.), |it| it.names = names(&["*.example.com"]));
        TlsSecret {
            added: None,
            copies: Default::default(),
            preconditions: preconditions("secret"),
            manager,
            owner: owner.map(Into::into),
            certificate: Some(wildcard.into()),
            has_key: true,
            taken: false,
            holds_foreign_pair: false,
        }
    }

    fn blog() -> ObjectKey {
        ObjectKey::new(Kind::INGRESS, "shop", "blog")
    }

    #[test]
    fn a_secret_is_written_only_if_it_is_ours_or_nobodys_or_replace_says_so() {
        use Delivery::{OwnSecret, SharedSecret};
        use SecretManager::{Backup, Nobody, Other, Unwritable, Us};
        let (alone, helm) = (SecretUsage::default, || secret(Other("Helm manages it".into()), None));
        let relied_on = || SecretUsage { lost_name: Some((blog(), "blog.example.com".into())), ..alone() };
        let undone = || SecretUsage { undone: true, ..alone() };
        let put_back = with(secret(Us, None), |it| it.holds_foreign_pair = true);
        // What the answer says without `replace`, and with it.
        for (case, secret, delivery, around, want) in [
            ("one with our label is ours", secret(Us, None), OwnSecret, alone(), ["Own", "Own"]),
            ("one that another tool manages is not", helm(), SharedSecret, alone(), ["Helm manages it", "Taken"]),
            (
                "one that the Route owns is openshift-acme's",
                secret(Nobody, Some("route")),
                OwnSecret,
                alone(),
                ["Own"; 2],
            ),
            (
                "a Route does not take an unmarked one",
                secret(Nobody, None),
                OwnSecret,
                alone(),
                ["did not make", "Taken"],
            ),
            ("an Ingress does", secret(Nobody, None), SharedSecret, alone(), ["Own"; 2]),
            ("but not a Route's", secret(Nobody, Some("other")), SharedSecret, alone(), ["did not make", "Taken"]),
            (
                "nor one whose other user would lose a name",
                secret(Nobody, None),
                SharedSecret,
                relied_on(),
                ["blog", "Taken"],
            ),
            ("that goes for our own too", secret(Us, None), SharedSecret, relied_on(), ["blog", "Taken"]),
            (
                "nor one that a user we cannot see may need",
                secret(Nobody, None),
                SharedSecret,
                SecretUsage { may_lose_name: true, ..alone() },
                ["too many hosts", "Taken"],
            ),
            (
                "a backup is left alone",
                secret(Backup(Box::new(crate::model::Backup { of: String::new(), made: day(0.) })), None),
                SharedSecret,
                alone(),
                ["was replaced", "Taken"],
            ),
            ("a pair put into a taken one is not ours", put_back, OwnSecret, alone(), ["someone else", "Taken"]),
            ("a write that was undone is not made again", secret(Nobody, None), SharedSecret, undone(), ["undone"; 2]),
            (
                "nothing overwrites an immutable one",
                secret(Unwritable("immutable".into()), None),
                OwnSecret,
                alone(),
                ["immutable"; 2],
            ),
        ] {
            let target = target(delivery);
            for (replace, want) in [false, true].into_iter().zip(want) {
                let around = SecretUsage { replace, ..around.clone() };
                let answer = access(&target.key.secret_beside("tls"), &secret, (&target, &target.wants[0]), &around);
                assert!(format!("{answer:?}").contains(want), "{case}, with replace {replace}: {answer:?}");
            }
        }
    }

    #[test]
    fn another_user_loses_only_a_name_that_it_has_now() {
        for (case, host, today, lost) in [
            ("a host under the wildcard is lost", "blog.example.com", 10., true),
            ("one that our certificate has too is not", HOST, 10., false),
            ("one that the wildcard never covered is not", "example.org", 10., false),
            ("nothing is lost once the wildcard has expired", "blog.example.com", 90., false),
        ] {
            let (user, hosts, secret) = (blog(), names(&[host]), secret(SecretManager::Nobody, None));
            let found = lost_name(&secret, false, &key().names, [(&user, &hosts)].into_iter(), day(today));
            assert_eq!(found, lost.then(|| (blog(), host.to_owned())), "{case}");
        }
    }

    #[test]
    fn a_user_with_a_wildcard_or_no_host_keeps_the_names_of_a_certificate_that_we_did_not_order() {
        let (www, deep) = ("www.example.com", "a.b.example.com");
        for (case, hosts, other_name, was_ordered, is_lost) in [
            ("no host stands for every name", &[][..], www, false, true),
            ("a wildcard among them too", &[], "*.example.org", false, true),
            ("but not for one that we keep", &[], HOST, false, false),
            ("a wildcard stands for those under it", &["*.example.com"], www, false, true),
            ("at any depth", &["*.example.com"], deep, false, true),
            ("and for no others", &["*.example.com"], "example.com", false, false),
            ("our own certificate follows its targets", &[], www, true, false),
            ("unless a user names the host", &[www], www, true, true),
        ] {
            let held = with(certificate("1", 0., 90.), |it| it.names = names(&[HOST, other_name]));
            let secret = with(secret(SecretManager::Nobody, None), |it| it.certificate = Some(held.into()));
            let (user, hosts) = (blog(), names(hosts));
            let found = lost_name(&secret, was_ordered, &key().names, [(&user, &hosts)].into_iter(), day(10.));
            assert_eq!(found, is_lost.then(|| (blog(), other_name.to_owned())), "{case}");
        }
    }
}
