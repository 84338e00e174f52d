//! What their owners do to issuers in a random history.

use std::collections::BTreeMap;

use route_acme::model::*;

use crate::model::{LIVE, NewIssuer, World};

pub const CAS: [&str; 3] = [LIVE, "staging", "private"];
const SHARED: usize = 3;

/// The last sound form of each issuer that has existed or been named.
#[derive(Default)]
pub struct Issuers(BTreeMap<ObjectKey, NewIssuer>);

/// The shared ones come first.
fn candidates() -> [NewIssuer; 4] {
    [
        NewIssuer::named(LIVE),
        NewIssuer::named("staging").ca("staging").priority(-1),
        NewIssuer::named("cluster").kind(IssuerKind::ClusterAcmeIssuer).priority(1),
        NewIssuer::named("own").kind(IssuerKind::AcmeIssuer).namespace("shop").ca("private"),
    ]
}

impl Issuers {
    /// That issuer may not exist until the causes are fixed.
    pub fn any_shared_name(&mut self, world: &mut World) -> String {
        let issuer = candidates()[world.rng.usize(0..SHARED)].clone();
        self.0.entry(issuer.key.clone()).or_insert(issuer).key.name.to_string()
    }

    pub fn change_one(&mut self, world: &mut World) {
        let issuer = world.rng.choice(candidates()).unwrap();
        let issuer = self.0.entry(issuer.key.clone()).or_insert(issuer);
        let (action, exists) = (world.rng.u8(0..5), world.cluster.issuer(&issuer.key).is_some());
        let what = match action {
            0 if exists => {
                world.delete(&issuer.key);
                "deletes"
            }
            1 => {
                world.apply_issuer(&issuer.clone().broken());
                "breaks"
            }
            2 => {
                *issuer = issuer.clone().ca(world.rng.choice(CAS).unwrap()).priority(world.rng.i64(-1..3));
                world.apply_issuer(issuer);
                "changes the CA and priority of"
            }
            _ => {
                *issuer = issuer.clone().contact(world.rng.u64(0..2));
                world.apply_issuer(issuer);
                "applies, perhaps with another contact,"
            }
        };
        world.note(|| format!("user {what} issuer {}", issuer.key));
    }

    pub fn mend_all(&self, world: &mut World) {
        for (key, issuer) in &self.0 {
            if world.cluster.issuer(key).is_none_or(|found| found.spec.is_err()) {
                world.apply_issuer(issuer);
            }
        }
    }
}
