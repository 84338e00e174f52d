//! Shows whether the engine's loop still runs. The election and `/healthz` run on other threads, and would not notice.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::{Duration, seconds};

/// The loop beats at least this often, even when it has nothing to do.
pub const BEAT_EVERY: Duration = seconds(5);
/// The loop counts as hung after this long without a beat. One turn takes far less, even on a starved node.
const HUNG_AFTER: Duration = seconds(45);

/// The time of the last beat. Before the first one the loop counts as alive, so a responder with no engine is healthy.
#[derive(Clone, Default)]
pub struct Heartbeat(Arc<Mutex<Option<Instant>>>);

impl Heartbeat {
    pub fn beat(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub fn has_stopped(&self) -> bool {
        self.0.lock().is_some_and(|last| last.elapsed() > HUNG_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::io::responder::Responder;

    #[tokio::test]
    async fn the_health_check_fails_only_while_the_loop_hangs() {
        let responder = Arc::new(Responder::default());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(responder.clone().serve(listener));
        for (silent_for, want) in [(None, "200"), (Some(BEAT_EVERY * 2), "200"), (Some(HUNG_AFTER * 2), "503")] {
            *responder.heartbeat.0.lock() = silent_for.map(|span| Instant::now() - span);
            assert_eq!(health(address).await, want, "{silent_for:?}");
        }
        responder.heartbeat.beat();
        assert_eq!(health(address).await, "200");
    }

    async fn health(address: SocketAddr) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
        stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: any\r\nconnection: close\r\n\r\n").await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        reply.split(' ').nth(1).unwrap().to_owned()
    }
}
