//! Reading flags and the variables that stand for them.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use clap::Args;
use ipnet::IpNet;

use crate::io::net::{AddressGuard, DEFAULT_DENIED, Net};
use crate::io::probe::{Prober, RouterAddress};
use crate::model::is_dns_label;

const PREFIX: &str = "ROUTE_ACME_";
const PREDECESSOR_PREFIX: &str = "OPENSHIFT_ACME_CONTROLLER_";

pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_in_pod() -> bool {
    setting("KUBERNETES_SERVICE_HOST").or_else(|| setting("POD_NAME")).is_some()
}

pub fn variable_names(flag: &str) -> [String; 2] {
    [PREFIX, PREDECESSOR_PREFIX].map(|prefix| format!("{prefix}{}", flag.to_uppercase().replace('-', "_")))
}

/// The variable that is set for this flag: ours, or else openshift-acme's.
pub fn variable(flag: &str) -> Option<String> {
    variable_names(flag).into_iter().find(|name| setting(name).is_some())
}

pub fn with_variables(command: clap::Command) -> clap::Command {
    with_variables_for(command, |_| true)
}

pub fn with_variables_for(command: clap::Command, has_one: fn(&str) -> bool) -> clap::Command {
    command.mut_args(|argument| {
        let Some(flag) = argument.get_long().filter(|flag| has_one(flag)) else { return argument };
        let [ours, _] = variable_names(flag);
        match variable(flag) {
            Some(name) => argument.env(name).hide_env_values(true),
            // One that is set but empty counts as unset.
            None if std::env::var_os(&ours).is_some() => argument,
            None => argument.env(ours).hide_env_values(true),
        }
    })
}

/// openshift-acme also took the flags of its log library. They are accepted and mean nothing.
pub fn with_log_library_flags(command: clap::Command) -> clap::Command {
    let switches = ["logtostderr", "alsologtostderr", "skip_headers", "skip_log_headers", "add_dir_header"];
    let valued = ["vmodule", "stderrthreshold", "log_dir", "log_file", "log_file_max_size", "log_backtrace_at"];
    let hidden = |name: &'static str| clap::Arg::new(name).long(name).hide(true);
    command.args(switches.map(|name| hidden(name).num_args(0..=1).require_equals(true))).args(valued.map(hidden))
}

/// How the controller, or `doctor`, reaches hosts.
#[derive(Args)]
pub struct Network {
    /// Resolves hosts, CAs and DNS providers [default: the system's]
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',', value_parser = nameserver)]
    nameserver: Vec<SocketAddr>,
    /// For a CA that does not use port 80
    #[arg(long, value_name = "PORT", default_value_t = 80)]
    pub self_check_port: u16,
    /// Where the served check connects, at routers and public addresses
    #[arg(long, value_name = "PORT", default_value_t = 443, value_parser = port)]
    served_check_port: u16,
    /// Where to ask a router directly [default: router-internal-<ROUTER>.openshift-ingress.svc]
    #[arg(long, value_name = "[ROUTER=]HOST[:PORT]", value_delimiter = ',', value_parser = router_address)]
    router_address: Vec<RouterAddress>,
    /// Never connect to these ranges for a tenant's host or issuer. Link-local and cloud metadata addresses are denied too, unless this is `none`
    #[arg(long, value_name = "CIDR", value_delimiter = ',', default_values = DEFAULT_DENIED, value_parser = range)]
    deny_cidr: Vec<Range>,
    /// More roots to trust, as PEM
    #[arg(long, value_name = "FILE")]
    pub trust_bundle: Option<PathBuf>,
}

/// For the commands that keep no log, where the controller would say this.
pub fn warn_if_unreadable(trust_bundle: Option<&Path>) {
    if let Some((path, Err(error))) = trust_bundle.map(|path| (path, std::fs::read(path))) {
        super::output::warn(&format!(
            "--trust-bundle {} is left out, since it cannot be read: {error}",
            path.display()
        ));
    }
}

