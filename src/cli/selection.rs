//! The flags that decide which objects are an install's.

use arcstr::ArcStr;
use clap::Args;
use strum::VariantArray;

use super::deployment::Deployment;
use super::flags::{boolean, count, namespace, word};
use crate::api::{Decoder, annotations};
use crate::engine::Config;
use crate::io::cluster::watch::Scope;
use crate::model::{AskedDelivery, TargetKind};

/// For `run` and `plan` alike.
#[derive(Args, Default)]
pub struct Selection {
    /// The controller's own namespace, where it keeps keys and shared issuers [default: for run, the pod's or the context's; for plan, where its Deployment is]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    pub controller_namespace: Option<String>,
    /// Serve only these namespaces
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = namespace)]
    pub namespace: Vec<String>,
    /// Leave these namespaces alone
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = namespace)]
    exclude_namespace: Vec<String>,
    /// Manage Ingresses too
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = boolean, action = clap::ArgAction::Set)]
    ingress: Option<bool>,
    /// Count only these routers' admission and hosts
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = word)]
    router_name: Vec<String>,
    #[arg(long, value_name = "KEY")]
    #[arg(help = format!("The annotation that asks for a certificate [default: {}]", annotations::TLS_ACME))]
    annotation: Option<String>,
    #[arg(long, value_name = "COUNT", value_parser = count, help = format!(
        "Past this many names, a namespace gets no new certificate; those that it has still renew [default: {}]",
        Config::MAX_NAMES
    ))]
    max_names_per_namespace: Option<usize>,
    /// Order nothing for a Route that its routers' trusted default certificate covers
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = boolean, action = clap::ArgAction::Set)]
    use_default_certificate: Option<bool>,
    /// Manage Gateways too
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = boolean, action = clap::ArgAction::Set)]
    gateway: Option<bool>,
    /// Manage the certificates of the IngressControllers, the API server, the console and OAuth too
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = boolean, action = clap::ArgAction::Set)]
    cluster_certificates: Option<bool>,
    /// Ignore the issuers in tenants' namespaces
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = boolean, action = clap::ArgAction::Set)]
    shared_issuers_only: Option<bool>,
    /// secret keeps keys out of all Routes that do not say otherwise [default: inline]
    #[arg(long, value_name = "WHERE", value_parser = delivery)]
    default_delivery: Option<AskedDelivery>,
    /// The most new certificates that a namespace gets from shared issuers in a week; renewals do not count
    #[arg(long, value_name = "COUNT", value_parser = count)]
    max_new_certificates_per_namespace: Option<usize>,
}

fn delivery(typed: &str) -> Result<AskedDelivery, &'static str> {
    typed.trim().to_lowercase().parse().map_err(|_| "expected inline or secret")
}

impl Selection {
    /// Takes from a running controller each flag that the user has left out, except those that name namespaces.
    pub fn complete_from(&mut self, running: &Deployment) {
        for (name, switch) in [
            ("ingress", &mut self.ingress),
            ("gateway", &mut self.gateway),
            ("cluster-certificates", &mut self.cluster_certificates),
            ("shared-issuers-only", &mut self.shared_issuers_only),
            ("use-default-certificate", &mut self.use_default_certificate),
        ] {
            switch.get_or_insert(running.is_on(name));
        }
        for (name, most) in [
            ("max-names-per-namespace", &mut self.max_names_per_namespace),
            ("max-new-certificates-per-namespace", &mut self.max_new_certificates_per_namespace),
        ] {
            *most = most.or_else(|| count(running.flag(name).last()?).ok());
        }
        self.default_delivery =
            self.default_delivery.or_else(|| delivery(running.flag("default-delivery").last()?).ok());
        if self.router_name.is_empty() {
            self.router_name = running.flag("router-name");
        }
        self.annotation = self.annotation.take().or_else(|| running.as_typed("annotation").pop());
    }

    pub fn config(&self, install: &str) -> Config {
        Config {
            max_names: self.max_names_per_namespace.unwrap_or(Config::MAX_NAMES),
            use_default_certificate: self.use_default_certificate,
            shared_issuers_only: self.shared_issuers_only == Some(true),
            max_new_certificates: self.max_new_certificates_per_namespace,
            ..Config::new(install)
        }
    }

    pub fn decoder(&self, install: &str) -> Decoder {
        let routers = self.router_name.iter().filter(|name| !name.is_empty()).cloned().collect();
        let is_managed = |kind: &TargetKind| match kind {
            TargetKind::Route | TargetKind::AcmeCertificate => true,
            TargetKind::Gateway => self.gateway == Some(true),
            TargetKind::IngressController | TargetKind::APIServer | TargetKind::IngressConfig => {
                self.cluster_certificates == Some(true)
            }
            TargetKind::Ingress => self.ingress == Some(true),
        };
        let kinds = TargetKind::VARIANTS.iter().copied().filter(is_managed).collect();
        Decoder {
            annotation: self.annotation.as_deref().unwrap_or(annotations::TLS_ACME).trim().to_owned(),
            routers,
            kinds,
            shared_issuers_only: self.shared_issuers_only == Some(true),
            default_delivery: self.default_delivery.unwrap_or_default(),
            ..Decoder::new(install)
        }
    }

    /// Fails if the flags contradict each other.
    pub fn check(&self) -> anyhow::Result<()> {
        let scope = self.scope();
        anyhow::ensure!(
            scope.namespaces.is_empty() || scope.namespaces.iter().any(|name| !scope.excluded.contains(name)),
            "--exclude-namespace leaves none of the namespaces that --namespace names"
        );
        let is_needed = |name: &ArcStr| {
            [
                "openshift-ingress",
                "openshift-ingress-operator",
                "openshift-config",
                "openshift-console",
                "openshift-authentication",
            ]
            .contains(&&**name)
        };
        anyhow::ensure!(
            self.cluster_certificates != Some(true)
                || (scope.namespaces.is_empty() && !scope.excluded.iter().any(is_needed)),
            "--cluster-certificates needs a cluster-wide install that serves OpenShift's own namespaces; remove --namespace, and those from --exclude-namespace"
        );
        Ok(())
    }

    pub fn scope(&self) -> Scope {
        let names = |given: &[String]| {
            let mut names: Vec<ArcStr> =
                given.iter().filter(|name| !name.is_empty()).map(|name| name.as_str().into()).collect();
            names.sort();
            names.dedup();
            names
        };
        Scope { namespaces: names(&self.namespace), excluded: names(&self.exclude_namespace) }
    }
}
