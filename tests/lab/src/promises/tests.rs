//! Each check is shown to fail on a short history, next to the nearest history that passes.

use super::Promise::{NeverWasteful, NeverWorse, NothingLeft, OneExposer};
use super::*;

const HOST: &str = "shop.example.com";
const NOW: i64 = 1_000;
const LIFETIME: i64 = 900;

fn us() -> Actor {
    Actor::controller("acme")
}

fn route_id(name: &str) -> ObjectId {
    ObjectId::new("routes", "shop", name)
}

fn record_id(namespace: &str) -> ObjectId {
    ObjectId::new("secrets", "acme", namespace)
}

fn route() -> Target {
    Target { managed: true, hosts: vec![HOST.into()], ..Target::default() }
}

fn sound() -> KeyPair {
    KeyPair {
        serial: "1".into(),
        names: vec![HOST.into()],
        not_after: NOW + LIFETIME,
        chain_parses: true,
        key_matches: true,
    }
}

fn holding(key_pair: KeyPair) -> Target {
    Target { tls: Some(Tls { inline: Some(key_pair), ..Tls::edge_redirect() }), ..route() }
}

fn user_writes(target: Target) -> Fact {
    Fact::TargetWritten { by: Actor::Other, id: route_id("shop"), target }
}

fn we_write(target: Target) -> Fact {
    Fact::TargetWritten { by: us(), id: route_id("shop"), target }
}

fn exposer(by: Actor, name: &str, path: &str) -> Fact {
    let temporary = Temporary::Exposer { host: HOST.into(), path: path.into(), has_key: false };
    Fact::TemporaryWritten { by, id: route_id(name), temporary }
}

fn deleted(by: Actor, name: &str) -> Fact {
    Fact::Deleted { by, id: route_id(name) }
}

fn placed(order: &str) -> Fact {
    Fact::OrderPlaced {
        url: order.into(),
        account: "account".into(),
        names: vec![HOST.into()],
        authorizations: vec![order.into()],
    }
}

fn recorded(namespace: &str, order: Option<&str>, key: Option<&str>) -> Fact {
    let record = Record {
        namespace: namespace.into(),
        names: vec![HOST.into()],
        order: order.map(Into::into),
        next_key: key.map(Into::into),
    };
    Fact::RecordWritten { by: us(), id: record_id(namespace), record }
}

fn validated(order: &str) -> Fact {
    Fact::ValidationRequested { authorization: order.into() }
}

fn finalized(order: &str) -> Fact {
    Fact::Finalized { order: order.into(), lifetime: LIFETIME }
}

fn issuance(order: &str) -> Vec<Fact> {
    vec![placed(order), recorded("shop", Some(order), Some(order)), validated(order), finalized(order)]
}

fn after(history: &[Fact]) -> Checker {
    let mut checker = Checker::default();
    for fact in history {
        checker.observe(NOW, fact).unwrap();
    }
    checker
}

/// The promise that the last fact breaks. Those before it must break none.
fn broken_by(history: &[Fact]) -> Option<Promise> {
    let (last, earlier) = history.split_last().unwrap();
    after(earlier).observe(NOW, last).err().map(|violation| violation.promise)
}

#[test]
fn a_second_exposer_on_one_path_is_caught() {
    let second = exposer(us(), "b", "/token");
    for manager in [us(), Actor::Predecessor, Actor::controller("another")] {
        assert_eq!(broken_by(&[exposer(manager, "a", "/token"), second.clone()]), Some(OneExposer));
    }
    assert_eq!(broken_by(&[exposer(us(), "a", "/other"), second.clone()]), None);
    assert_eq!(broken_by(&[exposer(us(), "a", "/token"), deleted(us(), "a"), second]), None);
}

#[test]
fn an_exposer_with_a_key_is_caught() {
    let temporary = Temporary::Exposer { host: HOST.into(), path: "/token".into(), has_key: true };
    assert_eq!(broken_by(&[Fact::TemporaryWritten { by: us(), id: route_id("a"), temporary }]), Some(NeverWorse));
}

