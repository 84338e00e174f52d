//! Host names, and the identity of a certificate.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::short_digest;

pub type Labels = std::collections::BTreeMap<String, String>;

/// The most names on one certificate. This is Let's Encrypt's limit, and no public CA allows many more.
pub const MAX_NAMES: usize = 100;

/// The names on one certificate: sorted, each once, and none that a wildcard among them covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Names(Arc<[String]>);

impl Names {
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        let mut all: Vec<String> = names.into_iter().collect();
        all.sort();
        all.dedup();
        // CAs refuse an order that holds both a wildcard and a name under it.
        let redundant =
            |name: &str| wildcard_over(name).is_some_and(|wide| wide != name && all.binary_search(&wide).is_ok());
        Self(all.iter().filter(|name| !redundant(name)).cloned().collect())
    }

    /// Whether a certificate for these names is valid for all of `wanted`.
    pub fn cover(&self, wanted: &Names) -> bool {
        wanted.iter().all(|name| self.cover_name(name))
    }

    pub fn cover_name(&self, name: &str) -> bool {
        let wildcards = &self[self.partition_point(|own| own.as_str() < "*.")..];
        let mut zones = wildcards.iter().map_while(|own| own.strip_prefix("*."));
        self.has(name) || zones.any(|zone| name.split_once('.').is_some_and(|(_, parent)| parent == zone))
    }

    /// Whether it has this very name. A wildcard over it does not count.
    pub fn has(&self, name: &str) -> bool {
        self.binary_search_by(|own| own.as_str().cmp(name)).is_ok()
    }

    /// The first few names and a count of the rest, for a message. `left_out` is added to that count.
    pub fn summary(&self, left_out: usize) -> String {
        let count = self.len() + left_out;
        let shown = &self[..self.len().min(if count > 4 { 3 } else { 4 })];
        match count - shown.len() {
            0 => shown.join(", "),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }
}

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Display for Names {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.summary(0))
    }
}

/// `*.example.com` for `www.example.com`.
pub fn wildcard_over(name: &str) -> Option<String> {
    name.split_once('.').map(|(_, parent)| format!("*.{parent}"))
}

pub fn is_wildcard(name: &str) -> bool {
    name.starts_with("*.")
}

/// Whether `name` is `zone` or lies anywhere below it.
pub fn in_zone(name: &str, zone: &str) -> bool {
    name.strip_suffix(zone).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// The domain just below the public suffix, by which CAs count their per-domain rate limit.
pub fn registered_domain(name: &str) -> &str {
    psl::domain_str(name).unwrap_or(name)
}

pub fn is_dns_label(label: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&label.len()) && label.bytes().all(allowed) && !label.starts_with('-') && !label.ends_with('-')
}

/// Converts a host to lower-case ASCII with no final dot. The error says why it is no DNS name.
pub fn normal_host(typed: &str) -> Result<String, &'static str> {
    let typed = super::text::trimmed(typed).trim_end_matches('.');
    if typed.len() > 1024 {
        return Err("it is longer than 253 characters");
    }
    if typed.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
        return Err("it is an IP address");
    }
    let host = if typed.is_ascii() {
        typed.to_ascii_lowercase()
    } else {
        idna::domain_to_ascii(typed).map_err(|_| "it is not a valid international name")?
    };
    let mut labels = host.strip_prefix("*.").unwrap_or(&host).split('.');
    if host.len() > 253 {
        Err("it is longer than 253 characters")
    } else if labels.clone().any(|label| label.len() > 63) {
        Err("one of its parts is longer than 63 characters")
    } else if !labels.all(is_dns_label) {
        Err("each part must be letters, digits and inner hyphens")
    } else {
        Ok(host)
    }
}

/// Identifies a certificate by its namespace and names. Targets with the same key share a certificate.
#[derive(Clone, Debug, Eq)]
pub struct CertificateKey {
    pub namespace: ArcStr,
    pub record_name: ArcStr,
    pub names: Names,
}

/// Hashes only the record's name, which is a digest of the other fields and far shorter than a hundred names.
impl Hash for CertificateKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.record_name.hash(state);
    }
}

impl Ord for CertificateKey {
    fn cmp(&self, other: &Self) -> Ordering {
        (&self.namespace, &self.record_name).cmp(&(&other.namespace, &other.record_name))
    }
}

impl PartialOrd for CertificateKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for CertificateKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl CertificateKey {
    pub fn new(namespace: ArcStr, names: Names) -> Self {
        let hash = short_digest(&[&*namespace, &names.join(",")]);
        Self { namespace, record_name: format!("record-{hash}").into(), names }
    }

    /// A key that sorts just before all real keys of the namespace, as the start of a range.
    pub fn first_in(namespace: &ArcStr) -> Self {
        Self { namespace: namespace.clone(), record_name: ArcStr::new(), names: Names::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &[&str]) -> Names {
        Names::new(list.iter().map(ToString::to_string))
    }

    #[test]
    fn hosts_are_normalised() {
        for (typed, want) in [
            (" Shop.Example.COM. ", "shop.example.com"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("*.Example.com", "*.example.com"),
        ] {
            assert_eq!(normal_host(typed).as_deref(), Ok(want));
        }
        let long_label = format!("{}.com", "a".repeat(64));
        for typed in ["", "192.0.2.1", "[::1]", "a_b.com", "a..com", "a.*.com", "a/b", &long_label] {
            assert!(normal_host(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_wildcard_covers_one_level_and_not_its_apex() {
        let wide = names(&["*.example.com"]);
        assert!(wide.cover(&names(&["www.example.com"])));
        assert!(!wide.cover(&names(&["example.com"])));
        assert!(!wide.cover(&names(&["a.b.example.com"])));
        assert!(!names(&["www.example.com"]).cover(&wide));
        let all = names(&["www.example.com", "example.com", "*.example.com"]);
        assert_eq!(*all, ["*.example.com", "example.com"]);
    }

    #[test]
    fn a_zone_ends_at_a_label() {
        assert!(in_zone("a.example.com", "example.com"));
        assert!(in_zone("example.com", "example.com"));
        assert!(!in_zone("badexample.com", "example.com"));
    }
}
