//! Dynamic updates (RFC 2136), signed with TSIG (RFC 8945).

use std::net::{IpAddr, SocketAddr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hickory_proto::op::{Message, OpCode, Query, ResponseCode, update_message};
use hickory_proto::rr::rdata::TXT;
use hickory_proto::rr::rdata::tsig::{self, TsigError};
use hickory_proto::rr::{Name, RData, Record, RecordSet, RecordType, TSigVerifier, TSigner};

use super::provider::{Provider, ProviderContext, TTL, out_of_reach, refused, unavailable};
use super::wire::{self, Answer, DNS_PORT, absolute, is_answer};
use crate::io::net::{ChosenBy, Net, NetError};
use crate::model::text::quoted;
use crate::model::{Failure, Rfc2136, TsigAlgorithm, TxtPlace};

/// How far apart the clocks may be, as RFC 8945 section 10 recommends.
const FUDGE_SECONDS: u16 = 300;

pub struct Primary<'a> {
    settings: &'a Rfc2136,
    pub addresses: Vec<SocketAddr>,
    signer: TSigner,
}

impl<'a> Primary<'a> {
    pub async fn open(context: &ProviderContext<'_>, settings: &'a Rfc2136) -> Result<Self, Failure> {
        let reference = &settings.tsig_secret_ref;
        let key = STANDARD.decode(context.secret(reference).await?).map_err(|_| {
            refused(
                format!("The TSIG secret in {} of the Secret {} is not base64", reference.key, reference.name),
                "Store it as it stands in the name server's configuration",
            )
        })?;
        let algorithm = match settings.tsig_algorithm.unwrap_or_default() {
            TsigAlgorithm::HmacSha256 => tsig::TsigAlgorithm::HmacSha256,
            TsigAlgorithm::HmacSha384 => tsig::TsigAlgorithm::HmacSha384,
            TsigAlgorithm::HmacSha512 => tsig::TsigAlgorithm::HmacSha512,
        };
        let signer = TSigner::new(key, algorithm, absolute(&settings.tsig_key_name)?, FUDGE_SECONDS)
            .map_err(|error| refused(format!("Cannot use the TSIG key: {error}"), "Check tsigAlgorithm"))?;
        Ok(Self { settings, signer, addresses: addresses(context.net, settings, context.chosen_by()).await? })
    }

    /// Sends a signed query, since BIND can choose a view by the key.
    /// If that is refused, as for a key that may only update, it asks again unsigned.
    pub async fn query(
        &self,
        server: SocketAddr,
        name: &Name,
        kind: RecordType,
        recurse: bool,
    ) -> Result<Message, NetError> {
        let mut question = wire::question(name, kind, recurse);
        question.finalize(&self.signer, unix_now()).map_err(|error| NetError::Other(error.to_string()))?;
        let reply = wire::exchange(server, &question).await?.message;
        if is_answer(&reply) { Ok(reply) } else { wire::query(server, name, kind, recurse).await }
    }

    async fn send(&self, mut update: Message, zone: &str) -> Result<(), Failure> {
        let verifier = update
            .finalize(&self.signer, unix_now())
            .map_err(|error| refused(format!("Cannot sign the update: {error}"), "Check the TSIG key"))?;
        let mut trouble = NetError::NoSuchName;
        for address in &self.addresses {
            match wire::exchange(*address, &update).await {
                Ok(answer) => return self.judge(&answer, verifier, zone),
                Err(error) => trouble = error,
            }
        }
        Err(out_of_reach(&described(self.settings), &trouble))
    }