#[test]
fn deleting_what_others_made_is_caught() {
    for (manager, expected) in [
        (us(), None),
        (Actor::Predecessor, None),
        (Actor::controller("another"), Some(NothingLeft)),
        (Actor::Other, Some(NothingLeft)),
    ] {
        assert_eq!(broken_by(&[exposer(manager, "a", "/token"), deleted(us(), "a")]), expected);
    }
    assert_eq!(broken_by(&[user_writes(route()), deleted(us(), "shop")]), Some(NothingLeft));

    let removed = Fact::TxtRemoved { host: HOST.into(), value: "v".into() };
    assert_eq!(broken_by(std::slice::from_ref(&removed)), Some(NothingLeft));
    assert_eq!(broken_by(&[Fact::TxtAdded { host: HOST.into(), value: "v".into() }, removed]), None);
}

#[test]
fn what_outlives_its_work_is_caught() {
    let backend =
        Fact::TemporaryWritten { by: us(), id: ObjectId::new("services", "shop", "b"), temporary: Temporary::Backend };
    let txt = Fact::TxtAdded { host: HOST.into(), value: "v".into() };
    let busy = [user_writes(route()), exposer(us(), "a", "/token"), backend, txt];
    assert_eq!(after(&busy).nothing_left(), Ok(()));

    for ending in [
        issuance("order"),
        vec![deleted(Actor::Other, "shop")],
        vec![user_writes(Target { managed: false, ..route() })],
        vec![user_writes(Target { hosts: vec!["new.example.com".into()], ..route() })],
    ] {
        let violation = after(&[&busy[..], &ending].concat()).nothing_left().unwrap_err();
        assert_eq!(violation.detail, format!("left behind: routes shop/a, services shop/b, a TXT value for {HOST}"));
    }
}

#[test]
fn an_unsound_certificate_is_caught() {
    for (key_pair, expected) in [
        (sound(), None),
        (KeyPair { names: vec!["*.example.com".into()], ..sound() }, None),
        (KeyPair { names: vec!["*.com".into()], ..sound() }, Some(NeverWorse)),
        (KeyPair { key_matches: false, ..sound() }, Some(NeverWorse)),
        (KeyPair { chain_parses: false, ..sound() }, Some(NeverWorse)),
        (KeyPair { not_after: NOW - 1, ..sound() }, Some(NeverWorse)),
    ] {
        assert_eq!(broken_by(&[user_writes(route()), we_write(holding(key_pair.clone()))]), expected, "{key_pair:?}");
    }
}

#[test]
fn a_secret_must_be_sound_and_come_before_the_route_that_names_it() {
    let secret = |key_pair| Fact::SecretWritten { by: us(), id: ObjectId::new("secrets", "shop", "tls"), key_pair };
    let naming =
        we_write(Target { tls: Some(Tls { external: Some("tls".into()), ..Tls::edge_redirect() }), ..route() });
    assert_eq!(broken_by(&[secret(KeyPair { key_matches: false, ..sound() })]), Some(NeverWorse));
    assert_eq!(broken_by(&[user_writes(route()), naming.clone()]), Some(NeverWorse));
    assert_eq!(broken_by(&[user_writes(route()), secret(sound()), naming]), None);
}

#[test]
fn touching_the_users_fields_is_caught() {
    let allowing = Target { tls: Some(Tls { insecure_policy: "Allow".into(), ..Tls::edge_redirect() }), ..route() };
    for (before, written) in [
        (route(), Target { rest: "a label".into(), ..route() }),
        (route(), Target { settings: "renew".into(), ..route() }),
        (allowing, holding(sound())),
        (holding(sound()), route()),
        (holding(sound()), Target { tls: Some(Tls::edge_redirect()), ..route() }),
    ] {
        assert_eq!(broken_by(&[user_writes(before), we_write(written.clone())]), Some(NeverWorse), "{written:?}");
    }
    assert_eq!(broken_by(&[we_write(route())]), Some(NeverWorse));
}

