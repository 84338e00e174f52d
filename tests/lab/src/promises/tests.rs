//! Each check is shown to fail on a short history, next to the nearest history that passes.

use super::Promise::{NeverWasteful, NeverWorse, NothingLeft, OneExposer};
use super::*;

const HOST: &str = "shop.example.com";
const NOW: i64 = 1_000;
const LIFETIME: i64 = 90_000;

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
        not_before: NOW,
        not_after: NOW + LIFETIME,
        chain_parses: true,
        key_matches: true,
        ca: "public".into(),
        trusted: true,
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
        ..Record::default()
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

/// The record holds what this order has brought.
fn stored(order: &str, key_pair: KeyPair) -> Fact {
    edited(recorded("shop", None, None), |record| {
        record.current = Some(Current { key_pair, order: Some(order.into()) })
    })
}

fn edited(mut fact: Fact, edit: impl FnOnce(&mut Record)) -> Fact {
    if let Fact::RecordWritten { record, .. } = &mut fact {
        edit(record);
    }
    fact
}

/// An issuance by a record that holds the result of `earlier`.
fn renewal(order: &str, earlier: &str) -> Vec<Fact> {
    let current = || Some(Current { key_pair: sound(), order: Some(earlier.into()) });
    issuance(order).into_iter().map(|fact| edited(fact, |record| record.current = current())).collect()
}

fn issued() -> Vec<Fact> {
    [vec![user_writes(route())], issuance("a"), vec![stored("a", sound()), we_write(holding(sound()))]].concat()
}

#[test]
fn a_second_certificate_needs_a_reason() {
    let asking = |requests| user_writes(Target { requests, ..holding(sound()) });
    let renew = || asking(Requests { renew: Some(NOW * 1000), ..Requests::default() });
    let revoke = |serial: &str| asking(Requests { revoke: vec![serial.into()], ..Requests::default() });
    let lost = |by| Fact::Deleted { by, id: record_id("shop") };
    let (edit, second) = (Fact::IssuerEdited { namespace: None }, renewal("b", "a"));
    let with_rsa = second.iter().map(|fact| edited(fact.clone(), |record| record.kind = "rsa".into())).collect();
    for (case, meanwhile, order, expected) in [
        ("nothing happened", vec![], second.clone(), Some(NeverWasteful)),
        ("spec.tls was wiped", vec![user_writes(route())], second.clone(), Some(NeverWasteful)),
        ("an issuer was edited", vec![edit.clone()], second.clone(), Some(NeverWasteful)),
        ("the same, and the record forgot the first", vec![edit], issuance("b"), Some(NeverWasteful)),
        ("the controller dropped its record", vec![lost(us())], issuance("b"), Some(NeverWasteful)),
        ("the record was lost", vec![lost(Actor::Other)], issuance("b"), None),
        ("the same, and the first was adopted again", vec![lost(Actor::Other)], second.clone(), Some(NeverWasteful)),
        ("a renewal was asked for", vec![renew()], second.clone(), None),
        (
            "that request is used up",
            [vec![renew()], renewal("c", "a")].concat(),
            renewal("b", "c"),
            Some(NeverWasteful),
        ),
        ("it is to be revoked", vec![revoke("1")], second.clone(), None),
        ("another is to be revoked", vec![revoke("2")], second.clone(), Some(NeverWasteful)),
        ("the CA advises it", vec![Fact::RenewalAdvised { serial: "1".into() }], second.clone(), None),
        ("the key type differs", vec![], with_rsa, None),
        ("the CA differs", vec![], renewal("https://other/order", "a"), None),
    ] {
        assert_eq!(broken_by(&[issued(), meanwhile, order].concat()), expected, "{case}");
    }
    let mut later = after(&issued());
    assert!(second.iter().all(|fact| later.observe(NOW + LIFETIME / 2, fact).is_ok()));
}

#[test]
fn an_edit_excuses_only_the_order_that_it_can_have_ended() {
    let (edit, dropped) = (Fact::IssuerEdited { namespace: None }, recorded("shop", None, None));
    for (case, ending, expected) in [
        ("before it was dropped", vec![edit.clone(), dropped.clone()], None),
        ("after it was dropped", vec![dropped, edit], Some(NeverWasteful)),
    ] {
        assert_eq!(broken_by(&[issuance("a"), ending, issuance("b")].concat()), expected, "{case}");
    }
}

