//! The floor: a bare instant-acme client, with the same CA and router and no Kubernetes in between.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use instant_acme::{
    Account, BodyWrapper, BytesResponse, ChallengeType, Error, HttpClient, Identifier, NewAccount, NewOrder, Order,
    OrderStatus,
};
use lab::base::addresses::on_paper;
use lab::base::runtime::{block_on, lock};
use lab::base::server::client;
use lab::internet::CHALLENGE_PATH;
use lab::{DOMAIN, Lab, Reply, eventually};
use serde_json::json;

const FIRST_POLL: Duration = Duration::from_millis(25);
const CA_DEADLINE: Duration = Duration::from_secs(30);

pub struct Floor {
    account: Account,
    answers: Arc<Mutex<HashMap<String, String>>>,
}

struct Transport(reqwest::Client);

impl HttpClient for Transport {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let client = self.0.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let Ok(body) = body.collect().await;
            let request = http::Request::from_parts(head, body.to_bytes()).try_into().expect("a valid request");
            let response = client.execute(request).await.expect("the CA answers");
            let mut whole = http::Response::builder().status(response.status());
            whole.headers_mut().expect("no error yet").clone_from(response.headers());
            Ok(whole.body(Full::new(response.bytes().await.expect("a body")))?.into())
        })
    }
}

impl Floor {
    /// One wildcard Route leads every challenge to it.
    pub fn new(lab: &Lab) -> Self {
        let answers = Arc::new(Mutex::new(HashMap::<String, String>::new()));
        let known = answers.clone();
        let address = lab.web_server(move |request| {
            let token = request.uri().path().trim_start_matches(CHALLENGE_PATH);
            Reply::new(200, lock(&known).get(token).cloned().unwrap_or_else(|| "floor".to_owned()))
        });
        let ports = json!([{"name": "http", "port": 80}]);
        lab.kube.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "floor", "namespace": lab.shop}, "spec": {"ports": ports}}));
        lab.kube.create(&json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": "floor", "namespace": lab.shop, "labels": {"kubernetes.io/service-name": "floor"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [on_paper(address)]}],
            "ports": ports,
        }));
        let spec = json!({"wildcardPolicy": "Subdomain", "to": {"name": "floor"}});
        lab.route("floor").unmanaged().host(&host(0)).spec(spec).create();
        eventually("the floor's Route", || lab.fetch_plain(&host(1), "/").is_ok_and(|reply| reply.text() == "floor"));
        let transport = Transport(client(&lab.ca.bundle).timeout(CA_DEADLINE).build().expect("an HTTP client"));
        let new = NewAccount { contact: &[], terms_of_service_agreed: true, only_return_existing: false };
        let created = Account::builder_with_http(Box::new(transport)).create(&new, lab.ca.directory_url.clone(), None);
        Self { account: block_on(created).expect("an account").0, answers }
    }

    pub fn issue(&self, number: usize) {
        // Pebble refuses some nonces on purpose, and three in a row end an order.
        assert!((0..3).any(|_| block_on(self.order(&host(number))).is_ok()), "the floor got no certificate");
    }

    async fn order(&self, host: &str) -> anyhow::Result<()> {
        let mut order = self.account.new_order(&NewOrder::new(&[Identifier::Dns(host.to_owned())])).await?;
        let mut authorizations = order.authorizations();
        while let Some(authorization) = authorizations.next().await {
            let mut authorization = authorization?;
            let mut challenge = authorization.challenge(ChallengeType::Http01).expect("an HTTP-01 challenge");
            lock(&self.answers).insert(challenge.token.clone(), challenge.key_authorization().as_str().to_owned());
            challenge.set_ready().await?;
        }
        wait_for(&mut order, OrderStatus::Ready).await?;
        let mut request = rcgen::CertificateParams::new([host.to_owned()])?;
        request.distinguished_name = rcgen::DistinguishedName::new();
        order.finalize_csr(request.serialize_request(&rcgen::KeyPair::generate()?)?.der()).await?;
        wait_for(&mut order, OrderStatus::Valid).await?;
        anyhow::ensure!(order.certificate().await?.is_some());
        Ok(())
    }
}

async fn wait_for(order: &mut Order, wanted: OrderStatus) -> anyhow::Result<()> {
    let mut pause = FIRST_POLL;
    while order.state().status != wanted {
        anyhow::ensure!(order.state().status != OrderStatus::Invalid);
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(2));
        order.refresh().await?;
    }
    Ok(())
}

fn host(number: usize) -> String {
    format!("n{number}.floor.{DOMAIN}")
}
