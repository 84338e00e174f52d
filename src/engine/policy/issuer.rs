//! Which issuer a certificate takes. A choice only ever moves up, or where an annotation points:
//! moving down is how staging certificates reach production.

use std::sync::Arc;

use crate::model::{Choice, Issuer, ObjectKey, Problem, Rank, wording};

pub struct Chosen {
    pub issuer: Arc<Issuer>,
    named: bool,
    passed_over: Option<Rank>,
}

impl Chosen {
    /// None for a broken issuer, which is waited for but not remembered.
    pub fn to_remember(&self) -> Option<Arc<Choice>> {
        Some(Arc::new(Choice {
            issuer: self.issuer.key.clone(),
            rank: self.issuer.rank,
            directory: self.issuer.directory()?.to_owned(),
            named: self.named,
            passed_over: self.passed_over,
        }))
    }
}

/// What is known of one certificate's wishes and history.
#[derive(Default)]
pub struct Preference<'a> {
    /// By the annotation.
    pub named: Option<&'a str>,
    pub remembered: Option<&'a Choice>,
    /// The URL of the order that an adopted certificate came from.
    pub order_url: Option<&'a str>,
}

/// `issuers` are those that the namespace may use, its own first. `in_use` are the shared issuers that
/// certificates have taken by default, with their rank and directory at the time.
pub fn choose<'a>(
    issuers: &[&Arc<Issuer>],
    preference: &Preference<'_>,
    mut in_use: impl Iterator<Item = &'a (ObjectKey, Rank, String)>,
) -> Result<Chosen, Problem> {
    let usable = || -> Vec<String> {
        issuers.iter().filter(|issuer| issuer.spec.is_ok()).take(8).map(|issuer| issuer.key.name.to_string()).collect()
    };
    if let Some(name) = preference.named {
        let issuer = issuers.iter().find(|issuer| *issuer.key.name == *name);
        let issuer = issuer.ok_or_else(|| wording::no_issuer(Some(name), &usable()))?;
        return Ok(Chosen { issuer: Arc::clone(issuer), named: true, passed_over: None });
    }
    let best_among = |fits: &dyn Fn(&Issuer) -> bool| {
        issuers.iter().copied().filter(|issuer| fits(issuer)).max_by_key(|issuer| issuer.rank)
    };
    let best = best_among(&|_| true).ok_or_else(|| wording::no_issuer(None, &[]))?;
    let issuer = match preference.remembered {
        Some(choice) if !choice.named => {
            // Whatever ranks no higher than the one passed over was there at the time, too.
            let bar = choice.passed_over.unwrap_or(choice.rank);
            match best_among(&|issuer| issuer.key == choice.issuer) {
                _ if best.rank > bar => best,
                Some(same) => same,
                None => best_among(&|issuer| issuer.directory() == Some(&choice.directory))
                    .ok_or_else(|| wording::issuer_vanished(&choice.issuer.to_string(), &usable()))?,
            }
        }
        Some(_) => best,
        None => {
            let same_ca = |issuer: &Issuer| {
                let urls = preference.order_url.zip(issuer.directory());
                urls.is_some_and(|(order, directory)| origin(order) == origin(directory))
            };
            // A new Route, or a new host, must not slip down either while others wait for a deleted issuer.
            let is_missed = |(key, rank, directory): &&(ObjectKey, Rank, String)| {
                *rank > best.rank
                    && best_among(&|issuer| issuer.key == *key || issuer.directory() == Some(directory)).is_none()
            };
            match (best_among(&same_ca), in_use.find(is_missed)) {
                (None, Some((key, ..))) => return Err(wording::issuer_vanished(&key.to_string(), &usable())),
                (hinted, _) => hinted.unwrap_or(best),
            }
        }
    };
    let passed_over = (issuer.key != best.key).then_some(best.rank);
    Ok(Chosen { issuer: issuer.clone(), named: false, passed_over })
}

/// The scheme, host and port.
fn origin(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end])
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::Reason;

    fn chosen(issuers: &[Issuer], preference: &Preference<'_>, in_use: &[Issuer]) -> Option<Chosen> {
        let issuers: Vec<_> = issuers.iter().cloned().map(Arc::new).collect();
        let in_use: Vec<_> = in_use.iter().map(|it| (it.key.clone(), it.rank, directory(&it.key.name))).collect();
        let result = choose(&issuers.iter().collect::<Vec<_>>(), preference, in_use.iter());
        result.inspect_err(|problem| assert_eq!(problem.reason, Reason::NoIssuer)).ok()
    }

    fn name(chosen: Option<Chosen>) -> String {
        chosen.map_or_else(|| "none".to_owned(), |chosen| chosen.issuer.key.name.to_string())
    }

    #[test]
    fn a_new_certificate_takes_the_named_issuer_or_the_best() {
        let (high, low) = (|| issuer("high", 100), || issuer("low", 50));
        let newer = with(issuer("newer", 100), |it| it.rank.created = day(1.));
        let broken = with(high(), |it| it.spec = Err(backoff().problem));
        let named = |name| Preference { named: Some(name), ..Preference::default() };
        let from_low = Preference { order_url: Some("https://low/order/1"), ..Preference::default() };
        let unset = Preference::default;
        for (case, issuers, preference, in_use, want) in [
            ("the highest priority wins", vec![low(), high()], unset(), vec![], "high"),
            ("the newest wins a tie", vec![newer, high()], unset(), vec![], "newer"),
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
        let named = Preference { named: Some("low"), ..Preference::default() };
        let from_low = Preference { order_url: Some("https://low/order/1"), ..Preference::default() };
        let unset = Preference::default;
        for (case, then, at_first, now, want) in [
            ("a higher issuer that appears takes over", vec![low()], unset(), vec![low(), high()], "high"),
            ("a lower issuer that appears does not", vec![high()], unset(), vec![low(), high()], "high"),
            ("a lower one does not replace a deleted one", vec![low(), high()], unset(), vec![low()], "none"),
            ("another issuer for the same CA does", vec![high()], unset(), vec![low(), renamed], "renamed"),
            ("a higher one that was passed over stays so", vec![low(), high()], from_low, vec![low(), high()], "low"),
            ("removing the annotation returns to the best", vec![low(), high()], named, vec![low(), high()], "high"),
        ] {
            let choice = chosen(&then, &at_first, &[]).unwrap().to_remember();
            let preference = Preference { remembered: choice.as_deref(), ..Preference::default() };
            assert_eq!(name(chosen(&now, &preference, &[])), want, "{case}");
        }
    }
}
