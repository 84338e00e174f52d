//! What ReferenceGrants let a Gateway do with Secrets in other namespaces.

use super::{Delivery, Diagnostic, ObjectKey, Reason, Target, Want};

/// A ReferenceGrant from Gateways to Secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// The namespace of the grant, and so of the Secrets that it covers.
    pub namespace: String,
    pub from_namespaces: Vec<String>,
    /// An empty name stands for every Secret.
    pub secrets: Vec<String>,
    pub allows_write: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretPermission {
    Nothing,
    Use,
    Write,
}

impl SecretPermission {
    pub fn by<'a>(grants: impl IntoIterator<Item = &'a Grant>, gateway: &ObjectKey, secret: &ObjectKey) -> Self {
        if secret.namespace == gateway.namespace {
            return Self::Write;
        }
        let permissions =
            grants.into_iter().filter(|grant| *grant.namespace == *secret.namespace).filter_map(|grant| {
                let has = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
                let (is_named, is_for_all) = (has(&grant.secrets, &secret.name), has(&grant.secrets, ""));
                let permission = if is_named && grant.allows_write { Self::Write } else { Self::Use };
                (has(&grant.from_namespaces, &gateway.namespace) && (is_named || is_for_all)).then_some(permission)
            });
        permissions.max().unwrap_or(Self::Nothing)
    }
}

impl Target {
    /// The Secrets in other namespaces that the target names, and may use only with a ReferenceGrant.
    pub fn secrets_needing_grants(&self) -> impl Iterator<Item = &ObjectKey> {
        let wanted = self.wants.iter().filter(|want| want.delivery == Delivery::GrantedSecret);
        let used = self.relies_on.iter().map(|(secret, _)| secret).filter(|it| it.namespace != self.key.namespace);
        wanted.flat_map(|want| &want.secret).chain(used)
    }

    /// Removes the Secrets that the grants do not allow. A target is first decoded as if all were allowed.
    pub fn restrict(&mut self, permission: impl Fn(&ObjectKey) -> SecretPermission) {
        let used = std::mem::take(&mut self.relies_on).into_iter();
        self.relies_on = used.filter(|(secret, _)| permission(secret) >= SecretPermission::Use).collect();
        let refusal = |want: &Want| {
            let secret = want.secret.as_ref().filter(|_| want.delivery == Delivery::GrantedSecret)?;
            let grants = match permission(secret) {
                SecretPermission::Write => return None,
                SecretPermission::Use => "its ReferenceGrant lets the Gateway use it, but does not let",
                SecretPermission::Nothing => "no ReferenceGrant there lets",
            };
            let cause = format!(
                "The listener for {} gets no certificate: Secret {secret} is in another namespace, and {grants} route-acme write it",
                want.names
            );
            let fix = "Name a Secret in the Gateway's namespace, or ask for a ReferenceGrant that names this one and has the annotation acme.openshift.io/allow-write=true";
            Some(Diagnostic::new(Reason::NotAllowed, cause, fix))
        };
        let faults: Vec<_> = self.wants.iter().filter_map(refusal).collect();
        if faults.is_empty() {
            return;
        }
        let refused: Vec<_> = self.wants.extract_if(.., |want| refusal(want).is_some()).collect();
        // The Gateway's owner learns when such a Secret expires only if the Gateway may use it.
        let usable = |secret: &ObjectKey| permission(secret) >= SecretPermission::Use;
        let refused = refused.into_iter().map(|want| Want { secret: want.secret.filter(usable), ..want });
        self.extras.get_or_insert_default().left_out.extend(refused);
        let sites = self.sites.take().unwrap_or_default().into_iter();
        self.sites =
            Some(sites.filter(|site| self.wants.iter().any(|want| want.names.cover_name(&site.host))).collect());
        self.add_faults(faults);
    }
}

#[cfg(test)]
mod tests {
    use super::SecretPermission::{Nothing, Use, Write};
    use super::*;
    use crate::model::Kind;

    #[test]
    fn only_a_grant_that_names_the_secret_can_allow_writing() {
        let grant = |namespace: &str, from: &str, secret: &str, allows_write| Grant {
            namespace: namespace.into(),
            from_namespaces: vec![from.into()],
            secrets: vec![secret.into()],
            allows_write,
        };
        let (gateway, secret) =
            (ObjectKey::new(Kind::ROUTE, "shop", "web"), ObjectKey::new(Kind::TlsSecret, "vault", "tls"));
        for (case, grant, expected) in [
            ("by name, with allow-write", grant("vault", "shop", "tls", true), Write),
            ("without it", grant("vault", "shop", "tls", false), Use),
            ("for all Secrets", grant("vault", "shop", "", true), Use),
            ("for another Secret", grant("vault", "shop", "other", true), Nothing),
            ("to another namespace", grant("vault", "blog", "tls", true), Nothing),
            ("made in another namespace", grant("shop", "shop", "tls", true), Nothing),
        ] {
            assert_eq!(SecretPermission::by([&grant], &gateway, &secret), expected, "{case}");
        }
    }
}
