//! Which issuer a certificate takes. It moves only for one of the reasons in [`Move`], and never from a
//! production CA to another issuer's staging CA unless an annotation says so.

use std::sync::Arc;

use strum::Display;

use crate::model::{Choice, Diagnostic, Issuer, ObjectKey, Rank, Time, origin, wording};

pub struct Chosen {
    pub issuer: Arc<Issuer>,
    /// Why the certificate moves to this issuer. Meaningful only if that changes its CA.
    pub why: Move,
    /// The issuer that orders go to while this one's CA is failing.
    pub fallback: Option<Arc<Issuer>>,
    named: bool,
    passed_over: Option<Rank>,
    newest_production: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Move {
    #[strum(to_string = "the annotation acme.openshift.io/cert-issuer-name names it")]
    Named,
    #[strum(to_string = "its directory has changed")]
    DirectoryChanged,
    #[strum(to_string = "it has a higher rank")]
    HigherRank,
    #[strum(to_string = "it is a production issuer, and the earlier one is a staging issuer")]
    ToProduction,
    #[strum(to_string = "no annotation names another issuer any more")]
    NoLongerNamed,
    #[strum(to_string = "it is the fallback of an issuer whose CA is down or rate-limiting")]
    Fallback,
    #[strum(to_string = "the last certificate came from its fallback")]
    Returned,
}

impl Chosen {
    /// The choice to store in the record. None for a broken issuer, which is waited for but not remembered.
    pub fn to_remember(&self) -> Option<Arc<Choice>> {
        Some(Arc::new(Choice {
            issuer: self.issuer.key.clone(),
            rank: self.issuer.rank,
            directory: self.issuer.directory()?.to_owned(),
            named: self.named,
            passed_over: self.passed_over,
            newest_production: self.newest_production,
        }))
    }
}

/// The settings and history of one certificate that bear on its choice of issuer.
#[derive(Default)]
pub struct Preference<'a> {
    /// The issuer that the annotation names.
    pub named: Option<&'a str>,
    pub remembered: Option<&'a Choice>,
    /// A URL at the CA that the present certificate came from.
    pub came_from: Option<&'a str>,
    /// Whether no issuer has made the present certificate, so that `remembered` only says who was to renew it.
    pub is_bought: bool,
    /// The issuer of the order in flight.
    pub ordering_at: Option<&'a ObjectKey>,
    /// Whether an issuer can validate all the names for this namespace.
    pub has_solver: Option<&'a dyn Fn(&Issuer) -> bool>,
    /// Whether the next certificate takes the place of a production one.
    pub replaces_production: bool,
}

/// The sort key for issuers: the rank's level, and then production before staging.
fn standing(rank: Rank, staging: bool) -> ((bool, i64), bool) {
    (rank.level(), !staging)
}

/// Sorts issuers as a new certificate takes them, if each has a solver for it.
pub fn sort_key(issuer: &Issuer) -> impl Ord + use<> {
    (issuer.by_name_only, std::cmp::Reverse(standing(issuer.rank, issuer.staging)), issuer.rank.created)
}

/// The issuers that a certificate may take.
struct Candidates<'i, 'p> {
    issuers: Vec<&'i Arc<Issuer>>,
    preference: &'p Preference<'p>,
}

impl<'i> Candidates<'i, '_> {
    /// The highest issuer that fits. Ties go to the issuer of the order in flight, then to one with a solver, then to
    /// the oldest, so adding an issuer changes nothing that works. A broken issuer counts as having a solver.
    fn best(&self, fits: impl Fn(&Issuer) -> bool) -> Option<&'i Arc<Issuer>> {
        let Preference { ordering_at, has_solver, .. } = self.preference;
        let fitting = || self.issuers.iter().copied().filter(|issuer| fits(issuer));
        let top = fitting().map(|issuer| standing(issuer.rank, issuer.staging)).max()?;
        let equals: Vec<_> = fitting().filter(|issuer| standing(issuer.rank, issuer.staging) == top).collect();
        let can_solve =
            |issuer: &Issuer| equals.len() == 1 || issuer.spec.is_err() || has_solver.is_none_or(|has| has(issuer));
        equals
            .iter()
            .copied()
            .min_by_key(|issuer| (*ordering_at != Some(&issuer.key), !can_solve(issuer), issuer.rank.created))
    }

    fn at_present_ca(&self) -> Option<&'i Arc<Issuer>> {
        let url = self.preference.came_from?;
        self.best(|issuer| issuer.directory() == Some(url))
            .or_else(|| self.best(|issuer| issuer.directory().map(origin) == Some(origin(url))))
    }
}

