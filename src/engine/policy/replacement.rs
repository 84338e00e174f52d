//! Whether a record's pair may be written to a target or a Secret. Every write of a pair asks [`decide`] first: a new
//! certificate, a renewal, a fallback's, an adopted one, a sibling's and a restore.

use crate::model::{Certificate, ChainVerification, Current, Diagnostic, KeyVisibility, Time, Trust, wording};

/// The record's pair.
#[derive(Clone, Copy)]
pub struct NewPair<'a> {
    pub current: &'a Current,
    /// The most widely readable place where the key has been. None for a key that we made, which may go anywhere.
    pub visibility: Option<KeyVisibility>,
    /// Whether the target already serves this pair from its other place (inline, or its Secret).
    pub is_targets_own: bool,
    /// Whether another target with these names serves this pair, or an earlier one of ours.
    pub is_served_by_sibling: bool,
    /// Whether another target with these names serves some other pair.
    pub is_contested: bool,
    pub chain: Option<&'a ChainVerification>,
}

/// The pair that the write would replace.
#[derive(Clone, Copy)]
pub struct HeldPair<'a> {
    /// The held certificate, if it still serves one of the names: unexpired, not revoked, and not refused by a router.
    pub working: Option<&'a Certificate>,
    /// Whether clients get it, and for every name.
    pub serves_all_names: bool,
    /// Whether neither we nor openshift-acme made it.
    pub is_foreign: bool,
    /// Whether the write destroys a key.
    pub loses_key: bool,
    /// Whether the user has put it there since the record got its pair.
    pub is_newer: bool,
    /// Whether `replace` or a ReferenceGrant says to overwrite it.
    pub is_given_up: bool,
    pub chain: Option<&'a ChainVerification>,
}

#[derive(Clone, Copy)]
pub struct Replacement<'a> {
    pub new: NewPair<'a>,
    pub held: HeldPair<'a>,
    /// The pair that another object gives the host, if this is the target's first. A router has one certificate for
    /// each host, so the write may displace that pair. Only its trust counts.
    pub beside: Option<HeldPair<'a>>,
    /// How widely readable the place to be written is.
    pub visibility: KeyVisibility,
    pub is_for_cluster: bool,
    /// Whether the target names an issuer at the CA that made the new pair.
    pub names_its_ca: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    New,
    Held,
    Beside,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Write {
        backup: bool,
        warning: Option<Diagnostic>,
    },
    /// The held pair stays, and is judged again at this time if there is one.
    Keep(Option<Time>),
    /// This place needs a pair that we order for it.
    NeedsOrder,
    /// Ask again with this chain verified.
    NeedsChain(Side),
    /// The new chain is not trusted enough. That is judged again when the held pair is about to expire.
    Untrusted(Diagnostic),
}

pub fn decide(replacement: &Replacement<'_>, now: Time) -> Verdict {
    let Replacement { new, held, visibility, .. } = *replacement;
    if let Some(users_own) = held.working.filter(|_| held.is_newer && !held.is_given_up) {
        // The user's newer pair stays, for the record to adopt.
        // But if a sibling serves our pair, the record does not adopt, since nothing would renew the sibling's.
        if !new.is_served_by_sibling {
            return Verdict::Keep(None);
        }
        if new.visibility.is_none() && now < users_own.usual_renewal() {
            match (new.chain, held.chain) {
                (None, _) => return Verdict::NeedsChain(Side::New),
                (_, None) => return Verdict::NeedsChain(Side::Held),
                (Some(ours), Some(theirs)) if ours.trust > theirs.trust => {}
                // We may not know the root of a private CA. Ours serves this host already, and theirs may be a throw-away.
                (_, Some(theirs)) if theirs.trust == Trust::Untrusted && !new.current.staging => {}
                _ => return Verdict::Keep(Some(users_own.usual_renewal())),
            }
        }
    }
    if let Some(found_in) = new.visibility {
        match held.working.filter(|_| !new.is_targets_own) {
            Some(working) if held.serves_all_names && !held.is_given_up && now < working.usual_renewal() => {
                return Verdict::Keep(Some(working.usual_renewal()));
            }
            Some(_) => return Verdict::NeedsOrder,
            None if visibility > found_in || (new.is_contested && !new.is_targets_own) => return Verdict::NeedsOrder,
            None => {}
        }
    }
    by_trust(replacement, now)
}

