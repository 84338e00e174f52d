//! Two name servers: what the world and the CA see, and what the cluster sees.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::rdata::{A, AAAA, CNAME, SOA};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use crate::base::addresses::{Block, unprivileged};
use crate::base::runtime::{Task, block_on, detach, lock};
use crate::base::server::Server;

const MAX_ALIASES: usize = 8;

/// The methods here change both views. A name may start with `*.`; one that nothing matches is NXDOMAIN.
pub struct Dns {
    pub public: View,
    pub cluster: View,
}

impl Dns {
    pub(crate) fn start(block: &Block) -> Self {
        Self { public: View::start(block.fresh()), cluster: View::start(block.fresh()) }
    }

    pub fn point(&self, name: &str, address: impl Into<IpAddr>) {
        self.set(name, &[address_record(address)]);
    }

    pub fn alias(&self, name: &str, target: &str) {
        self.public.alias(name, target);
        self.cluster.alias(name, target);
    }

    /// Makes `name` NXDOMAIN, even where a wildcard would match.
    pub fn remove(&self, name: &str) {
        self.set(name, &[]);
    }

    pub fn set(&self, name: &str, records: &[RData]) {
        self.public.set(name, records);
        self.cluster.set(name, records);
    }

    /// Forgets what was set for `name`, so that a wildcard answers for it again.
    pub fn restore(&self, name: &str) {
        self.public.restore(name);
        self.cluster.restore(name);
    }

    /// Passes questions about `zone` on to another server, unless a record here answers them.
    pub fn delegate(&self, zone: &str, server: SocketAddr) {
        for view in [&self.public, &self.cluster] {
            lock(&view.zones).delegations.insert(zone.into(), server);
        }
    }
}

pub fn address_record(address: impl Into<IpAddr>) -> RData {
    match address.into() {
        IpAddr::V4(address) => RData::A(A(address)),
        IpAddr::V6(address) => RData::AAAA(AAAA(address)),
    }
}

pub struct View {
    pub address: SocketAddr,
    zones: Arc<Mutex<Zones>>,
    _udp: Task,
    _tcp: Server,
}

impl View {
    fn start(address: Ipv4Addr) -> Self {
        let address = SocketAddr::from((address, unprivileged(53)));
        let zones = Arc::<Mutex<Zones>>::default();
        let socket = block_on(UdpSocket::bind(address)).expect("bind the name server");
        let udp = Task::spawn(serve_udp(Arc::new(socket), zones.clone()));
        let for_tcp = zones.clone();
        let tcp = Server::tcp(address, move |stream| serve_tcp(stream, for_tcp.clone()));
        Self { address, zones, _udp: udp, _tcp: tcp }
    }

    pub fn point(&self, name: &str, address: impl Into<IpAddr>) {
        self.set(name, &[address_record(address)]);
    }

    pub fn alias(&self, name: &str, target: &str) {
        self.set(name, &[RData::CNAME(CNAME(absolute(target)))]);
    }

    pub fn set(&self, name: &str, records: &[RData]) {
        lock(&self.zones).records.insert(name.to_lowercase(), records.to_vec());
    }

    pub fn restore(&self, name: &str) {
        let mut zones = lock(&self.zones);
        zones.records.remove(&name.to_lowercase());
        zones.failing.remove(name);
    }

    /// Answers SERVFAIL for `zone` and all below it, as broken DNSSEC does, until `restore`.
    pub fn fail(&self, zone: &str) {
        lock(&self.zones).failing.insert(zone.into());
    }

    pub(crate) fn resolver(&self) -> Resolver {
        Resolver(self.zones.clone())
    }
}

/// Reads a view from inside the lab's own process.
#[derive(Clone)]
pub(crate) struct Resolver(Arc<Mutex<Zones>>);

impl Resolver {
    /// The first IPv4 address of `name`.
    pub fn resolve(&self, name: &str) -> Option<Ipv4Addr> {
        let (answers, _) = lock(&self.0).look_up(Name::from_ascii(name).ok()?, RecordType::A);
        answers.iter().find_map(|record| match record.data {
            RData::A(A(address)) => Some(address),
            _ => None,
        })
    }
}

#[derive(Default)]
struct Zones {
    records: HashMap<String, Vec<RData>>,
    delegations: HashMap<String, SocketAddr>,
    failing: HashSet<String>,
}

impl Zones {
    fn records_of(&self, name: &Name) -> &[RData] {
        let name = relative(name);
        let mut wildcards = ancestors(&name).skip(1).map(|parent| format!("*.{parent}"));
        let found = self.records.get(&name).or_else(|| wildcards.find_map(|wildcard| self.records.get(&wildcard)));
        found.map_or(&[], Vec::as_slice)
    }

