//! Where a router is reached from inside the cluster.

use crate::io::net::ChosenBy;

/// One value of `--router-address`.
#[derive(Clone, Debug, PartialEq)]
pub struct RouterAddress {
    /// The router that the address is for. None means any router.
    pub router: Option<String>,
    pub host: String,
    /// The port for plain HTTP.
    pub port: Option<u16>,
}

pub struct Routers(pub Vec<RouterAddress>);

pub struct Place {
    pub host: String,
    pub port: Option<u16>,
    pub chosen_by: ChosenBy,
}

impl Routers {
    /// The addresses given for this router, or else those for any router, or else its Service on OpenShift.
    pub fn places(&self, router: Option<&str>) -> Vec<Place> {
        let given = |router: Option<&str>| -> Vec<Place> {
            let own = self.0.iter().filter(|address| address.router.as_deref() == router);
            own.map(|address| Place { host: address.host.clone(), port: address.port, chosen_by: ChosenBy::Operator })
                .collect()
        };
        // This address counts as the tenant's choice, since a Route's owner can write any router's name into its
        // status.
        let usual = router.map(|name| Place {
            host: format!("router-internal-{name}.openshift-ingress.svc"),
            port: None,
            chosen_by: ChosenBy::Tenant,
        });
        [given(router), given(None)]
            .into_iter()
            .find(|places| !places.is_empty())
            .unwrap_or_else(|| usual.into_iter().collect())
    }
}