fn by_trust(replacement: &Replacement<'_>, now: Time) -> Verdict {
    let Replacement { new, held, beside, is_for_cluster, names_its_ca, .. } = replacement;
    let write = |warning| Verdict::Write { backup: held.is_foreign && held.loses_key, warning };
    let (held, side) = beside.as_ref().map_or((held, Side::Held), |beside| (beside, Side::Beside));
    if held.working.is_none() && !is_for_cluster {
        return write(None);
    }
    let Some(chain) = new.chain else { return Verdict::NeedsChain(Side::New) };
    let working = match held.working {
        _ if chain.trust == Trust::OurRoots => return write(None),
        Some(working) if !is_for_cluster => working,
        _ => return Verdict::Untrusted(wording::untrusted_for_cluster(&chain.issued_by)),
    };
    let Some(held_chain) = held.chain else { return Verdict::NeedsChain(side) };
    // No client trusts a staging certificate, so one that was not asked for is worse until the very end.
    let gives_way_at = if new.current.staging && !names_its_ca { working.not_after } else { working.expiring_from() };
    let excuse = match new.current {
        _ if chain.trust >= held_chain.trust => return write(None),
        current if !current.is_made_by_us() => None,
        current if current.moved && (*names_its_ca || !held.is_foreign) => {
            Some("the settings have moved it to this CA")
        }
        _ => (now >= gives_way_at).then_some("the earlier one was about to expire"),
    };
    match excuse {
        Some(why) => write(Some(wording::less_trusted_written(&chain.issued_by, why))),
        // Keep the held pair and order nothing: this issuer's pair is already served, and a new one would be no better.
        None if now < working.expiring_from()
            && (new.is_targets_own || (held.is_foreign && new.is_served_by_sibling)) =>
        {
            Verdict::Keep(Some(working.expiring_from()))
        }
        None => Verdict::Untrusted(wording::less_trusted_withheld(&chain.issued_by, gives_way_at)),
    }
}

#[cfg(test)]
mod tests {
    use KeyVisibility::{IngressSecret, OtherNamespace, Route, Secret};

    use super::*;
    use crate::engine::policy::fixtures::{certificate, day, record, with};

