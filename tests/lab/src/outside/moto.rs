//! moto as Route 53 and STS. It checks signatures and IAM policies, but answers no DNS query, so a
//! proxy in front of it copies each accepted change to Knot.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{Method, Request};
use serde_json::json;
use tokio::task::block_in_place;

use super::dns_service::{fields, is_federated};
use super::{Disturbances, Knot, client, send};
use crate::Lab;
use crate::base::addresses::unprivileged;
use crate::base::process::{Process, command, find_tool};
use crate::base::server::{self, Reply, Server};
use crate::base::wait::eventually;

const ROUTE53: &str = "2013-04-01";
const PRIVATE: &str = "<VPC><VPCRegion>us-east-1</VPCRegion><VPCId>vpc-1</VPCId></VPC>\
    <HostedZoneConfig><Comment>private</Comment><PrivateZone>true</PrivateZone></HostedZoneConfig>";

pub struct Moto {
    /// For both `endpoint` and `stsEndpoint`.
    pub url: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub role: String,
    /// The ID and the secret of an access key that may do nothing but assume the role.
    pub key_for_role: (String, String),
    pub disturbances: Arc<Disturbances>,
    backend: Arc<Backend>,
    _front: Server,
    _process: Process,
}

struct Backend {
    origin: String,
    zone: String,
    knot: Arc<Knot>,
    disturbances: Arc<Disturbances>,
    zone_path: OnceLock<String>,
    roles_assumed: AtomicUsize,
}

impl Lab {
    /// An account with a public and a private zone of this name, and a user and a role that may edit them.
    pub fn moto(&self, knot: &Arc<Knot>, zone: &str) -> Moto {
        let (ip, port) = (self.block.fresh(), unprivileged(5000));
        let mut moto = command(find_tool("moto_server"));
        moto.args(["-H", &ip.to_string(), "-p", &port.to_string()]).env("AWS_EC2_METADATA_DISABLED", "true");
        moto.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        let process = Process::spawn(moto, &self.scratch.path().join("moto.log"));
        let backend = Arc::new(Backend {
            origin: format!("http://{ip}:{port}"),
            zone: zone.into(),
            knot: knot.clone(),
            disturbances: Arc::default(),
            zone_path: OnceLock::new(),
            roles_assumed: AtomicUsize::new(0),
        });
        eventually("moto", || {
            process.assert_running();
            send(client().get(format!("{}/moto-api/data.json", backend.origin)))
        });

        backend.create_zone(zone, PRIVATE);
        backend.zone_path.get_or_init(|| format!("/{ROUTE53}{}/rrset", first(&backend.create_zone(zone, ""), "Id")));

        let allowing = |actions: &[&str]| json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]});
        // The role has the rights that docs/tasks/dns01.md asks for. The user lacks the one that is optional.
        let actions = [
            "route53:GetHostedZone",
            "route53:ListHostedZonesByName",
            "route53:ListResourceRecordSets",
            "route53:ChangeResourceRecordSets",
            "route53:GetChange",
        ];
        let iam =
            |action: &str| backend.administer("iam", Method::POST, "/", format!("Version=2010-05-08&Action={action}"));
        let key_of_user = |user: &str, policy: serde_json::Value| {
            iam(&format!("CreateUser&UserName={user}"));
            iam(&format!("PutUserPolicy&UserName={user}&PolicyName=dns&PolicyDocument={policy}"));
            let key = iam(&format!("CreateAccessKey&UserName={user}"));
            (first(&key, "AccessKeyId").to_owned(), first(&key, "SecretAccessKey").to_owned())
        };
        let (access_key_id, secret_access_key) = key_of_user("dns", allowing(&actions[1..]));
        let (key_for_role, policy) = (key_of_user("outsider", allowing(&["sts:AssumeRole"])), allowing(&actions));
        let outsider = json!({"AWS": "arn:aws:iam::123456789012:user/outsider"});
        let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": outsider}]});
        let role = iam(&format!("CreateRole&RoleName=dns&AssumeRolePolicyDocument={trust}"));
        iam(&format!("PutRolePolicy&RoleName=dns&PolicyName=dns&PolicyDocument={policy}"));

        let for_front = backend.clone();
        let front = Server::http((ip, unprivileged(5001)), None, move |request| for_front.clone().relay(request));
        Moto {
            url: format!("http://{}", front.address),
            access_key_id,
            secret_access_key,
            key_for_role,
            role: first(&role, "Arn").into(),
            disturbances: backend.disturbances.clone(),
            backend,
            _front: front,
            _process: process,
        }
    }
}

/// The methods that ask moto itself are for times when the product makes no request.
impl Moto {
    pub const FEDERATED_TOKEN: &str = "the-controllers-own-token";

    pub fn add_private_zone(&self, zone: &str) {
        self.backend.create_zone(zone, PRIVATE);
    }

    /// Someone else's value.
    pub fn add_text(&self, name: &str, value: &str) {
        self.backend.add_text(name, value);
    }

    /// Every TXT value in the public zone, as moto itself lists them.
    pub fn texts(&self) -> Vec<String> {
        let listing = self.backend.administer("route53", Method::GET, self.backend.zone_path.wait(), String::new());
        let sets = all(&listing, "ResourceRecordSet").filter(|set| first(set, "Type") == "TXT");
        sets.flat_map(values).collect()
    }

    pub fn roles_assumed(&self) -> usize {
        self.backend.roles_assumed.load(Ordering::SeqCst)
    }
}

