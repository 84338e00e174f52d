//! What each router presents by default, and so which Routes need no certificate of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use arcstr::ArcStr;

use super::progress::ProgressReports;
use crate::engine::cache::Cache;
pub use crate::engine::policy::default_certificate::Coverage;
use crate::engine::policy::default_certificate::{self, RouterView};
use crate::model::{DefaultCertificate, Duration, Target, Time, minutes, wildcard_over};

/// The most routers that we follow. A limit is needed since a Route's owner can write any router name into its status.
const MAX_ROUTERS: usize = 256;
const MAX_FOR_A_NAMESPACE: usize = 64;
/// How long we go on following a router that no Route names, so that a re-created Route finds it still known.
const KEPT_UNNAMED: Duration = minutes(60);
/// How long the routers get to restart and present a new wildcard certificate.
const ROUTERS_RESTARTED: Duration = minutes(10);

#[derive(Default)]
pub struct DefaultCertificates(BTreeMap<ArcStr, Followed>);

struct Followed {
    /// The namespace whose Route first named the router.
    named_by: ArcStr,
    last_named: Time,
    view: RouterView,
}

impl DefaultCertificates {
    /// Starts to follow the target's routers, as far as the limits allow, and returns those that are new.
    pub fn follow(&mut self, target: &Target, now: Time) -> Vec<ArcStr> {
        let mut new: Vec<ArcStr> = default_certificate::routers_to_ask(target)
            .iter()
            .filter(|name| !self.0.contains_key(name.as_str()))
            .map(|name| name.as_str().into())
            .collect();
        if new.is_empty() {
            return new;
        }
        let own = self.0.values().filter(|router| router.named_by == target.key.namespace).count();
        new.truncate((MAX_ROUTERS - self.0.len()).min(MAX_FOR_A_NAMESPACE - own));
        let followed =
            || Followed { named_by: target.key.namespace.clone(), last_named: now, view: RouterView::default() };
        self.0.extend(new.iter().map(|name| (name.clone(), followed())));
        new
    }

    /// Returns whether the router is still followed. `is_named` is whether any target is behind it now.
    pub fn keep_following(&mut self, router: &str, is_named: bool, now: Time) -> bool {
        match self.0.get_mut(router) {
            Some(followed) if is_named => followed.last_named = now,
            Some(followed) if now < followed.last_named + KEPT_UNNAMED => {}
            _ => _ = self.0.remove(router),
        }
        self.0.contains_key(router)
    }

    /// Returns whether this changes what is known.
    pub fn note(&mut self, router: &ArcStr, seen: DefaultCertificate, now: Time) -> bool {
        let Some(Followed { view, .. }) = self.0.get_mut(router) else { return false };
        let before = view.clone();
        view.note(seen, now);
        *view != before
    }

    pub fn coverage(&self, cache: &Cache, progress: &ProgressReports, target: &Target, now: Time) -> Coverage {
        let views =
            default_certificate::routers_to_ask(target).iter().map(|name| Some(&self.0.get(name.as_str())?.view));
        match views.collect::<Option<Vec<_>>>().filter(|_| cache.config.use_default_certificate == Some(true)) {
            Some(views) => {
                default_certificate::coverage(target, &views, wildcard_is_coming(cache, progress, target, now), now)
            }
            None => Coverage::None,
        }
    }
}

/// Whether we are ordering the default certificate for the target's host ourselves, with no problem so far.
fn wildcard_is_coming(cache: &Cache, progress: &ProgressReports, target: &Target, now: Time) -> bool {
    let Some(wildcard) = target.wants.first().and_then(|want| wildcard_over(want.names.first()?)) else { return false };
    cache.index.with_name(&wildcard).any(|key| {
        let mut holders = cache.index.targets_of(key).iter().filter_map(|holder| cache.target(holder));
        let is_sound = |holder: &Arc<Target>| {
            holder.fault.is_none() && holder.wants.iter().any(|want| want.delivery.is_for_cluster())
        };
        let current = cache.record(key).and_then(|record| record.current.as_ref());
        holders.any(is_sound)
            && progress.get(key).is_none_or(|progress| progress.wait.problem().is_none())
            && current.is_none_or(|current| now < current.obtained + ROUTERS_RESTARTED)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::policy::fixtures::{day, target, with};
    use crate::model::{Admission, Delivery};

    #[test]
    fn routers_that_one_namespace_makes_up_crowd_out_no_others() {
        let behind = |namespace: &str, router: usize| {
            with(target(Delivery::Inline), |route| {
                (route.key.namespace, route.admission) =
                    (namespace.into(), Admission::Admitted([router.to_string()].into()))
            })
        };
        let mut known = DefaultCertificates::default();

        let followed = (0..MAX_ROUTERS).flat_map(|router| known.follow(&behind("crowd", router), day(0.))).count();

        assert_eq!(followed, MAX_FOR_A_NAMESPACE);
        assert_eq!(known.follow(&behind("shop", 1000), day(0.)), ["1000"]);
        assert!(!known.keep_following("0", false, day(1.)));
        assert_eq!(known.follow(&behind("crowd", 1001), day(0.)), ["1001"]);
    }
}
