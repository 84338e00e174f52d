//! The addresses that are never dialled for a tenant.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// Loopback and unspecified.
pub const DEFAULT_DENIED: [&str; 4] = ["127.0.0.0/8", "::1/128", "0.0.0.0/8", "::/128"];

/// Link-local addresses, and the metadata services outside them: AWS's, Alibaba's, Azure's, Oracle's and Google's.
const METADATA: [&str; 7] = [
    "169.254.0.0/16",
    "fe80::/10",
    "fd00:ec2::/32",
    "100.100.100.200/32",
    "168.63.129.16/32",
    "192.0.0.192/32",
    "fd20:ce::254/128",
];

#[derive(Clone, Debug)]
pub struct AddressGuard {
    denied: Vec<IpNet>,
}

impl AddressGuard {
    /// Denies `denied` and the metadata addresses. An empty list turns the guard off.
    pub fn new(mut denied: Vec<IpNet>) -> Self {
        if !denied.is_empty() {
            denied.extend(METADATA.iter().filter_map(|range| range.parse::<IpNet>().ok()));
        }
        Self { denied }
    }

    pub fn allows(&self, address: IpAddr) -> bool {
        // The kernel dials ::ffff:127.0.0.1 as 127.0.0.1.
        let address = address.to_canonical();
        // A NAT64 gateway passes 64:ff9b::/96 on to the IPv4 address in the last 32 bits (RFC 6052).
        let translated = match address {
            IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
                IpAddr::V4(Ipv4Addr::from_bits(v6.to_bits() as u32))
            }
            other => other,
        };
        !self.denied.iter().any(|range| range.contains(&address) || range.contains(&translated))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_addresses_are_denied_by_any_list_but_none() {
        let (listed, none) = (AddressGuard::new(vec!["10.0.0.0/8".parse().unwrap()]), AddressGuard::new(Vec::new()));
        let ranges = METADATA.map(|range| range.parse::<IpNet>().unwrap().addr());
        let others = ["169.254.169.254", "fd00:ec2::254", "::ffff:100.100.100.200", "64:ff9b::a9fe:a9fe"];
        for address in ranges.into_iter().chain(others.map(|it| it.parse().unwrap())) {
            assert_eq!((listed.allows(address), none.allows(address)), (false, true), "{address}");
        }
        assert!(listed.allows("127.0.0.1".parse().unwrap()));
    }

    #[test]
    fn the_default_denies_local_addresses_in_every_spelling() {
        let guard = AddressGuard::new(DEFAULT_DENIED.map(|range| range.parse().unwrap()).into());
        for address in ["127.9.9.9", "::1", "169.254.1.1", "fe80::1", "0.0.0.0", "::", "::ffff:127.0.0.1"] {
            assert!(!guard.allows(address.parse().unwrap()), "{address}");
        }
        for address in ["192.0.2.1", "2001:db8::1"] {
            assert!(guard.allows(address.parse().unwrap()), "{address}");
        }
    }
}
