//! One DNS message to one server, with no cache in between.
//!
//! hickory's own client drops the unsigned reply that says why a TSIG key was refused.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use hickory_proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::provider::refused;
use crate::io::net::NetError;
use crate::model::text::quoted;
use crate::model::{Duration, Failure, seconds};

pub const DNS_PORT: u16 = 53;
const UDP_DEADLINE: Duration = seconds(2);
const TCP_DEADLINE: Duration = seconds(5);
const MAX_DATAGRAM: usize = 4096;
/// The size limit for a reply, which fits about 140 TXT values.
/// A tenant's server could otherwise send 64 KiB of compressed names, which take far more memory once decoded.
const MAX_MESSAGE: usize = 8192;

pub struct Answer {
    pub message: Message,
    /// The reply's bytes as received, which the TSIG signature covers.
    pub bytes: Vec<u8>,
}

pub fn absolute(name: &str) -> Result<Name, Failure> {
    Name::from_ascii(format!("{}.", name.trim_end_matches('.'))).map_err(|_| {
        refused(format!("{} is not a valid DNS name", quoted(name)), "Correct it; a name has at most 253 characters")
    })
}

pub fn shown(name: &Name) -> String {
    name.to_lowercase().to_ascii().trim_end_matches('.').to_owned()
}

/// The name itself, then each parent short of the root.
pub fn ancestors(name: &Name) -> impl Iterator<Item = Name> + use<> {
    std::iter::successors(Some(name.clone()), |name| Some(name.base_name())).take_while(|name| name.iter().len() > 0)
}

pub fn is_answer(reply: &Message) -> bool {
    matches!(reply.response_code, ResponseCode::NoError | ResponseCode::NXDomain)
}

pub fn question(name: &Name, kind: RecordType, recurse: bool) -> Message {
    let mut question = Message::query();
    question.metadata.recursion_desired = recurse;
    question.add_query(Query::query(name.clone(), kind));
    question
}

pub async fn query(server: SocketAddr, name: &Name, kind: RecordType, recurse: bool) -> Result<Message, NetError> {
    Ok(exchange(server, &question(name, kind, recurse)).await?.message)
}

/// Sends the request by UDP, and again by TCP if that gave no whole answer. The request must be safe to repeat.
pub async fn exchange(server: SocketAddr, request: &Message) -> Result<Answer, NetError> {
    let bytes = request.to_vec().map_err(|error| NetError::Other(error.to_string()))?;
    if let Ok(Ok(answer)) = timeout(UDP_DEADLINE, by_udp(server, request, &bytes)).await
        && !answer.message.truncation
    {
        return Ok(answer);
    }
    match timeout(TCP_DEADLINE, by_tcp(server, request, &bytes)).await {
        Ok(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
            Err(NetError::Other(format!("its answer is larger than {} KiB", MAX_MESSAGE / 1024)))
        }
        Ok(answer) => answer.map_err(|error| NetError::Other(error.kind().to_string())),
        Err(_) => Err(NetError::Other("no answer in time".to_owned())),
    }
}

async fn by_udp(server: SocketAddr, request: &Message, bytes: &[u8]) -> io::Result<Answer> {
    let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(bytes).await?;
    let mut datagram = vec![0; MAX_DATAGRAM];
    let length = socket.recv(&mut datagram).await?;
    datagram.truncate(length);
    answer_to(request, datagram)
}

async fn by_tcp(server: SocketAddr, request: &Message, bytes: &[u8]) -> io::Result<Answer> {
    let length = u16::try_from(bytes.len()).map_err(io::Error::other)?;
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&[&length.to_be_bytes(), bytes].concat()).await?;
    let length = stream.read_u16().await?.into();
    if length > MAX_MESSAGE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut reply = vec![0; length];
    stream.read_exact(&mut reply).await?;
    answer_to(request, reply)
}

fn answer_to(request: &Message, bytes: Vec<u8>) -> io::Result<Answer> {
    let message = Message::from_vec(&bytes).map_err(|_| io::ErrorKind::InvalidData)?;
    // An error reply may leave the question out.
    let same_question = message.queries.is_empty() || message.queries == request.queries;
    if message.id == request.id && message.message_type == MessageType::Response && same_question {
        Ok(Answer { message, bytes })
    } else {
        Err(io::ErrorKind::InvalidData.into())
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::rr::rdata::TXT;
    use hickory_proto::rr::{RData, Record};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn an_answer_may_hold_a_value_for_each_name_of_a_certificate_but_not_many_more() {
        for (values, want) in [(100, Ok(100)), (200, Err(io::ErrorKind::FileTooLarge))] {
            let name = absolute("_acme-challenge.shop.test").unwrap();
            let request = question(&name, RecordType::TXT, false);
            let mut reply = Message::response(request.id, request.op_code);
            let record = |number| {
                Record::from_rdata(
                    name.clone(),
                    1,
                    RData::TXT(TXT::try_new([format!("{number:043}").into_bytes()].into_iter()).unwrap()),
                )
            };
            reply.add_answers((0..values).map(record));
            let (reply, listener) = (reply.to_vec().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
            let serve = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await.unwrap();
                stream
            };

            let (answer, _open) = tokio::join!(by_tcp(listener.local_addr().unwrap(), &request, &[]), serve);

            assert_eq!(answer.map(|answer| answer.message.answers.len()).map_err(|error| error.kind()), want);
        }
    }
}
