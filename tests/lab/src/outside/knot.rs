//! The real Knot: an authoritative name server that takes signed updates.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hickory_proto::op::{Message, Query, ResponseCode, update_message};
use hickory_proto::rr::rdata::TXT;
use hickory_proto::rr::rdata::tsig::TsigAlgorithm;
use hickory_proto::rr::{Name, RData, Record, RecordSet, RecordType, TSigner};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Lab;
use crate::base::addresses::unprivileged;
use crate::base::process::{Process, command, find_tool};
use crate::base::runtime::lock;
use crate::base::server::Server;
use crate::base::wait::{eventually, secs};

pub struct Knot {
    pub address: SocketAddr,
    zones: Vec<String>,
    _process: Process,
}

impl Lab {
    /// Stores Knot's key beside the shared issuers, and returns a solver that grants `zone` to `lab.shop`.
    pub fn dns_solver(&self, knot: &Knot, zone: &str) -> Value {
        let metadata = json!({"name": "tsig", "namespace": self.home});
        let data = json!({"secret": Knot::SECRET});
        self.kube.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
        let key = json!({"name": "tsig", "key": "secret"});
        let rfc2136 = json!({"nameserver": knot.address, "tsigKeyName": Knot::KEY, "tsigSecretRef": key});
        json!({"dnsZones": [zone], "namespaces": [self.shop], "dns01": {"rfc2136": rfc2136, "settleTime": "0s"}})
    }

    /// Serves each zone with these lines of a zone file, and has the lab's resolvers ask it.
    pub fn knot(&self, zones: &[(&str, &str)]) -> Arc<Knot> {
        let ip = self.block.fresh();
        let address = SocketAddr::from((ip, Knot::PORT));
        let folder = self.scratch.path().join(format!("knot-{ip}"));
        let (home, port, key, secret) = (folder.display(), Knot::PORT, Knot::KEY, Knot::SECRET);
        let mut config = format!(
            "server:\n  rundir: {home}\n  listen: {ip}@{port}\n  udp-workers: 1\n  tcp-workers: 1\n\
             database:\n  storage: {home}\n\
             key:\n- id: {key}\n  algorithm: hmac-sha256\n  secret: {secret}\n\
             - id: {idle}\n  algorithm: hmac-sha256\n  secret: {secret}\n\
             acl:\n- id: update\n  key: {key}\n  action: update\n\
             zone:\n",
            idle = Knot::KEY_WITHOUT_RIGHTS
        );
        for (zone, lines) in zones {
            let content = format!("$TTL 1\n@ SOA ns hostmaster 1 60 60 60 1\n@ NS ns\nns A {ip}\n{lines}\n");
            let file = self.scratch.write(&format!("knot-{ip}/{zone}.zone"), content);
            config += &format!("- domain: {zone}\n  file: {}\n  acl: update\n", file.display());
            self.dns.delegate(zone, address);
        }
        let mut knotd = command(find_tool("knotd"));
        knotd.arg("--config").arg(self.scratch.write(&format!("knot-{ip}/knot.conf"), config));
        let process = Process::spawn(knotd, &folder.join("knot.log"));
        for (zone, _) in zones {
            eventually("Knot", || {
                process.assert_running();
                answers(address, zone, RecordType::SOA).is_some_and(|answers| !answers.is_empty())
            });
        }
        let zones = zones.iter().map(|(zone, _)| (*zone).to_owned()).collect();
        Arc::new(Knot { address, zones, _process: process })
    }

