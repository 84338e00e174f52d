//! Amazon Route 53, where all values at a name form one set that is replaced whole.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::aws::{AssumedRoles, Signer};
use super::pace::PacedApi;
use super::provider::{
    ATTEMPTS, MAX_PAGES, Provider, ProviderContext, TTL, in_public_zone, no_such_zone, path_segment, refused,
    unavailable,
};
use crate::model::{Failure, Route53, TxtPlace, doubling, in_zone, millis, seconds};

/// The size limit for all pages of one list together, since their items are kept until the last page.
const MAX_LIST: usize = 1 << 20;
const SERVICE: &str = "Route 53";
const ENDPOINT: &str = "https://route53.amazonaws.com";
const VERSION: &str = "2013-04-01";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ZonePage {
    hosted_zones: Zones,
    #[serde(rename = "NextDNSName")]
    next_dns_name: Option<String>,
    next_hosted_zone_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ZoneDetails {
    hosted_zone: Zone,
    delegation_set: DelegationSet,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DelegationSet {
    name_servers: NameServers,
}

#[derive(Deserialize)]
struct NameServers {
    #[serde(rename = "NameServer", default)]
    all: Vec<String>,
}

#[derive(Deserialize)]
struct Zones {
    #[serde(rename = "HostedZone", default)]
    all: Vec<Zone>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Zone {
    id: String,
    name: String,
    #[serde(default)]
    config: ZoneConfig,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct ZoneConfig {
    private_zone: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SetPage {
    resource_record_sets: Sets,
    next_record_name: Option<String>,
    next_record_type: Option<String>,
    next_record_identifier: Option<String>,
}

#[derive(Deserialize)]
struct Sets {
    #[serde(rename = "ResourceRecordSet", default)]
    all: Vec<RecordSet>,
}

/// The fields are in the order that the API's schema demands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct RecordSet {
    name: String,
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    set_identifier: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    multi_value_answer: Option<bool>,
    #[serde(rename = "TTL")]
    ttl: u32,
    resource_records: Values,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Values {
    #[serde(rename = "ResourceRecord", default)]
    all: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Value {
    value: String,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Change {
    action: &'static str,
    resource_record_set: RecordSet,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorReply {
    error: ErrorDetail,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorDetail {
    code: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ChangeReply {
    change_info: ChangeInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ChangeInfo {
    id: String,
    status: String,
}

/// The reply's body, or the code of the API's refusal.
type ApiReply = Result<String, String>;

pub struct Route53Api<'a> {
    settings: &'a Route53,
    api: PacedApi,
    signer: Signer,
}

impl<'a> Route53Api<'a> {
    pub async fn open(
        context: &ProviderContext<'_>,
        settings: &'a Route53,
        roles: &AssumedRoles,
    ) -> Result<Self, Failure> {
        let api = PacedApi::new(context, SERVICE, settings.endpoint.as_deref().unwrap_or(ENDPOINT))?;
        let signer = Signer::new(context, settings, &api.http, roles).await?;
        Ok(Self { settings, api, signer })
    }

    /// The public zone's name, and its path.
    async fn public_zone(&self, place: &TxtPlace) -> Result<(String, String), Failure> {
        let found = |name: &str, id: &str| {
            let id = path_segment(id.trim_start_matches("/hostedzone/"), "hosted zone's ID")?;
            Ok((name.to_owned(), format!("hostedzone/{id}")))
        };
        if let Some(id) = &self.settings.hosted_zone_id {
            return found(&place.zone, id);
        }
        let (mut name, mut shadowed) = (place.zone.as_str(), false);
        loop {
            let (private, public): (Vec<_>, Vec<_>) =
                self.zones_named(name).await?.into_iter().partition(|zone| zone.config.private_zone);
            // In a VPC, DNS shows the cluster's private zone where the world sees its parent.
            shadowed |= !private.is_empty();
            match (public.as_slice(), name.split_once('.')) {
                ([zone], _) => return found(name, &zone.id),
                ([], Some((_, parent))) if shadowed => name = parent,
                ([], _) => return Err(no_such_zone(SERVICE, place, "hostedZoneID")),
                _ => {
                    return Err(refused(format!("Route 53 has several public zones {name}"), "Set hostedZoneID"));
                }
            }
        }
    }

    /// The hosted zones with this name. The API's list only starts at a name, so we filter it ourselves.
    async fn zones_named(&self, name: &str) -> Result<Vec<Zone>, Failure> {
        let (mut zones, mut resume, mut room) = (Vec::new(), None::<String>, MAX_LIST);
        let start = format!("{name}.");
        for _ in 0..MAX_PAGES {
            let mut query = vec![("dnsname", start.as_str()), ("maxitems", "10")];
            query.extend(resume.as_deref().map(|id| ("hostedzoneid", id)));
            let page: ZonePage = self.page("hostedzonesbyname", &query, &mut room).await?;
            zones.extend(page.hosted_zones.all.into_iter().filter(|zone| same_name(&zone.name, name)));
            if !page.next_dns_name.is_some_and(|next| same_name(&next, name)) {
                return Ok(zones);
            }
            resume = page.next_hosted_zone_id;
        }
        Err(refused(format!("Route 53 has too many zones {name}"), "Set hostedZoneID"))
    }

    async fn texts(&self, path: &str, name: &str) -> Result<Vec<RecordSet>, Failure> {
        let (mut sets, mut resume, mut room) = (Vec::new(), None::<String>, MAX_LIST);
        let start = format!("{name}.");
        let wanted = |other: &str, kind: &str| same_name(other, name) && kind == "TXT";
        for _ in 0..MAX_PAGES {
            let mut query = vec![("name", start.as_str()), ("type", "TXT"), ("maxitems", "10")];
            query.extend(resume.as_deref().map(|id| ("identifier", id)));
            let page: SetPage = self.page(path, &query, &mut room).await?;
            sets.extend(page.resource_record_sets.all.into_iter().filter(|set| wanted(&set.name, &set.r#type)));
            if !page.next_record_name.zip(page.next_record_type).is_some_and(|(next, kind)| wanted(&next, &kind)) {
                return Ok(sets);
            }
            resume = page.next_record_identifier;
        }
        Err(refused(format!("Route 53 has too many TXT record sets at {name}"), "Delete the stale ones"))
    }

    /// Applies the changes that `plan` makes from the present sets, and plans again after a conflict.
    /// A batch deletes the old set and creates the new one, so it fails whole if another writer came between.
    async fn change(
        &self,
        place: &TxtPlace,
        plan: impl Fn(&[RecordSet]) -> Vec<Change>,
    ) -> Result<Option<String>, Failure> {
        let path = format!("{}/rrset", self.public_zone(place).await?.1);
        let mut rejected_for = None;
        for _ in 0..ATTEMPTS {
            let sets = self.texts(&path, &place.name).await?;
            let mut changes = plan(&sets);
            if changes.is_empty() {
                return Ok(None);
            }
            // If the batch was rejected though the sets have not changed, there was no race, so use UPSERT.
            // moto, the Route 53 mock, can refuse a valid DELETE and CREATE.
            if rejected_for.as_ref() == Some(&sets) && matches!(changes[..], [_, Change { action: "CREATE", .. }]) {
                changes.remove(0);
                changes[0].action = "UPSERT";
            }
            rejected_for = Some(sets);
            match self.call(Method::POST, &path, &[], batch(&changes)?).await? {
                Ok(reply) => return Ok(pending_change(&reply)),
                Err(code) if matches!(code.as_str(), "InvalidChangeBatch" | "InvalidInput") => {}
                Err(code) => return Err(refusal(&code)),
            }
        }
        Err(refused(
            format!("Route 53 keeps rejecting the change to {}", place.name),
            "Check that the hosted zone holds that name, and that no CNAME or routing policy is on it",
        ))
    }

    /// `room` is what is left of [`MAX_LIST`].
    async fn page<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        room: &mut usize,
    ) -> Result<T, Failure> {
        let body = self.call(Method::GET, path, query, String::new()).await?.map_err(|code| refusal(&code))?;
        *room = room.checked_sub(body.len()).ok_or_else(|| {
            refused(format!("Route 53 lists more than {} MiB for one name", MAX_LIST >> 20), "Delete the stale records")
        })?;
        quick_xml::de::from_str(&body).map_err(|_| self.api.unintelligible(StatusCode::OK))
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<ApiReply, Failure> {
        let path = format!("{VERSION}/{path}");
        for attempt in 0..ATTEMPTS {
            let mut request = self.api.request(method.clone(), &path, query, body.clone())?;
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
            let response = self.api.send(self.signer.sign(request).await?).await?;
            let (status, text) = (response.status(), String::from_utf8_lossy(response.body()));
            if status.is_success() {
                return Ok(Ok(text.into_owned()));
            }
            if status.is_server_error() {
                return Err(unavailable(format!("Route 53 answered HTTP {}", status.as_u16()), ""));
            }
            let code = match error_code(&text) {
                Some(code) => code,
                None if status == StatusCode::FORBIDDEN => "Forbidden".to_owned(),
                None => return Err(self.api.unintelligible(status)),
            };
            // Retry after throttling or an unfinished earlier change.
            // Both come with status 400, so only the code tells.
            if !matches!(code.as_str(), "Throttling" | "ThrottlingException" | "PriorRequestNotComplete") {
                return Ok(Err(code));
            }
            tokio::time::sleep(doubling(millis(250), attempt, seconds(2))).await;
        }
        Err(unavailable("Route 53 is throttling this account's requests", ""))
    }
}

impl Provider for Route53Api<'_> {
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure> {
        let (zone, path) = self.public_zone(place).await?;
        self.texts(&format!("{path}/rrset"), &place.name).await?;
        // Without the right to GetHostedZone, the zone's name servers come from DNS.
        let reply = self.call(Method::GET, &path, &[], String::new()).await?;
        let Some(details) = reply.ok().and_then(|body| quick_xml::de::from_str::<ZoneDetails>(&body).ok()) else {
            return Ok(TxtPlace { zone, ..place.clone() });
        };
        let name = details.hosted_zone.name.trim_end_matches('.').to_lowercase();
        let zone = if in_zone(&place.name, &name) { name } else { zone };
        Ok(in_public_zone(place, &zone, &details.delegation_set.name_servers.all.into()))
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure> {
        self.change(place, |sets| adding(sets, &place.name, value)).await
    }

    /// If we may not read the change's status, the check of the name servers decides alone.
    async fn is_pending(&self, change: &str) -> Result<bool, Failure> {
        let reply = self.call(Method::GET, &format!("change/{change}"), &[], String::new()).await?;
        Ok(reply.is_ok_and(|reply| pending_change(&reply).is_some()))
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        self.change(place, |sets| removing(sets, value)).await.map(drop)
    }
}

/// The change's ID, unless it is INSYNC.
fn pending_change(reply: &str) -> Option<String> {
    let ChangeInfo { id, status } = quick_xml::de::from_str::<ChangeReply>(reply).ok()?.change_info;
    let id = path_segment(id.trim_start_matches("/change/"), "change's ID").ok()?;
    (status == "PENDING").then(|| id.to_owned())
}

fn adding(sets: &[RecordSet], name: &str, value: &str) -> Vec<Change> {
    let ours = in_quotes(value);
    if sets.iter().any(|set| set.resource_records.all.contains(&ours)) {
        return Vec::new();
    }
    let shared = sets.iter().find(|set| set.set_identifier.is_none());
    // cert-manager keeps one multivalue set for each value, and a plain set cannot stand beside those.
    let multivalue = sets.iter().find(|set| set.multi_value_answer == Some(true));
    let mut new = shared.cloned().unwrap_or_else(|| RecordSet {
        name: format!("{name}."),
        r#type: "TXT".to_owned(),
        set_identifier: multivalue.map(|_| format!("route-acme-{value}")),
        multi_value_answer: multivalue.map(|_| true),
        ttl: multivalue.map_or(TTL, |set| set.ttl),
        resource_records: Values::default(),
    });
    new.resource_records.all.push(ours);
    replacing(shared, new)
}

fn removing(sets: &[RecordSet], value: &str) -> Vec<Change> {
    let ours = in_quotes(value);
    let without_ours = |old: &RecordSet| {
        let mut new = old.clone();
        new.resource_records.all.retain(|other| *other != ours);
        replacing(Some(old), new)
    };
    sets.iter().filter(|set| set.resource_records.all.contains(&ours)).flat_map(without_ours).collect()
}

fn replacing(old: Option<&RecordSet>, new: RecordSet) -> Vec<Change> {
    let delete = old.map(|old| Change { action: "DELETE", resource_record_set: old.clone() });
    let create =
        (!new.resource_records.all.is_empty()).then_some(Change { action: "CREATE", resource_record_set: new });
    delete.into_iter().chain(create).collect()
}

fn batch(changes: &[Change]) -> Result<String, Failure> {
    let changes = quick_xml::se::to_string_with_root("Change", changes)
        .map_err(|error| refused(format!("Cannot form a request to Route 53: {error}"), ""))?;
    Ok(format!(
        "<ChangeResourceRecordSetsRequest xmlns=\"https://route53.amazonaws.com/doc/{VERSION}/\">\
         <ChangeBatch><Changes>{changes}</Changes></ChangeBatch></ChangeResourceRecordSetsRequest>"
    ))
}

fn in_quotes(value: &str) -> Value {
    Value { value: format!("\"{value}\"") }
}

fn same_name(listed: &str, name: &str) -> bool {
    listed.trim_end_matches('.').eq_ignore_ascii_case(name)
}

/// The error code in a reply. The message is dropped, since it can hold the access key's ID and the time.
fn error_code(body: &str) -> Option<String> {
    match quick_xml::de::from_str::<ErrorReply>(body) {
        Ok(reply) => Some(reply.error.code).filter(|code| path_segment(code, "code").is_ok()),
        // This one error may come as a document of its own.
        Err(_) => body.contains("<InvalidChangeBatch").then(|| "InvalidChangeBatch".to_owned()),
    }
}

fn refusal(code: &str) -> Failure {
    let (what, fix) = match code {
        "Forbidden"
        | "InvalidClientTokenId"
        | "InvalidAccessKeyId"
        | "SignatureDoesNotMatch"
        | "IncompleteSignature"
        | "ExpiredToken" => {
            ("rejects the credentials", "Check the access key in the issuer's Secret, the region and the clock")
        }
        "AccessDenied" | "AccessDeniedException" => (
            "denies access",
            "Allow route53:ListHostedZonesByName, ListResourceRecordSets and ChangeResourceRecordSets",
        ),
        "NoSuchHostedZone" => ("has no such zone", "Check hostedZoneID"),
        _ => ("refused the request", "Look the code up in the Route 53 API reference"),
    };
    refused(format!("Route 53 {what} ({code})"), fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(inner: &str) -> Vec<RecordSet> {
        let page = format!(
            "<R><ResourceRecordSets><ResourceRecordSet><Name>a.example.</Name><Type>TXT</Type>{inner}\
             </ResourceRecordSet></ResourceRecordSets><IsTruncated>false</IsTruncated></R>"
        );
        quick_xml::de::from_str::<SetPage>(&page).unwrap().resource_record_sets.all
    }

    const THEIRS: &str =
        "<TTL>7</TTL><ResourceRecords><ResourceRecord><Value>\"a &amp; b\"</Value></ResourceRecord></ResourceRecords>";

    #[test]
    fn the_old_set_is_deleted_exactly_as_listed_and_its_values_are_kept() {
        let before = listed(THEIRS);
        let added = adding(&before, "a.example", "ours");
        let delete =
            format!("<Action>DELETE</Action><ResourceRecordSet><Name>a.example.</Name><Type>TXT</Type>{THEIRS}");
        assert!(batch(&added).unwrap().contains(&delete), "{}", batch(&added).unwrap());

        let both = [added[1].resource_record_set.clone()];
        assert_eq!(both[0].resource_records.all, [in_quotes("a & b"), in_quotes("ours")]);
        assert_eq!(adding(&both, "a.example", "ours"), []);
        assert_eq!(removing(&both, "ours")[1].resource_record_set, before[0]);
        assert_eq!(removing(&before, "ours"), []);
    }

    #[test]
    fn beside_multivalue_sets_ours_is_one_more() {
        let theirs =
            listed(&format!("<SetIdentifier>x</SetIdentifier><MultiValueAnswer>true</MultiValueAnswer>{THEIRS}"));
        let [Change { action: "CREATE", resource_record_set: ours }] = &adding(&theirs, "a.example", "ours")[..] else {
            panic!("their set was touched");
        };
        assert_eq!((ours.set_identifier.as_deref(), ours.multi_value_answer), (Some("route-acme-ours"), Some(true)));
        let removed = removing(&[theirs[0].clone(), ours.clone()], "ours");
        assert_eq!(removed, [Change { action: "DELETE", resource_record_set: ours.clone() }]);
    }

    #[test]
    fn an_error_gives_its_code_and_no_other_text() {
        let reply = |code: &str| {
            format!("<ErrorResponse><Error><Code>{code}</Code><Message>m</Message></Error></ErrorResponse>")
        };
        assert_eq!(error_code(&reply("Throttling")).as_deref(), Some("Throttling"));
        assert_eq!(error_code(&reply("some private page")), None);
        assert_eq!(error_code("<html>Forbidden</html>"), None);
    }
}