    fn outline(verdict: Verdict) -> &'static str {
        match verdict {
            Verdict::Write { backup: false, warning: None } => "write",
            Verdict::Write { backup: true, warning: None } => "back up, write",
            Verdict::Write { warning: Some(_), .. } => "write, warn",
            Verdict::Keep(_) => "keep",
            Verdict::NeedsOrder => "order",
            Verdict::NeedsChain(Side::New) => "verify new",
            Verdict::NeedsChain(Side::Held) => "verify held",
            Verdict::NeedsChain(Side::Beside) => "verify beside",
            Verdict::Untrusted(_) => "withhold",
        }
    }

    #[test]
    fn each_write_of_a_pair_has_one_verdict() {
        let chain = |trust| ChainVerification { issued_by: "CN=ca".into(), trust };
        let (public, private, broken) = (chain(Trust::OurRoots), chain(Trust::IssuerBundle), chain(Trust::Untrusted));
        let (ordered, old) = (record().current.unwrap(), certificate("old", 0., 90.));
        let moved = with(ordered.clone(), |it| it.moved = true);
        let staging = with(ordered.clone(), |it| it.staging = true);
        let adopted = with(ordered.clone(), |it| it.account = None);
        let new = NewPair {
            current: &ordered,
            visibility: None,
            is_targets_own: false,
            is_served_by_sibling: false,
            is_contested: false,
            chain: Some(&public),
        };
        let held = HeldPair {
            working: Some(&old),
            serves_all_names: true,
            is_foreign: false,
            loses_key: true,
            is_newer: false,
            is_given_up: false,
            chain: Some(&public),
        };
        let renewal =
            Replacement { new, held, beside: None, visibility: Route, is_for_cluster: false, names_its_ca: false };
        let first = with(renewal, |it| (it.held.working, it.new.chain, it.held.chain) = (None, None, None));
        let bad_chain = with(renewal, |it| it.new.chain = Some(&broken));
        let moved_over_bought = with(bad_chain, |it| (it.new.current, it.held.is_foreign) = (&moved, true));
        let pasted = with(renewal, |it| (it.held.is_newer, it.held.is_foreign) = (true, true));
        let beside_ours = with(pasted, |it| it.new.is_served_by_sibling = true);
        let both_unknown = with(beside_ours, |it| (it.new.chain, it.held.chain) = (Some(&broken), Some(&broken)));
        let on_a_live_host = with(first, |it| (it.beside, it.new.chain) = (Some(held), Some(&broken)));
        let found = |base: Replacement<'_>, found_in, visibility| {
            let new = NewPair { current: &adopted, visibility: Some(found_in), chain: Some(&public), ..new };
            Replacement {
                new,
                visibility,
                held: HeldPair { working: base.held.working.map(|_| &old), ..held },
                ..renewal
            }
        };
        for (case, replacement, on_day, expected) in [
            ("a first certificate, or a restore", first, 1., "write"),
            (
                "over an expired or broken foreign key",
                with(first, |it| it.held.is_foreign = true),
                1.,
                "back up, write",
            ),
            ("a trusted renewal", renewal, 60., "write"),
            ("over a bought pair", with(renewal, |it| it.held.is_foreign = true), 60., "back up, write"),
            ("its chain is not known yet", with(renewal, |it| it.new.chain = None), 60., "verify new"),
            ("a trusted chain needs no look at the held one", with(renewal, |it| it.held.chain = None), 60., "write"),
            ("an untrusted one does", with(bad_chain, |it| it.held.chain = None), 60., "verify held"),
            ("an untrusted renewal", bad_chain, 60., "withhold"),
            ("from our roots to the issuer's own", with(renewal, |it| it.new.chain = Some(&private)), 60., "withhold"),
            ("a private CA renews its own", with(bad_chain, |it| it.held.chain = Some(&broken)), 60., "write"),
            ("the held one is about to expire", bad_chain, 76., "write, warn"),
            ("and the new one is from a staging CA", with(bad_chain, |it| it.new.current = &staging), 89., "withhold"),
            ("the settings have moved it", with(bad_chain, |it| it.new.current = &moved), 10., "write, warn"),
            ("but not over a bought pair", moved_over_bought, 10., "withhold"),
            (
                "unless its target names the issuer",
                with(moved_over_bought, |it| it.names_its_ca = true),
                10.,
                "write, warn",
            ),
            ("the cluster's is about to expire", with(bad_chain, |it| it.is_for_cluster = true), 89., "withhold"),
            (
                "the cluster's first, from the issuer's own root",
                with(first, |it| (it.is_for_cluster, it.new.chain) = (true, Some(&private))),
                1.,
                "withhold",
            ),
            ("an untrusted first one, on a host that has a trusted one", on_a_live_host, 1., "withhold"),
            ("a trusted one there", with(on_a_live_host, |it| it.new.chain = Some(&public)), 1., "write"),
            (
                "the host's chain is not known yet",
                with(on_a_live_host, |it| it.beside = Some(HeldPair { chain: None, ..held })),
                1.,
                "verify beside",
            ),
            ("the user has pasted a newer pair", pasted, 1., "keep"),
            (
                "into a Secret that is to be replaced",
                with(pasted, |it| it.held.is_given_up = true),
                1.,
                "back up, write",
            ),
            ("a sibling brings a trusted pair", beside_ours, 1., "keep"),
            ("until that is due", beside_ours, 61., "back up, write"),
            (
                "a sibling brings a throw-away pair",
                with(beside_ours, |it| it.held.chain = Some(&broken)),
                1.,
                "back up, write",
            ),
            ("and our own CA's root is unknown too", both_unknown, 1., "back up, write"),
            ("unless ours is from a staging CA", with(both_unknown, |it| it.new.current = &staging), 1., "keep"),
            ("a found pair, to an empty Route", found(first, Route, Route), 1., "write"),
            ("while siblings disagree", with(found(first, Route, Route), |it| it.new.is_contested = true), 1., "order"),
            ("over a sibling's working pair", found(renewal, Route, Route), 1., "keep"),
            (
                "that lacks a name",
                with(found(renewal, Route, Route), |it| it.held.serves_all_names = false),
                1.,
                "order",
            ),
            ("when that is due", found(renewal, Route, Route), 61., "order"),
            (
                "to its own Route's copy",
                with(found(renewal, Route, Secret), |it| it.new.is_targets_own = true),
                1.,
                "write",
            ),
            (
                "from its own Secret over the Route's working pair",
                with(found(renewal, Secret, Route), |it| it.new.is_targets_own = true),
                1.,
                "order",
            ),
            ("from a Secret into a Route", found(first, Secret, Route), 1., "order"),
            ("from a Secret into an Ingress's", found(first, Secret, IngressSecret), 1., "order"),
            ("back into its Secret", found(first, Secret, Secret), 1., "write"),
            ("into another namespace", found(first, Route, OtherNamespace), 1., "order"),
        ] {
            assert_eq!(outline(decide(&replacement, day(on_day))), expected, "{case}");
        }
    }
}