    /// The address of a relay to Knot that refuses what is not signed, as BIND does where only a key selects the view.
    pub fn view_by_key(&self, knot: &Knot) -> SocketAddr {
        let (address, knot) = (SocketAddr::from((self.block.fresh(), Knot::PORT)), knot.address);
        // Nothing listens for UDP there, so clients turn to TCP.
        lock(&self.servers).push(Server::tcp(address, move |mut client: TcpStream| async move {
            let mut packet = vec![0; client.read_u16().await?.into()];
            client.read_exact(&mut packet).await?;
            let request = Message::from_vec(&packet).map_err(std::io::Error::other)?;
            let framed = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
            if request.signature().is_none() {
                let refusal = Message::error_msg(request.id, request.op_code, ResponseCode::Refused);
                return client.write_all(&framed(&refusal.to_vec().map_err(std::io::Error::other)?)).await;
            }
            let mut server = TcpStream::connect(knot).await?;
            server.write_all(&framed(&packet)).await?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
        }));
        address
    }
}

impl Knot {
    pub const PORT: u16 = unprivileged(53);
    pub const KEY: &str = "acme";
    pub const KEY_WITHOUT_RIGHTS: &str = "idle";
    /// Of both keys.
    pub const SECRET: &str = "dGhlIGxhYidzIFRTSUcgc2VjcmV0LCAzMiBieXRlcyE=";

    /// The TXT values at a name, sorted.
    pub fn texts(&self, name: &str) -> Vec<String> {
        let answers = eventually("Knot's answer", || answers(self.address, name, RecordType::TXT));
        let texts = answers.iter().filter(|data| matches!(data, RData::TXT(_)));
        let mut texts: Vec<String> = texts.map(ToString::to_string).collect();
        texts.sort();
        texts
    }

    /// How often a zone has changed.
    pub fn changes(&self, zone: &str) -> u32 {
        eventually("the zone's serial", || match answers(self.address, zone, RecordType::SOA)?.first()? {
            RData::SOA(soa) => Some(soa.serial - 1),
            _ => None,
        })
    }

    pub fn add_text(&self, name: &str, value: &str) {
        self.update(name, value, |set, zone| update_message::append(set, zone, false, false));
    }

    pub fn remove_text(&self, name: &str, value: &str) {
        self.update(name, value, |set, zone| update_message::delete_by_rdata(set, zone, false));
    }

    /// Leaves just these values at the name.
    pub fn set_texts(&self, name: &str, values: &[String]) {
        values.iter().for_each(|value| self.add_text(name, value));
        self.texts(name).iter().filter(|value| !values.contains(value)).for_each(|value| self.remove_text(name, value));
    }

    fn update(&self, name: &str, value: &str, make: impl Fn(RecordSet, Name) -> Message) {
        let name = absolute(name);
        let zone = self.zones.iter().map(|zone| absolute(zone)).find(|zone| zone.zone_of(&name));
        let text = TXT::try_new([value.as_bytes()].into_iter()).expect("a short value");
        let mut update = make(Record::from_rdata(name, 1, RData::TXT(text)).into(), zone.expect("one of Knot's zones"));
        let secret = STANDARD.decode(Self::SECRET).expect("base64");
        let signer = TSigner::new(secret, TsigAlgorithm::HmacSha256, absolute(Self::KEY), 300).expect("a key");
        update.finalize(&signer, jiff::Timestamp::now().as_second().unsigned_abs()).expect("sign an update");
        let reply = eventually("Knot's reply", || exchange(self.address, &update));
        assert_eq!(reply.response_code, ResponseCode::NoError);
    }
}

fn answers(server: SocketAddr, name: &str, kind: RecordType) -> Option<Vec<RData>> {
    let mut question = Message::query();
    question.add_query(Query::query(absolute(name), kind));
    Some(exchange(server, &question)?.answers.into_iter().map(|record| record.data).collect())
}

fn exchange(server: SocketAddr, request: &Message) -> Option<Message> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
    socket.set_read_timeout(Some(secs(2))).ok()?;
    socket.connect(server).ok()?;
    socket.send(&request.to_vec().ok()?).ok()?;
    let mut reply = [0; 4096];
    let length = socket.recv(&mut reply).ok()?;
    Message::from_vec(&reply[..length]).ok()
}

fn absolute(name: &str) -> Name {
    Name::from_ascii(format!("{}.", name.trim_end_matches('.'))).expect("a DNS name")
}
