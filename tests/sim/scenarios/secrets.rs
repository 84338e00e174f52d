//! Secrets that someone else uses or keeps.

use route_acme::model::*;

use super::{HOST, orders};
use crate::model::{Body, SecretObject, World, simulate};

/// A hand-made wildcard Secret that two Ingresses use, of which the first is annotated.
fn share_wildcard(world: &mut World) -> ([ObjectKey; 2], ObjectKey, Certificate) {
    let (secret, wildcard) =
        (ObjectKey::new(Kind::TlsSecret, "shop", "wildcard"), world.foreign_certificate("*.shop.test", days(80)));
    world.put_secret(&secret, SecretManager::Nobody, &wildcard);
    let ingresses = ["annotated", "other"].map(|name| {
        let ingress = world.add_ingress("shop", name, &[&format!("{name}.shop.test")]);
        world
            .edit(&ingress, |ingress| (ingress.secret_name, ingress.managed) = (Some("wildcard"), name == "annotated"));
        ingress
    });
    world.restart(0);
    (ingresses, secret, wildcard)
}

#[test]
fn a_secret_is_left_alone_while_another_ingress_would_lose_a_name() {
    simulate(|world| {
        let ([annotated, other], secret, wildcard) = share_wildcard(world);

        world.wait_event(
            &annotated,
            Reason::Conflict,
            &["Ingress \"other\"", "other.shop.test", "acme.openshift.io/replace"],
        );
        world.throughout(hours(1), "it stays", |world| {
            world.cluster.held_by(&secret) == Some(&wildcard) && orders(world) == 0
        });

        world.delete(&other);
        world.wait_replaced(&annotated, &wildcard);
    });
}

#[test]
fn replace_overwrites_it_and_adopts_nothing_from_it() {
    simulate(|world| {
        let ([annotated, _], secret, wildcard) = share_wildcard(world);

        world.edit(&annotated, |ingress| ingress.settings.replace = true);

        let ours = world.wait_replaced(&annotated, &wildcard);
        world.wait_event(&annotated, Reason::Replaced, &["wildcard-replaced"]);
        let newer = world.foreign_certificate("annotated.shop.test", Duration::ZERO);
        let written = SecretObject { certificate: Some(newer), ..world.cluster.secret(&secret).unwrap().clone() };
        world.put(&secret, Body::Secret(Box::new(written)));
        world.throughout(minutes(1), "the record holds only our key", |world| {
            world.cluster.records().all(|(_, record)| record.certificate.as_ref() == Some(&ours))
        });
        assert_eq!(world.cluster.held_by(&secret), Some(&ours));
    });
}

#[test]
fn once_a_tool_has_undone_our_write_the_secret_is_left_to_it() {
    simulate(|world| {
        let (secret, theirs) =
            (ObjectKey::new(Kind::TlsSecret, "shop", "site"), world.foreign_certificate(HOST, days(80)));
        world.put_secret(&secret, SecretManager::Nobody, &theirs);
        let ingress = world.add_ingress("shop", "site", &[HOST]);
        let ours = world.wait_replaced(&ingress, &theirs);
        world.run_for(seconds(1));

        world.put_secret(&secret, SecretManager::Nobody, &theirs);

        world.wait_event(&ingress, Reason::Conflict, &["undone"]);
        world.throughout(hours(1), "it stays", |world| world.cluster.held_by(&secret) == Some(&theirs));
        world.delete(&secret);
        world.wait_until("our certificate", |world| world.cluster.held_by(&secret) == Some(&ours));
    });
}

#[test]
fn a_bought_pair_that_we_put_back_ourselves_is_still_renewed() {
    simulate(|world| {
        let (secret, bought) =
            (ObjectKey::new(Kind::TlsSecret, "shop", "site"), world.foreign_certificate(HOST, days(1)));
        world.put_secret(&secret, SecretManager::Nobody, &bought);
        let ingress = world.add_ingress("shop", "site", &[HOST]);
        world.wait_event(&ingress, Reason::Adopted, &[]);
        world.edit(&ingress, |ingress| ingress.hosts = vec!["other.shop.test".into()]);
        world.wait_replaced(&ingress, &bought);
        world.edit(&ingress, |ingress| ingress.hosts = vec![HOST.into()]);
        world.wait_until("the bought pair", |world| world.cluster.held_by(&secret) == Some(&bought));

        world.ask_for_renewal(&ingress);

        world.wait_replaced(&ingress, &bought);
    });
}