impl Network {
    pub fn open(&self) -> anyhow::Result<(Net, Prober)> {
        let guard = AddressGuard::new(self.deny_cidr.iter().filter_map(|range| range.0).collect());
        let net = Net::new(&self.nameserver, guard, self.trust_bundle.clone())?;
        Ok((net.clone(), Prober::new(net, self.self_check_port, self.served_check_port, self.router_address.clone())))
    }
}

fn port(typed: &str) -> Result<u16, &'static str> {
    typed.trim().parse().ok().filter(|port| *port > 0).ok_or("expected a port from 1 to 65535")
}

pub fn count(typed: &str) -> Result<usize, &'static str> {
    typed.trim().parse().ok().filter(|count| *count > 0).ok_or("expected a whole number above 0, such as 500")
}

pub fn boolean(typed: &str) -> Result<bool, &'static str> {
    match word(typed)?.as_str() {
        "true" | "t" | "yes" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false"),
    }
}

pub fn word(typed: &str) -> Result<String, &'static str> {
    Ok(typed.trim().to_lowercase())
}

/// An empty one is allowed and ignored, as after a final comma.
pub fn namespace(typed: &str) -> Result<String, &'static str> {
    word(typed)
        .ok()
        .filter(|name| name.is_empty() || is_dns_label(name))
        .ok_or("a namespace's name is letters, digits and hyphens")
}

/// `IP:PORT`, or `:PORT` or `PORT` for all addresses.
pub fn listen_address(typed: &str) -> Result<SocketAddr, &'static str> {
    let typed = typed.trim();
    let on_all = typed.trim_start_matches(':').parse().map(|port| SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port));
    on_all.or_else(|_| typed.parse()).map_err(|_| "expected IP:PORT, or :PORT for all addresses")
}

pub fn nameserver(typed: &str) -> Result<SocketAddr, &'static str> {
    let typed = typed.trim();
    typed
        .parse()
        .or_else(|_| typed.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 53)))
        .map_err(|_| "expected IP or IP:PORT")
}

/// None for an empty value, which denies nothing.
#[derive(Clone)]
pub struct Range(pub Option<IpNet>);

pub fn range(typed: &str) -> Result<Range, &'static str> {
    match word(typed)?.as_str() {
        "none" => Ok(Range(None)),
        // An empty list, as a template may leave it, must not open the metadata addresses.
        "" => Ok(Range("169.254.0.0/16".parse().ok())),
        typed => {
            let range = typed.parse().or_else(|_| typed.parse::<IpAddr>().map(IpNet::from));
            range.map(|range| Range(Some(range))).map_err(|_| "expected a range such as 10.0.0.0/8, or none")
        }
    }
}

pub fn router_address(typed: &str) -> Result<RouterAddress, &'static str> {
    const FORM: &str = "expected [ROUTER=]HOST[:PORT]";
    let typed = word(typed)?;
    let (router, place) =
        typed.split_once('=').map_or((None, &*typed), |(router, place)| (Some(router.trim().to_owned()), place.trim()));
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if place.parse::<IpAddr>().is_err() && !place.ends_with(']') => {
            (host, Some(port.parse().map_err(|_| FORM)?))
        }
        _ => (place, None),
    };
    let host = host.trim_matches(['[', ']']);
    let is_host = host.parse::<IpAddr>().is_ok() || host.trim_end_matches('.').split('.').all(is_dns_label);
    is_host.then(|| RouterAddress { router, host: host.to_owned(), port }).ok_or(FORM)
}

pub fn pair(typed: &str) -> Result<(String, String), &'static str> {
    typed
        .split_once('=')
        .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
        .ok_or("expected KEY=VALUE")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_router_address_takes_each_of_its_forms() {
        for (typed, router, host, port) in [
            ("Router.svc", None, "router.svc", None),
            (" public = router.svc:81 ", Some("public"), "router.svc", Some(81)),
            ("2001:db8::1", None, "2001:db8::1", None),
            ("a=[2001:db8::1]:80", Some("a"), "2001:db8::1", Some(80)),
        ] {
            let want = RouterAddress { router: router.map(Into::into), host: host.into(), port };
            assert_eq!(router_address(typed), Ok(want));
        }
        for typed in ["", "http://router", "router:port", "a="] {
            assert!(router_address(typed).is_err(), "{typed}");
        }
    }
}