fn usable(issuers: &[&Arc<Issuer>]) -> Vec<String> {
    issuers.iter().filter(|issuer| issuer.spec.is_ok()).take(8).map(|issuer| issuer.key.name.to_string()).collect()
}

/// Chooses the certificate's issuer. `issuers` are those that the namespace may use, its own first.
/// `in_use` are the shared issuers that certificates have chosen by default.
pub fn choose<'a>(
    issuers: &[&Arc<Issuer>],
    preference: &Preference<'_>,
    in_use: impl Iterator<Item = &'a Choice>,
) -> Result<Chosen, Diagnostic> {
    let chosen = |issuer: &Arc<Issuer>, why, passed_over| {
        let production = issuers.iter().filter(|other| !other.staging).map(|other| other.rank.created);
        let newest_production = issuer.staging.then(|| production.max().unwrap_or_default());
        Chosen {
            issuer: issuer.clone(),
            why,
            fallback: None,
            named: preference.named.is_some(),
            passed_over,
            newest_production,
        }
    };
    if let Some(name) = preference.named {
        let issuer = issuers.iter().find(|issuer| *issuer.key.name == *name);
        let issuer = issuer.ok_or_else(|| wording::no_issuer(Some(name), &usable(issuers)))?;
        let was_named = preference.remembered.is_some_and(|choice| choice.issuer == issuer.key);
        return Ok(chosen(issuer, if was_named { Move::DirectoryChanged } else { Move::Named }, None));
    }

    let (by_name_only, issuers): (Vec<_>, Vec<_>) = issuers.iter().copied().partition(|issuer| issuer.by_name_only);
    let issuers = &issuers[..];
    let in_use = in_use.filter(|choice| by_name_only.iter().all(|issuer| issuer.key != choice.issuer));
    let by_default = preference.remembered.filter(|choice| !choice.named);
    let needs_production = preference.replaces_production || by_default.is_some_and(|choice| !choice.is_staging());
    // Staging may not replace production, unless the certificate's own issuer was edited to point at a staging CA.
    let is_allowed = |issuer: &&Arc<Issuer>| {
        !(needs_production && issuer.staging) || by_default.is_some_and(|it| it.issuer == issuer.key)
    };
    let allowed = Candidates { issuers: issuers.iter().copied().filter(is_allowed).collect(), preference };
    let Some(top) = allowed.best(|_| true) else {
        return Err(match by_default {
            _ if issuers.is_empty() && !by_name_only.is_empty() => {
                wording::only_issuers_by_name(&usable(&by_name_only))
            }
            _ if issuers.is_empty() => wording::no_issuer(None, &[]),
            Some(choice) => wording::issuer_vanished(&choice.issuer.to_string(), &usable(issuers)),
            None => wording::only_staging_issuers(&usable(issuers)),
        });
    };
    let (issuer, why) = match preference.remembered {
        Some(choice) if choice.named => Ok(after_naming(&allowed, top, choice)),
        Some(choice) if !is_given_up(&allowed, choice) => existing(&allowed, top, choice),
        _ => new(&allowed, top, in_use).map(|issuer| (issuer, Move::HigherRank)),
    }
    .map_err(|missing| wording::issuer_vanished(&missing.issuer.to_string(), &usable(issuers)))?;
    Ok(chosen(issuer, why, (issuer.rank.level() < top.rank.level()).then_some(top.rank)))
}

