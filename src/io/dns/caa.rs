//! Finding the CAA records that apply to a name (RFC 8659 section 3).

use std::net::SocketAddr;

use hickory_proto::rr::{RData, RecordType};

use super::wire::{self, absolute, ancestors, is_answer, shown};
use crate::model::text::printable;
use crate::model::{CaaRecord, CaaSet, Duration, seconds};

/// The check only advises, so slow DNS must not hold an order for long.
const DEADLINE: Duration = seconds(5);
const MAX_RECORDS: usize = 100;

/// The CAA records that apply to `name`. The set is empty if there are none. None if DNS gives no usable answer.
pub async fn relevant_set(resolvers: &[SocketAddr], name: &str) -> Option<CaaSet> {
    let search = async {
        for owner in ancestors(&absolute(name.trim_start_matches("*.")).ok()?) {
            let reply = wire::query(*resolvers.first()?, &owner, RecordType::CAA, true).await.ok().filter(is_answer)?;
            // The resolver has followed any CNAME, so the records may stand under another name.
            let records = reply.answers.iter().filter_map(|record| match &record.data {
                RData::CAA(caa) => Some(CaaRecord {
                    tag: caa.tag.to_ascii_lowercase(),
                    value: printable(&String::from_utf8_lossy(&caa.value), 500),
                }),
                _ => None,
            });
            let records: Vec<_> = records.take(MAX_RECORDS).collect();
            if !records.is_empty() {
                let holder = reply.answers.iter().find(|record| matches!(record.data, RData::CAA(_)))?;
                return Some(CaaSet { at: shown(&holder.name), records });
            }
        }
        Some(CaaSet::default())
    };
    tokio::time::timeout(DEADLINE, search).await.ok()?
}