#[test]
fn an_unmanaged_object_may_only_lose_its_status() {
    let bare = Target { managed: false, ..route() };
    let with_status = Target { status: Some("Ready".into()), ..bare.clone() };
    let with_certificate = Target { managed: false, ..holding(sound()) };
    assert_eq!(broken_by(&[user_writes(with_status.clone()), we_write(bare.clone())]), None);
    assert_eq!(broken_by(&[user_writes(bare.clone()), we_write(with_status)]), Some(NeverWorse));
    assert_eq!(broken_by(&[user_writes(bare), we_write(with_certificate)]), Some(NeverWorse));
}

#[test]
fn putting_back_what_was_there_is_allowed() {
    for original in [route(), holding(KeyPair { not_after: 0, ..sound() })] {
        assert_eq!(broken_by(&[user_writes(original.clone()), we_write(holding(sound())), we_write(original)]), None);
    }
}

#[test]
fn acting_before_writing_it_down_is_caught() {
    assert_eq!(broken_by(&issuance("a")), None);
    assert_eq!(broken_by(&[placed("a"), validated("a")]), Some(NeverWasteful));
    assert_eq!(broken_by(&[placed("a"), finalized("a")]), Some(NeverWasteful));
    assert_eq!(broken_by(&[placed("a"), recorded("shop", Some("a"), None), finalized("a")]), Some(NeverWasteful));
    let new_key = recorded("shop", Some("a"), Some("another key"));
    assert_eq!(broken_by(&[issuance("a"), vec![new_key]].concat()), Some(NeverWasteful));
}

#[test]
fn two_namespaces_at_work_on_one_name_are_caught() {
    let first = vec![placed("a"), recorded("blog", Some("a"), Some("key")), validated("a")];
    let second = issuance("b")[..3].to_vec();
    let given_up = vec![recorded("blog", None, None)];
    assert_eq!(broken_by(&[first.clone(), second.clone()].concat()), Some(NeverWasteful));
    assert_eq!(broken_by(&[first.clone(), given_up, second].concat()), None);
    assert_eq!(broken_by(&[first, vec![recorded("shop", Some("a"), Some("key"))]].concat()), Some(NeverWasteful));
}

#[test]
fn a_second_certificate_needs_a_reason() {
    let issued = [vec![user_writes(route())], issuance("a"), vec![we_write(holding(sound()))]].concat();
    let justified = |namespace: &str| Fact::ReissueJustified { namespace: Some(namespace.into()) };
    for (case, meanwhile, expected) in [
        ("nothing happened", vec![], Some(NeverWasteful)),
        ("spec.tls was wiped", vec![user_writes(route())], Some(NeverWasteful)),
        ("the Route was made again", vec![deleted(Actor::Other, "shop"), user_writes(route())], Some(NeverWasteful)),
        (
            "the controller dropped its record",
            vec![Fact::Deleted { by: us(), id: record_id("shop") }],
            Some(NeverWasteful),
        ),
        ("another namespace's issuer changed", vec![justified("blog")], Some(NeverWasteful)),
        ("the one reason is used up", [vec![justified("shop")], issuance("c")].concat(), Some(NeverWasteful)),
        ("its issuer changed", vec![justified("shop")], None),
        ("the record was lost", vec![Fact::Deleted { by: Actor::Other, id: record_id("shop") }], None),
        ("the user chose another key", vec![user_writes(Target { settings: "rsa".into(), ..route() })], None),
        ("the user renews early", vec![user_writes(Target { renews_early: true, ..route() })], None),
    ] {
        assert_eq!(broken_by(&[issued.clone(), meanwhile, issuance("b")].concat()), expected, "{case}");
    }

    let mut later = after(&issued);
    assert!(issuance("b").iter().all(|fact| later.observe(NOW + LIFETIME / 2, fact).is_ok()));
}