impl Backend {
    /// Lets one request in with no signature, after which moto checks them all again.
    fn wave_through(&self) {
        let request = client().post(format!("{}/moto-api/reset-auth", self.origin));
        send(request.header("content-type", "text/plain").body("1")).expect("moto answers");
    }

    fn administer(&self, service: &str, method: Method, path: &str, body: String) -> String {
        self.wave_through();
        let kind = if service == "iam" { "application/x-www-form-urlencoded" } else { "application/xml" };
        // moto finds the service by this header.
        let scope = format!("AWS4-HMAC-SHA256 Credential=lab/20200101/us-east-1/{service}/aws4_request");
        let request = client().request(method, format!("{}{path}", self.origin));
        let reply =
            send(request.header("authorization", scope).header("content-type", kind).body(body)).expect("moto answers");
        assert!(reply.status.is_success(), "moto refused: {}", reply.text());
        reply.text()
    }

    fn add_text(&self, name: &str, value: &str) {
        let values = self.knot.texts(name).into_iter().chain([value.into()]);
        let records: String =
            values.map(|value| format!("<ResourceRecord><Value>\"{value}\"</Value></ResourceRecord>")).collect();
        let body = format!(
            "<ChangeResourceRecordSetsRequest><ChangeBatch><Changes><Change><Action>UPSERT</Action>\
             <ResourceRecordSet><Name>{name}.</Name><Type>TXT</Type><TTL>300</TTL><ResourceRecords>{records}\
             </ResourceRecords></ResourceRecordSet></Change></Changes></ChangeBatch></ChangeResourceRecordSetsRequest>"
        );
        self.administer("route53", Method::POST, self.zone_path.wait(), body.clone());
        self.publish(&body);
    }

    fn create_zone(&self, zone: &str, more: &str) -> String {
        let fields = format!("<Name>{zone}</Name><CallerReference>lab</CallerReference>{more}");
        let body = format!("<CreateHostedZoneRequest>{fields}</CreateHostedZoneRequest>");
        self.administer("route53", Method::POST, &format!("/{ROUTE53}/hostedzone"), body)
    }

    async fn relay(self: Arc<Self>, request: Request<Bytes>) -> Option<Reply> {
        let body = String::from_utf8_lossy(request.body()).into_owned();
        if body.contains("Action=AssumeRoleWithWebIdentity") {
            if !is_federated(&fields(request.body()).remove("WebIdentityToken")?, Moto::FEDERATED_TOKEN) {
                return Some(Reply::new(
                    400,
                    "<ErrorResponse><Error><Code>InvalidIdentityToken</Code></Error></ErrorResponse>",
                ));
            }
            self.roles_assumed.fetch_add(1, Ordering::SeqCst);
            self.wave_through();
        } else if self.disturbances.take_throttling() {
            return Some(Reply::new(400, "<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>"));
        } else if body.contains("<Change>")
            && let Some(rival) = self.disturbances.take_rival()
        {
            block_in_place(|| self.add_text(first(&body, "Name").trim_end_matches('.'), &rival));
        }
        if block_in_place(|| self.deletes_other_values(&body)) {
            return Some(Reply::new(
                400,
                "<ErrorResponse><Error><Code>InvalidChangeBatch</Code></Error></ErrorResponse>",
            ));
        }
        let mut reply = Reply::read(server::forward(&client(), &self.origin, request).await?).await?;
        if reply.status.is_success() {
            block_in_place(|| self.publish(&body));
        }
        // moto makes up the names of a zone's servers.
        if let Some(servers) = all(&reply.text(), "NameServers").next() {
            reply.body = reply.text().replace(servers, &format!("<NameServer>ns.{}</NameServer>", self.zone)).into();
        }
        if self.disturbances.is_pending() {
            reply.body = reply.text().replace("INSYNC", "PENDING").into();
        }
        Some(reply)
    }

    /// Route 53 refuses to delete a record set unless the request has its very values. moto takes any earlier ones too.
    fn deletes_other_values(&self, batch: &str) -> bool {
        all(batch, "Change").filter(|change| first(change, "Action") == "DELETE").any(|change| {
            let there = self.knot.texts(first(change, "Name").trim_end_matches('.'));
            BTreeSet::from_iter(there) != values(change).collect()
        })
    }

    /// A batch is atomic, so only the set that it leaves behind is ever seen.
    fn publish(&self, batch: &str) {
        let Some(last) = all(batch, "Change").last() else { return };
        let name = first(last, "Name");
        let left: Vec<String> = values(last).filter(|_| first(last, "Action") != "DELETE").collect();
        self.knot.set_texts(name, &left);
    }
}

/// Without their quotes, however those are escaped.
fn values(set: &str) -> impl Iterator<Item = String> {
    let wrapping = ["<![CDATA[", "]]>", "&quot;", "&#34;", "\""];
    all(set, "Value").map(move |value| wrapping.iter().fold(value.to_owned(), |value, part| value.replace(part, "")))
}

fn all<'a>(xml: &'a str, element: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (start, end) = (format!("<{element}>"), format!("</{element}>"));
    let found: Vec<&str> = xml.split(&start).skip(1).filter_map(|rest| rest.split(&end).next()).collect();
    found.into_iter()
}

fn first<'a>(xml: &'a str, element: &str) -> &'a str {
    all(xml, element).next().unwrap_or_else(|| panic!("no {element} in {xml}"))
}
