//! What OpenShift has made of an Ingress. Its ingress-to-route controller makes a Route for each path, and leaves out
//! without a word in the Ingress's status what it cannot convert.

use super::objects::Cache;
use crate::model::{Admission, Diagnostic, ExposerKind, GeneratedRoute, Kind, Names, Object, Target, wording};

impl Cache {
    /// Whether the target is an Ingress that OpenShift serves by way of Routes.
    pub fn is_served_by_routes(&self, target: &Target) -> bool {
        target.key.kind == Kind::INGRESS && self.exposer_kind_for(&target.own_routing("")) == Some(ExposerKind::Route)
    }

    /// Why OpenShift does not serve one of the Ingress's hosts that `names` cover. None for any other target.
    pub fn unrouted(&self, target: &Target, names: &Names) -> Option<Diagnostic> {
        if !self.is_served_by_routes(target) {
            return None;
        }
        let unconverted = target.extras.iter().flat_map(|extras| &extras.unconverted);
        if let Some((host, why)) = unconverted.into_iter().find(|(host, _)| names.cover_name(host)) {
            return Some(wording::no_route_made(host, Some(why)));
        }
        let mut hosts = target.sites.iter().flatten().map(|site| &site.host).filter(|host| names.cover_name(host));
        hosts.find_map(|host| {
            let mut routes = self.routes_made_from(target).filter(|route| route.host == *host).peekable();
            let Some(first) = routes.peek().copied() else {
                // A cluster with no generated Route at all may not run that controller.
                return self.index.has_generated_routes().then(|| wording::no_route_made(host, None));
            };
            let is_unserved = !routes.any(|route| matches!(route.admission, Admission::Admitted(_)));
            is_unserved.then(|| {
                wording::not_admitted(&first.admission).within(&format!("OpenShift has made a Route for {host}"))
            })
        })
    }

    pub fn routes_made_from(&self, ingress: &Target) -> impl Iterator<Item = &GeneratedRoute> + use<'_> {
        self.index.generated_from(&ingress.key).filter_map(|key| match self.store.get(key)? {
            Object::GeneratedRoute(route) => Some(&**route),
            _ => None,
        })
    }
}
