//! The CAs, by name. The one named `live` has the directory `https://live/directory`.

use std::ops::{Index, IndexMut};

use route_acme::model::Certificate;

use super::ca::Ca;

/// The CA that always exists, and the default issuer that uses it.
pub const LIVE: &str = "live";
/// Another CA that clients trust.
pub const PUBLIC: &str = "public";
/// An issuer for the CA of this name is a staging issuer.
pub const STAGING: &str = "staging";

pub struct Cas(Vec<Ca>);

pub fn directory_of(ca: &str) -> String {
    format!("https://{ca}/directory")
}

/// The name of the CA that has this URL.
pub fn ca_at(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

impl Default for Cas {
    fn default() -> Self {
        Self(vec![Ca::new(LIVE, 1)])
    }
}

impl Cas {
    pub fn add_if_missing(&mut self, name: &str) -> &mut Ca {
        if self.0.iter().all(|ca| ca.name != name) {
            self.0.push(Ca::new(name, self.0.len() + 1));
        }
        &mut self[name]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Ca> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Ca> {
        self.0.iter_mut()
    }

    /// The name of the CA that issued it. None for a certificate that a test made up.
    pub fn that_issued(&self, certificate: &Certificate) -> Option<&str> {
        self.0.iter().find(|ca| ca.position(&certificate.serial).is_some()).map(|ca| ca.name.as_str())
    }

    /// The private key that it was issued for. Keys are numbers here.
    pub fn key_of(&self, certificate: &Certificate) -> u64 {
        self.0.iter().find_map(|ca| Some(ca.issued[ca.position(&certificate.serial)?].key)).expect("a CA issued it")
    }

    pub fn is_revoked(&self, certificate: &Certificate) -> bool {
        self.0.iter().any(|ca| ca.revoked.contains(&certificate.serial))
    }
}

impl Index<&str> for Cas {
    type Output = Ca;

    fn index(&self, name: &str) -> &Ca {
        self.0.iter().find(|ca| ca.name == name).unwrap_or_else(|| panic!("there is no CA named {name}"))
    }
}

impl IndexMut<&str> for Cas {
    fn index_mut(&mut self, name: &str) -> &mut Ca {
        self.0.iter_mut().find(|ca| ca.name == name).unwrap_or_else(|| panic!("there is no CA named {name}"))
    }
}

/// The CA of the certificates that users bring.
pub const BOUGHT: &str = "bought";

/// A certificate's authority key identifier is its CA's name here.
pub fn issuer_of(certificate: &Certificate) -> &str {
    certificate.authority_key().unwrap_or(BOUGHT)
}

/// The CA that a Helm chart makes up for one install.
pub const THROW_AWAY: &str = "throw-away";
/// Ends the fingerprint of a certificate that came with the wrong intermediate.
pub const BAD_CHAIN: &str = "-bad-chain";

/// Clients trust only the live CA, the public one and the maker of bought certificates.
pub fn is_trusted(certificate: &Certificate) -> bool {
    [LIVE, PUBLIC, BOUGHT].contains(&issuer_of(certificate)) && !certificate.fingerprint.ends_with(BAD_CHAIN)
}