/// Whether the remembered issuer did not make the certificate, and has been deleted or demoted since it was chosen.
fn is_given_up(issuers: &Candidates<'_, '_>, choice: &Choice) -> bool {
    // One server can have several directories, which only the maker's own directory tells apart.
    let is_another = |maker: &str| match issuers.preference.came_from {
        Some(url) if url == maker => maker != choice.directory,
        _ => origin(maker) != origin(&choice.directory),
    };
    let was_only_tried = issuers.preference.is_bought
        || issuers.at_present_ca().and_then(|maker| maker.directory()).is_some_and(is_another);
    was_only_tried
        && issuers.best(|issuer| issuer.key == choice.issuer && issuer.rank.level() >= choice.rank.level()).is_none()
}

fn after_naming<'i>(issuers: &Candidates<'i, '_>, top: &'i Arc<Issuer>, choice: &Choice) -> (&'i Arc<Issuer>, Move) {
    let is_as_good = |issuer: &Issuer| standing(issuer.rank, issuer.staging) >= standing(top.rank, top.staging);
    match issuers.best(|issuer| issuer.key == choice.issuer && is_as_good(issuer)) {
        Some(same) => (same, Move::DirectoryChanged),
        None => (top, Move::NoLongerNamed),
    }
}

/// Chooses for a certificate that already has an issuer.
/// Fails with the old choice if that issuer is gone, and no other may take its place.
fn existing<'i, 'c>(
    issuers: &Candidates<'i, '_>,
    top: &'i Arc<Issuer>,
    choice: &'c Choice,
) -> Result<(&'i Arc<Issuer>, Move), &'c Choice> {
    // Move only to an issuer that outranks every issuer that existed when we chose.
    let bar = choice.passed_over.unwrap_or(choice.rank).level().max(choice.rank.level());
    if top.rank.level() > bar {
        return Ok((top, if top.key == choice.issuer { Move::DirectoryChanged } else { Move::HigherRank }));
    }
    let same = issuers
        .best(|issuer| issuer.key == choice.issuer)
        .or_else(|| issuers.best(|issuer| issuer.directory() == Some(&choice.directory)));
    let on_staging = same.map_or(choice.is_staging(), |same| same.staging);
    let takes_over = |issuer: &Issuer| {
        let appeared_later = choice.newest_production.is_some_and(|newest| issuer.rank.created > newest);
        appeared_later || (same.is_none() && issuer.rank.level() >= choice.rank.level())
    };
    let production = issuers.best(|issuer| on_staging && !issuer.staging && takes_over(issuer));
    production
        .map(|issuer| (issuer, Move::ToProduction))
        .or(same.map(|same| (same, Move::DirectoryChanged)))
        .ok_or(choice)
}

/// Chooses for a certificate that has no issuer yet. Fails if other certificates are waiting for a deleted issuer of
/// higher rank, so that a new Route or host does not fall to a lower one.
fn new<'i, 'c>(
    issuers: &Candidates<'i, '_>,
    top: &'i Arc<Issuer>,
    mut in_use: impl Iterator<Item = &'c Choice>,
) -> Result<&'i Arc<Issuer>, &'c Choice> {
    let is_missed = |choice: &&Choice| {
        let stands_in = |issuer: &Issuer| issuer.key == choice.issuer || issuer.directory() == Some(&choice.directory);
        !choice.is_staging()
            && standing(choice.rank, false) > standing(top.rank, top.staging)
            && issuers.best(stands_in).is_none()
    };
    match issuers.at_present_ca() {
        Some(issuer) => Ok(issuer),
        None => in_use.find(is_missed).map_or(Ok(top), Err),
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::Reason;

    fn chosen(issuers: &[Issuer], preference: &Preference<'_>, in_use: &[Issuer]) -> Option<Chosen> {
        let issuers: Vec<_> = issuers.iter().cloned().map(Arc::new).collect();
        let in_use: Vec<_> = in_use
            .iter()
            .map(|it| chosen(std::slice::from_ref(it), &Preference::default(), &[]).unwrap().to_remember().unwrap())
            .collect();
        let result = choose(&issuers.iter().collect::<Vec<_>>(), preference, in_use.iter().map(|choice| &**choice));
        result.inspect_err(|problem| assert_eq!(problem.reason, Reason::NoIssuer)).ok()
    }

    /// Created on day 1.
    fn staging(name: &str, priority: i64) -> Issuer {
        with(later(name, priority), |it| it.staging = true)
    }

    fn later(name: &str, priority: i64) -> Issuer {
        with(issuer(name, priority), |it| it.rank.created = day(1.))
    }

    fn name(chosen: Option<Chosen>) -> String {
        chosen.map_or_else(|| "none".to_owned(), |chosen| chosen.issuer.key.name.to_string())
    }

    #[test]
    fn a_new_certificate_takes_the_named_issuer_or_the_best() {
        let (high, low) = (|| issuer("high", 100), || issuer("low", 50));
        let newer = later("newer", 100);
        let broken = with(high(), |it| it.spec = Err(backoff().problem));
        let production = || Preference { replaces_production: true, ..Preference::default() };
        let named = |name| Preference { named: Some(name), ..Preference::default() };
        let from_low = Preference { came_from: Some("https://low/order/1"), ..Preference::default() };
        let unset = Preference::default;
        let by_name = || with(high(), |it| it.by_name_only = true);
        for (case, issuers, preference, in_use, want) in [
            ("byNameOnly takes nothing by its rank", vec![low(), by_name()], unset(), vec![high()], "low"),
            ("not even if it is alone", vec![by_name()], unset(), vec![], "none"),
            ("it serves what names it", vec![low(), by_name()], named("high"), vec![], "high"),
            ("the highest priority wins", vec![low(), high()], unset(), vec![], "high"),
            ("the oldest wins a tie", vec![newer, high()], unset(), vec![], "high"),
            (
                "a staging issuer loses a tie, though it is newer",
                vec![staging("test", 100), high()],
                unset(),
                vec![],
                "high",
            ),
            (
                "a staging issuer wins with a higher priority",
                vec![staging("test", 101), high()],
                unset(),
                vec![],
                "test",
            ),
            (
                "it never wins the place of a production certificate",
                vec![staging("test", 101), low()],
                production(),
                vec![],
                "low",
            ),
            ("not even if it is the only issuer", vec![staging("test", 101)], production(), vec![], "none"),
            (
                "unless it is named",
                vec![staging("test", 0)],
                Preference { named: Some("test"), ..production() },
                vec![],
                "test",
            ),
            (
                "a staging issuer does not stand in for a deleted equal",
                vec![staging("test", 100)],
                unset(),
                vec![high()],
                "none",
            ),
            ("a deleted staging issuer is not waited for", vec![low()], unset(), vec![staging("test", 100)], "low"),
            ("the namespace's own beats a shared one", vec![own_issuer("own"), high()], unset(), vec![], "own"),
            ("a named issuer beats them all", vec![own_issuer("own"), low()], named("low"), vec![], "low"),
            ("nothing stands in for a named issuer", vec![high()], named("low"), vec![], "none"),
            ("a broken issuer is waited for", vec![broken, low()], unset(), vec![], "high"),
            ("a deleted issuer that others use is waited for", vec![low()], unset(), vec![high()], "none"),
            ("a deleted lower issuer is not waited for", vec![high()], unset(), vec![low()], "high"),
            ("an adopted certificate stays with its order's CA", vec![low(), high()], from_low, vec![], "low"),
        ] {
            assert_eq!(name(chosen(&issuers, &preference, &in_use)), want, "{case}");
        }
    }

    #[test]
    fn an_existing_certificate_moves_up_and_never_down() {
        let (high, low) = (|| issuer("high", 100), || issuer("low", 50));
        let renamed = with(high(), |it| (it.key.name, it.rank.priority) = ("renamed".into(), 0));
        let named = |name| Preference { named: Some(name), ..Preference::default() };
        let (test, twin) = (|| staging("test", 100), || later("twin", 100));
        let now_staging = with(high(), |it| it.staging = true);
        let from_low = Preference { came_from: Some("https://low/order/1"), ..Preference::default() };
        let unset = Preference::default;
        for (case, then, at_first, now, want) in [
            ("a higher issuer that appears takes over", vec![low()], unset(), vec![low(), high()], "high"),
            ("a lower issuer that appears does not", vec![high()], unset(), vec![low(), high()], "high"),
            ("a lower one does not replace a deleted one", vec![low(), high()], unset(), vec![low()], "none"),
            ("another issuer for the same CA does", vec![high()], unset(), vec![low(), renamed], "renamed"),
            ("a higher one that was passed over stays so", vec![low(), high()], from_low, vec![low(), high()], "low"),
            (
                "removing the annotation returns to the best",
                vec![low(), high()],
                named("low"),
                vec![low(), high()],
                "high",
            ),
            ("it stays if the best is only newer", vec![high(), twin()], named("high"), vec![high(), twin()], "high"),
            ("it leaves a staging issuer that ties", vec![high(), test()], named("test"), vec![high(), test()], "high"),
            ("a newer issuer of the same priority moves nothing", vec![high()], unset(), vec![high(), twin()], "high"),
            ("nor does it replace a deleted one", vec![high()], unset(), vec![twin()], "none"),
            ("a higher staging issuer moves nothing", vec![low()], unset(), vec![low(), test()], "low"),
            ("an issuer that becomes a staging one is kept", vec![high()], unset(), vec![now_staging, twin()], "high"),
            (
                "any production issuer that appears ends staging",
                vec![test()],
                unset(),
                vec![test(), later("live", 0)],
                "live",
            ),
            ("one that was there at the time does not", vec![test(), low()], unset(), vec![test(), low()], "test"),
            ("a further one does", vec![test(), low()], unset(), vec![test(), low(), later("live", 0)], "live"),
        ] {
            let choice = chosen(&then, &at_first, &[]).unwrap().to_remember();
            let preference = Preference { remembered: choice.as_deref(), ..Preference::default() };
            assert_eq!(name(chosen(&now, &preference, &[])), want, "{case}");
        }
    }

    #[test]
    fn a_deleted_issuer_on_the_same_server_is_waited_for_only_if_it_made_the_certificate() {
        let at = |name: &str, priority| {
            with(issuer(name, priority), |it| it.spec.as_mut().unwrap().directory_url = format!("https://ca/{name}"))
        };
        let choice = chosen(&[at("low", 0), at("high", 9)], &Preference::default(), &[]).unwrap().to_remember();
        for (came_from, want) in [("https://ca/low", "low"), ("https://ca/high", "none")] {
            let preference =
                Preference { remembered: choice.as_deref(), came_from: Some(came_from), ..Preference::default() };
            assert_eq!(name(chosen(&[at("low", 0)], &preference, &[])), want, "{came_from}");
        }
    }

    #[test]
    fn a_staging_choice_of_release_93aee27_stays_until_its_issuer_is_deleted() {
        let url = "https://acme-staging-v02.api.letsencrypt.org/directory";
        let test = with(staging("test", 0), |it| it.spec.as_mut().unwrap().directory_url = url.into());
        let (issuer, rank, directory) = (test.key.clone(), test.rank, url.to_owned());
        let choice = Choice { issuer, rank, directory, named: false, passed_over: None, newest_production: None };
        let preference = Preference { remembered: Some(&choice), ..Preference::default() };

        assert_eq!(name(chosen(&[test, later("live", 0)], &preference, &[])), "test");
        assert_eq!(name(chosen(&[later("live", 0)], &preference, &[])), "live");
    }
}
