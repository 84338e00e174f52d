//! Which names are asked of DNS for a host, and which hosts bypass the proxy.

use std::env;

use hyper_util::client::proxy::matcher::Matcher;

/// The names to look up for a host, in order. A name with no final dot goes through the pod's search domains.
///
/// A wildcard record in a search domain would capture a mistyped public name. So a name that may be public is searched
/// only under `service_domain`, which is `svc.cluster.local.` in most clusters.
pub fn candidates(host: &str, service_domain: Option<&str>) -> Vec<String> {
    if !host.contains('.') || host.ends_with('.') || host.ends_with(".svc") {
        return vec![host.to_owned()];
    }
    let is_public = psl::suffix(host.as_bytes()).is_some_and(|suffix| suffix.is_known());
    let is_short = host.split('.').count() == 2 && !is_public;
    let searched =
        if is_short { Some(host.to_owned()) } else { service_domain.map(|domain| format!("{host}.{domain}")) };
    [format!("{host}.")].into_iter().chain(searched).collect()
}

pub fn proxies_from_environment() -> Matcher {
    proxies(|name| env::var(name).or_else(|_| env::var(name.to_lowercase())).unwrap_or_default())
}

fn proxies(variable: impl Fn(&str) -> String) -> Matcher {
    // The library knows `.example.com`, and not `*.example.com`.
    let exempt = variable("NO_PROXY").replace("*.", ".");
    Matcher::builder()
        .all(variable("ALL_PROXY"))
        .http(variable("HTTP_PROXY"))
        .https(variable("HTTPS_PROXY"))
        .no(exempt)
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_private_name_goes_through_the_search_domains() {
        for (host, want) in [
            ("acme-v02.api.letsencrypt.org", "acme-v02.api.letsencrypt.org. acme-v02.api.letsencrypt.org.svc.local."),
            ("acme.zerossl.con", "acme.zerossl.con. acme.zerossl.con.svc.local."),
            ("vault.prod", "vault.prod. vault.prod.svc.local."),
            ("step-ca.pki", "step-ca.pki. step-ca.pki"),
            ("step-ca.pki.svc", "step-ca.pki.svc"),
            ("step-ca", "step-ca"),
            ("ca.example.com.", "ca.example.com."),
        ] {
            assert_eq!(candidates(host, Some("svc.local.")).join(" "), want);
        }
    }

    #[test]
    fn no_proxy_takes_a_domain_in_each_spelling() {
        for exempt in ["*.example.com", "other.test, *.Example.com", ".example.com", "example.com", "*"] {
            let proxies = proxies(|name| if name == "NO_PROXY" { exempt } else { "http://proxy.test" }.to_owned());
            let is_proxied = |url: &str| proxies.intercept(&url.parse().unwrap()).is_some();
            assert!(!is_proxied("https://ca.corp.example.com/"), "{exempt}");
            assert_eq!(is_proxied("https://notexample.com/"), exempt != "*", "{exempt}");
        }
    }
}