    /// Follows aliases, as a recursive resolver does. Nothing may be cached, so every TTL is 0.
    fn look_up(&self, mut name: Name, wanted: RecordType) -> (Vec<Record>, ResponseCode) {
        if ancestors(&relative(&name)).any(|zone| self.failing.contains(zone)) {
            return (Vec::new(), ResponseCode::ServFail);
        }
        let mut answers = Vec::new();
        for _ in 0..MAX_ALIASES {
            match self.records_of(&name) {
                [] => return (answers, ResponseCode::NXDomain),
                [alias @ RData::CNAME(target)] if wanted != RecordType::CNAME => {
                    answers.push(Record::from_rdata(name, 0, alias.clone()));
                    name = target.0.clone();
                }
                records => {
                    let matching = records.iter().filter(|data| data.record_type() == wanted);
                    answers.extend(matching.map(|data| Record::from_rdata(name.clone(), 0, data.clone())));
                    return (answers, ResponseCode::NoError);
                }
            }
        }
        (Vec::new(), ResponseCode::ServFail)
    }

    fn delegate_for(&self, name: &Name) -> Option<SocketAddr> {
        ancestors(&relative(name)).find_map(|zone| self.delegations.get(zone).copied())
    }
}

async fn respond(zones: &Mutex<Zones>, packet: &[u8]) -> Option<Vec<u8>> {
    let request = Message::from_vec(packet).ok()?;
    let query = request.queries.first()?;
    let (answers, code) = lock(zones).look_up(query.name.clone(), query.query_type);
    let delegate =
        lock(zones).delegate_for(&query.name).filter(|_| answers.is_empty() && code != ResponseCode::ServFail);
    if let Some(server) = delegate {
        return ask_delegate(zones, server, &request).await?.to_vec().ok();
    }

    let mut response = Message::response(request.metadata.id, OpCode::Query);
    response.metadata.recursion_desired = request.metadata.recursion_desired;
    response.metadata.recursion_available = true;
    response.metadata.response_code = code;
    if answers.is_empty() {
        let soa = SOA::new(absolute("ns.lab"), absolute("hostmaster.lab"), 1, 60, 60, 60, 0);
        response.add_authority(Record::from_rdata(Name::root(), 0, RData::SOA(soa)));
    }
    response.add_query(query.clone()).add_answers(answers);
    response.to_vec().ok()
}

/// An authoritative server stops at an alias that leaves its zone; a resolver goes on from there.
async fn ask_delegate(zones: &Mutex<Zones>, server: SocketAddr, request: &Message) -> Option<Message> {
    let mut response = ask(server, request).await?;
    let mut onward = request.clone();
    if let Some(RData::CNAME(target)) = response.answers.last().map(|record| &record.data)
        && request.queries[0].query_type != RecordType::CNAME
    {
        onward.queries[0].name = target.0.clone();
        let server = lock(zones).delegate_for(target);
        if let Some(server) = server {
            response.add_answers(ask(server, &onward).await?.answers);
        }
    }
    Some(response)
}

async fn ask(server: SocketAddr, request: &Message) -> Option<Message> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.ok()?;
    socket.send_to(&request.to_vec().ok()?, server).await.ok()?;
    let mut answer = Vec::with_capacity(4096);
    tokio::time::timeout(Duration::from_secs(5), socket.recv_buf(&mut answer)).await.ok()?.ok()?;
    Message::from_vec(&answer).ok()
}

async fn serve_udp(socket: Arc<UdpSocket>, zones: Arc<Mutex<Zones>>) {
    loop {
        let mut packet = Vec::with_capacity(4096);
        let Ok((_, peer)) = socket.recv_buf_from(&mut packet).await else {
            continue;
        };
        let (socket, zones) = (socket.clone(), zones.clone());
        detach(async move { socket.send_to(&respond(&zones, &packet).await?, peer).await.ok() });
    }
}

async fn serve_tcp(mut stream: TcpStream, zones: Arc<Mutex<Zones>>) -> Option<()> {
    loop {
        let mut packet = vec![0; stream.read_u16().await.ok()?.into()];
        stream.read_exact(&mut packet).await.ok()?;
        let response = respond(&zones, &packet).await?;
        stream.write_u16(response.len().try_into().ok()?).await.ok()?;
        stream.write_all(&response).await.ok()?;
    }
}

/// The name itself, then each name above it.
fn ancestors(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| name.split_once('.').map(|(_, parent)| parent))
}

fn absolute(name: &str) -> Name {
    Name::from_ascii(format!("{name}.")).expect("a DNS name")
}

fn relative(name: &Name) -> String {
    name.to_ascii().trim_end_matches('.').to_lowercase()
}