    fn judge(&self, answer: &Answer, verifier: Option<TSigVerifier>, zone: &str) -> Result<(), Failure> {
        let (server, key) = (described(self.settings), quoted(&self.settings.tsig_key_name));
        let cause = |what: &str| format!("Cannot update the zone {zone}: {server} {what}");
        let signature = answer.message.signature().map(|record| &record.data);
        // Compare the time with the fudge first, since hickory subtracts them without checking for underflow.
        let verified = signature.is_some_and(|signature| signature.time >= signature.fudge.into())
            && verifier.is_some_and(|mut verifier| verifier.verify(&answer.bytes).is_ok());
        let (what, fix) = match (signature.and_then(|signature| signature.error), answer.message.response_code) {
            // Knot also answers BADKEY for a key that no ACL of the zone names.
            (Some(TsigError::BadKey), _) => (
                format!("refuses the TSIG key {key}"),
                "Check tsigKeyName and tsigAlgorithm, and that the key may update this zone",
            ),
            (Some(TsigError::BadTime), _) => {
                ("finds the controller's clock more than five minutes off".to_owned(), "Set both clocks right")
            }
            (Some(_), _) => {
                (format!("rejects the secret of the TSIG key {key}"), "Correct the Secret in tsigSecretRef")
            }
            (None, ResponseCode::NoError) if verified => return Ok(()),
            (None, ResponseCode::NoError) => {
                (format!("did not sign its reply with the TSIG key {key}"), "Make it require that key for updates")
            }
            // Knot says NOTAUTH for a refusal too, where BIND says REFUSED.
            (None, ResponseCode::NotAuth | ResponseCode::NotZone) => (
                format!("is not the zone's primary, or refuses updates by the TSIG key {key}"),
                "Name the primary in rfc2136.nameserver, and let the key update TXT records there",
            ),
            (None, ResponseCode::Refused) => {
                (format!("refuses updates by the TSIG key {key}"), "Let the key update TXT records in that zone")
            }
            (None, code) => {
                return Err(unavailable(cause(&format!("answered \"{code}\"")), "See that server's log"));
            }
        };
        Err(refused(cause(&what), fix))
    }
}

impl Provider for Primary<'_> {
    /// An update with nothing in it passes the server's checks of key and zone, and changes nothing.
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure> {
        let mut empty = Message::query();
        empty.metadata.op_code = OpCode::Update;
        empty.add_query(Query::query(absolute(&place.zone)?, RecordType::SOA));
        self.send(empty, &place.zone).await.map(|()| place.clone())
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure> {
        let (record, zone) = record_in_zone(place, value)?;
        self.send(update_message::append(record, zone, false, false), &place.zone).await.map(|()| None)
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        let (record, zone) = record_in_zone(place, value)?;
        self.send(update_message::delete_by_rdata(record, zone, false), &place.zone).await
    }
}

fn unix_now() -> u64 {
    crate::io::now().unix_seconds().unsigned_abs()
}

fn record_in_zone(place: &TxtPlace, value: &str) -> Result<(RecordSet, Name), Failure> {
    let (name, zone) = (absolute(&place.name)?, absolute(&place.zone)?);
    // hickory panics if the name is outside the zone.
    if !zone.zone_of(&name) {
        return Err(refused(format!("{} is outside the zone {}", place.name, place.zone), ""));
    }
    let text = TXT::try_new([value.as_bytes()].into_iter())
        .map_err(|error| refused(format!("The TXT value cannot be sent: {error}"), ""))?;
    Ok((Record::from_rdata(name, TTL, RData::TXT(text)).into(), zone))
}

async fn addresses(net: &Net, settings: &Rfc2136, chosen_by: ChosenBy) -> Result<Vec<SocketAddr>, Failure> {
    let (host, port) = host_and_port(&settings.nameserver).ok_or_else(|| {
        refused(format!("The name server {} has a bad port", quoted(&settings.nameserver)), "Write it as HOST:PORT")
    })?;
    let found = net.addresses(host, chosen_by).await.map_err(|error| out_of_reach(&described(settings), &error))?;
    Ok(found.into_iter().map(|address| SocketAddr::new(address, port)).collect())
}

fn described(settings: &Rfc2136) -> String {
    format!("the name server {}", quoted(&settings.nameserver))
}

fn host_and_port(typed: &str) -> Option<(&str, u16)> {
    let bare_address = typed.ends_with(']') || typed.parse::<IpAddr>().is_ok();
    match typed.rsplit_once(':') {
        Some((host, port)) if !bare_address => Some((host, port.parse().ok()?)),
        _ => Some((typed, DNS_PORT)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_optional_for_names_and_addresses() {
        for (typed, want) in [
            ("ns.example.com", Some(("ns.example.com", 53))),
            ("ns.example.com:5353", Some(("ns.example.com", 5353))),
            ("2001:db8::53", Some(("2001:db8::53", 53))),
            ("[2001:db8::1]", Some(("[2001:db8::1]", 53))),
            ("[2001:db8::1]:54", Some(("[2001:db8::1]", 54))),
            ("ns.example.com:dns", None),
        ] {
            assert_eq!(host_and_port(typed), want, "{typed}");
        }
    }
}
