//! `doctor`: checks the installation and some hosts, and names a fix for each fault.

mod credentials;
mod hosts;
mod installation;
mod issuers;
mod quota;
mod report;
mod rights;
mod trial;

use std::process::ExitCode;

use anyhow::Context;
use clap::Args;

use self::report::Report;
use super::client::{self, Place};
use super::flags::{self, Network};
use super::output::Format;
use crate::api::targets::settings;
use crate::api::{Resource, annotations, schedule};
use crate::engine::policy::issuer::Preference;
use crate::engine::policy::schedule::Schedules;
use crate::io::dns::Dns;
use crate::io::now;
use crate::model::{Duration, Issuer, normal_host, parse_duration};

/// Check the installation, and each host. Exits with 1 on a fault
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme doctor\n  route-acme doctor shop.example.com -n shop\n  route-acme doctor --issue test.apps.example.com\n  oc exec -n route-acme deploy/openshift-acme -- route-acme doctor"
)]
pub struct Doctor {
    /// Hosts to check, as a Route in the namespace would have them
    #[arg(value_name = "HOST", value_parser = host)]
    hosts: Vec<String>,
    /// Also get a real certificate for each host, with a Route that is deleted afterwards
    #[arg(long, requires = "hosts")]
    issue: bool,
    /// How long --issue waits for each
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    /// [default: the pod's, or where the controller's Deployment is]
    #[arg(long, value_name = "NAME", value_parser = flags::namespace)]
    controller_namespace: Option<String>,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    place: Place,
    #[command(flatten, next_help_heading = "The controller's flags, which its variables set too")]
    network: Network,
}

/// Whether the controller's variable for this flag applies, so that `oc exec` shows the controller's view.
pub fn has_variable(flag: &str) -> bool {
    [
        "nameserver",
        "self-check-port",
        "served-check-port",
        "router-address",
        "deny-cidr",
        "trust-bundle",
        "controller-namespace",
    ]
    .contains(&flag)
}

/// A pasted URL will do.
fn host(typed: &str) -> Result<String, String> {
    let bare = typed.split_once("://").map_or(typed, |(_, rest)| rest).split('/').next().unwrap_or_default();
    normal_host(bare).map_err(|why| format!("expected a DNS name, but {why}"))
}

impl Doctor {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        super::flags::warn_if_unreadable(self.network.trust_bundle.as_deref());
        let ((cluster, namespace), (net, prober)) = (self.place.open().await?, self.network.open()?);
        // With no login, every check would fail for the same reason.
        let own = match cluster.at(Resource::NAMESPACE, "").find(&namespace).await {
            Err(error) if error.is_forbidden() => None,
            found => {
                Some(found?.with_context(|| format!("there is no namespace {namespace}; `oc projects` lists them"))?)
            }
        };
        let given = self
            .controller_namespace
            .clone()
            .filter(|name| !name.is_empty())
            .or_else(|| flags::setting("POD_NAMESPACE"));

        let install = client::find_install(&cluster, given.as_deref(), Some(&namespace)).await;
        let pod = flags::setting("POD_NAME");
        let from = pod.as_ref().map_or_else(|| "this machine".to_owned(), |pod| format!("pod {pod}"));
        let mut report = Report::new(&from, net.nameservers(), self.output.is_none())?;

        let deployment =
            installation::check(&mut report, &cluster, install.as_deref(), &namespace, pod.is_some()).await?;
        let dns = Dns::new(net.clone(), cluster.clone(), None);
        let issuers = issuers::check(
            &mut report,
            &cluster,
            (&net, &dns),
            !self.hosts.is_empty(),
            install.as_deref(),
            &namespace,
            deployment.as_ref(),
        )
        .await?;
        let schedule = own.as_ref().map(schedule::read);
        let named = own.as_ref().and_then(|it| annotations::object_name(it, annotations::ISSUER).ok()?);
        let by_default = || Preference { named: named.as_deref(), ..Preference::default() };
        let issuer = issuers.choose(&by_default()).map(|taken| &taken.issuer.schedule);
        if let Some(pause) = (Schedules { target: None, namespace: schedule.as_ref(), issuer }).pause(now()) {
            let notice = pause.notice();
            report.warning("Pause", notice.cause, &notice.fix)?;
        }
        for problem in own.iter().flat_map(settings::faults_of_namespace) {
            report.problem("Namespace", &problem)?;
        }
        // Whoever may list the whole cluster is told of all of it.
        let mut unserved = super::unserved::find(&cluster, "").await?;
        if unserved.is_empty() {
            unserved = super::unserved::find(&cluster, &namespace).await?;
        }
        for problem in unserved {
            report.warning("Kind", problem.cause, &problem.fix)?;
        }
        let labels = own.map(|found| found.metadata.labels);
        let mut lookup = hosts::Lookup {
            router_addresses: hosts::router_addresses(&cluster, &net, &namespace).await,
            net: &net,
            dns: &dns,
            port: self.network.self_check_port,
            namespace: &namespace,
            labels: labels.as_ref(),
            issuer: None,
        };
        for host in &self.hosts {
            let has_solver = |issuer: &Issuer| lookup.solvers(issuer, host).1.is_empty();
            lookup.issuer = issuers.choose(&Preference { has_solver: Some(&has_solver), ..by_default() });
            lookup.check(&mut report, host).await?;
            if self.issue && !trial::run(&mut report, &cluster, &prober, (&namespace, host), self.timeout).await? {
                break;
            }
        }
        report.finish(self.output, install.as_deref().filter(|_| pod.is_none() && !self.hosts.is_empty()))
    }
}