#[test]
fn a_trusted_pair_gives_way_only_to_a_trusted_one() {
    let pair = |ca: &str, trusted| KeyPair { serial: "2".into(), ca: ca.into(), trusted, ..sound() };
    let (private, edit) = (pair("private", false), || vec![Fact::IssuerEdited { namespace: None }]);
    let elsewhere = vec![Fact::IssuerEdited { namespace: Some("blog".into()) }];
    for (case, edits, new, at, expected) in [
        ("a trusted renewal", vec![], pair("public", true), NOW, None),
        ("a bad chain", edit(), pair("public", false), NOW, Some(NeverWorse)),
        ("the same in the last sixth", vec![], pair("public", false), NOW + LIFETIME * 9 / 10, None),
        ("a move to a private CA", edit(), private.clone(), NOW, None),
        ("one that no edit asked for", vec![], private.clone(), NOW, Some(NeverWorse)),
        ("one after another namespace's edit", elsewhere, private, NOW, Some(NeverWorse)),
    ] {
        let advised = Fact::RenewalAdvised { serial: "1".into() };
        let history = [issued(), edits, vec![advised], renewal("b", "a"), vec![stored("b", new.clone())]];
        let mut checker = after(&history.concat());
        assert_eq!(checker.observe(at, &we_write(holding(new))).err().map(|it| it.promise), expected, "{case}");
    }
}

#[test]
fn an_edit_excuses_a_move_though_no_target_was_managed_at_the_time() {
    let private = KeyPair { serial: "2".into(), ca: "private".into(), trusted: false, ..sound() };
    let unmanaged = user_writes(Target { managed: false, ..holding(sound()) });
    let meanwhile = vec![unmanaged, Fact::IssuerEdited { namespace: None }, user_writes(holding(sound()))];
    let moved = vec![stored("https://other/order", private.clone()), we_write(holding(private))];
    assert_eq!(broken_by(&[issued(), meanwhile, renewal("https://other/order", "a"), moved].concat()), None);
}

#[test]
fn an_edit_from_before_the_held_certificate_excuses_no_move() {
    let private = KeyPair { serial: "2".into(), ca: "private".into(), trusted: false, ..sound() };
    let naming = Target { names_an_issuer: true, settings: "private".into(), ..route() };
    for early in [vec![Fact::IssuerEdited { namespace: None }], vec![user_writes(naming), user_writes(route())]] {
        let mut checker = Checker::default();
        for fact in [vec![user_writes(route())], early].concat() {
            checker.observe(NOW - 3600, &fact).unwrap();
        }
        let advised = Fact::RenewalAdvised { serial: "1".into() };
        for fact in [issued(), vec![advised], renewal("b", "a"), vec![stored("b", private.clone())]].concat() {
            checker.observe(NOW, &fact).unwrap();
        }
        assert_eq!(checker.observe(NOW, &we_write(holding(private.clone()))).unwrap_err().promise, NeverWorse);
    }
}

#[test]
fn a_found_pair_keeps_its_readers_and_replaces_no_working_pair() {
    let found = KeyPair { serial: "found".into(), ..sound() };
    let in_sibling = Fact::TargetWritten { by: Actor::Other, id: route_id("other"), target: holding(found.clone()) };
    let secret = |by, namespace| Fact::SecretWritten {
        by,
        id: ObjectId::new("secrets", namespace, "tls"),
        key_pair: found.clone(),
    };
    let (bare, copied) = (vec![user_writes(route())], we_write(holding(found.clone())));
    for (case, before, brought, write, expected) in [
        ("from a Route to an empty one", bare.clone(), in_sibling.clone(), copied.clone(), None),
        ("over a working pair", issued(), in_sibling.clone(), copied.clone(), Some(NeverWorse)),
        ("from a Secret into a Route", bare.clone(), secret(Actor::Other, "shop"), copied, Some(NeverWorse)),
        ("from a Route into a Secret", bare.clone(), in_sibling.clone(), secret(us(), "shop"), None),
        ("into another namespace", bare, in_sibling, secret(us(), "blog"), Some(NeverWorse)),
    ] {
        assert_eq!(broken_by(&[before, vec![brought, write]].concat()), expected, "{case}");
    }
}

#[test]
fn a_secret_is_checked_against_the_hosts_that_use_it() {
    let id = ObjectId::new("secrets", "shop", "tls");
    let secret = |by: Actor, name: &str| Fact::SecretWritten {
        by: by.clone(),
        id: id.clone(),
        key_pair: KeyPair { serial: format!("{by:?}"), names: vec![name.into()], ..sound() },
    };
    let user = |host: &str| Fact::TargetWritten {
        by: Actor::Other,
        id: route_id(host),
        target: Target { secrets: vec![(id.clone(), vec![host.into()])], ..Target::default() },
    };
    for (case, users, name, expected) in [
        ("its only host", vec![user(HOST)], HOST, None),
        ("no host of its", vec![user(HOST)], "other.example.org", Some(NeverWorse)),
        ("one of its two hosts", vec![user(HOST), user("www.example.com")], HOST, Some(NeverWorse)),
    ] {
        let mut checker = after(&[users, vec![secret(Actor::Other, "*.example.com")]].concat());
        assert_eq!(checker.observe(NOW + 100, &secret(us(), name)).err().map(|it| it.promise), expected, "{case}");
    }
}
