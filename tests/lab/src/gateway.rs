//! A stand-in for the controller of the GatewayClass `lab`. One address serves all Gateways of that class.
//!
//! Like some real ones, it does not accept a Gateway until the Secrets of its listeners exist. Like Istio, it serves a
//! host only by the HTTPRoutes that have the closest hostname for it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;

use crate::app::PAGE;
use crate::base::addresses::{Block, HTTP_PORT, HTTPS_PORT};
use crate::base::pki::server_config;
use crate::base::runtime::Task;
use crate::base::server::{self, Server, host_of, serve_http};
use crate::cluster::path;
use crate::{Identity, Json, Kube, Lab, Object, Reply, TLS_ACME};

pub const CLASS: &str = "lab";

pub struct GatewayController {
    pub address: Ipv4Addr,
    _servers: [Server; 2],
    _syncing: Task,
}

/// A listener on port 80. With an empty `hostname` it takes every host.
pub fn http_listener(name: &str, hostname: &str) -> Value {
    json!({"name": name, "port": 80, "protocol": "HTTP", "hostname": Some(hostname).filter(|it| !it.is_empty())})
}

pub fn https_listener(name: &str, hostname: &str, secret: Value) -> Value {
    json!({"name": name, "port": 443, "protocol": "HTTPS", "hostname": hostname, "tls": {"mode": "Terminate", "certificateRefs": [secret]}})
}

/// A ReferenceGrant in `namespace` for the Gateways of `from`. With no `secret` it is for all Secrets.
pub fn reference_grant(namespace: &str, from: &str, secret: Option<&str>, allows_write: bool) -> Value {
    let annotations = json!({"acme.openshift.io/allow-write": allows_write.to_string()});
    let mut to = json!({"group": "", "kind": "Secret"});
    secret.inspect(|name| to["name"] = json!(name));
    json!({
        "apiVersion": "gateway.networking.k8s.io/v1beta1", "kind": "ReferenceGrant",
        "metadata": {"name": "grant", "namespace": namespace, "annotations": annotations},
        "spec": {"from": [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "namespace": from}], "to": [to]},
    })
}

impl Lab {
    pub fn gateway_controller(&self) -> GatewayController {
        let (address, state) =
            (self.block.fresh(), Arc::new(State { kube: self.kube.as_manager("gateway"), block: self.block.clone() }));
        let (for_http, for_https) = (state.clone(), state.clone());
        let servers = [
            Server::http((address, HTTP_PORT), None, move |request| for_http.clone().respond(request)),
            Server::tcp((address, HTTPS_PORT), move |stream| for_https.clone().terminate(stream)),
        ];
        GatewayController { address, _servers: servers, _syncing: Task::spawn(state.write_statuses()) }
    }

    /// An annotated Gateway.
    #[track_caller]
    pub fn gateway(&self, namespace: &str, name: &str, class: &str, listeners: &[Value]) -> Object<'_> {
        let metadata = json!({"name": name, "namespace": namespace, "annotations": {TLS_ACME: "true"}});
        let spec = json!({"gatewayClassName": class, "listeners": listeners});
        self.create("gateways", &json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata, "spec": spec}))
    }
}

struct State {
    kube: Kube,
    block: Arc<Block>,
}

/// How closely a listener's hostname fits the host. None if it does not.
fn fit(hostname: &str, host: &str) -> Option<usize> {
    match hostname.strip_prefix('*') {
        Some(suffix) => host.ends_with(suffix).then_some(suffix.len()),
        None if hostname.is_empty() => Some(0),
        None => (hostname == host).then_some(usize::MAX),
    }
}

fn condition(kind: &str, reason: &str, of: &Value) -> Value {
    let status = if reason == kind { "True" } else { "False" };
    json!({"type": kind, "status": status, "reason": reason, "message": "", "observedGeneration": of["metadata"]["generation"], "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

impl State {
    async fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<Value> {
        self.kube.send(Method::GET, &path(resource, namespace, name), None).await.ok()
    }

    async fn all(&self, resource: &str) -> Vec<Value> {
        self.get(resource, "", "").await.unwrap_or_default()["items"].items().to_vec()
    }

    async fn gateways(&self) -> Vec<Value> {
        self.all("gateways").await.into_iter().filter(|gateway| gateway["spec"]["gatewayClassName"] == CLASS).collect()
    }

    /// The oldest Gateway that has a listener for the host, and the most specific of those listeners.
    async fn listener_for(&self, protocol: &str, host: &str) -> Option<(Value, Value)> {
        let mut gateways = self.gateways().await;
        gateways.sort_by_key(|gateway| gateway["metadata"]["creationTimestamp"].text().to_owned());
        let has = |gateway: &&Value| gateway["spec"]["listeners"].items().iter().any(|it| it["hostname"] == host);
        let gateway = gateways.iter().find(has)?;
        let own = gateway["spec"]["listeners"].items().iter().filter(|it| it["protocol"] == protocol);
        let (_, listener) =
            own.filter_map(|it| Some((fit(it["hostname"].text(), host)?, it))).max_by_key(|(fit, _)| *fit)?;
        Some((gateway.clone(), listener.clone()))
    }

    async fn pair_of(&self, gateway: &Value, listener: &Value) -> Option<Identity> {
        let reference = &listener["tls"]["certificateRefs"][0];
        let secret = self
            .get(
                "secrets",
                reference["namespace"].as_str().unwrap_or(gateway.namespace()),
                reference.get("name")?.text(),
            )
            .await?;
        Some(Identity { chain: secret.secret_value("tls.crt"), key: secret.secret_value("tls.key") })
    }

    async fn terminate(self: Arc<Self>, stream: TcpStream) -> Option<()> {
        let hello = LazyConfigAcceptor::new(Default::default(), stream).await.ok()?;
        let host = hello.client_hello().server_name()?.to_owned();
        let (gateway, listener) = self.listener_for("HTTPS", &host).await?;
        let key = self.pair_of(&gateway, &listener).await?.load().ok()?;
        serve_http(hello.into_stream(server_config(key)).await.ok()?, |_| async { Some(Reply::new(200, PAGE)) }).await
    }

    /// An accepted HTTPRoute with this very path wins, and one with no `matches` serves the app. With no such
    /// HTTPRoute on the listener, all else is redirected to a sign-in page, which drops the path.
    async fn respond(self: Arc<Self>, request: Request<Bytes>) -> Option<Reply> {
        let (host, wanted) = (host_of(&request), json!({"type": "Exact", "value": request.uri().path()}));
        let Some((gateway, listener)) = self.listener_for("HTTP", &host).await else {
            return Some(Reply::new(404, "no listener"));
        };
        let is_attached = |route: &Value| {
            let (parent, conditions) = (&route["spec"]["parentRefs"][0], &route["status"]["parents"][0]["conditions"]);
            (route.namespace(), parent["name"].text(), &parent["sectionName"])
                == (gateway.namespace(), gateway.name(), &listener["name"])
                && conditions.items().iter().filter(|it| it["status"] == "True").count() == 2
        };
        let attached: Vec<_> = self.all("httproutes").await.into_iter().filter(is_attached).collect();
        let closeness = |route: &Value| fit(route["spec"]["hostnames"][0].text(), &host);
        let closest = attached.iter().filter_map(closeness).max();
        let virtual_host = || attached.iter().filter(|route| closest.is_some() && closeness(route) == closest);
        let is_app = |route: &Value| route["spec"]["rules"][0]["matches"][0]["path"]["type"] != "Exact";
        let Some(route) = virtual_host().find(|route| route["spec"]["rules"][0]["matches"][0]["path"] == wanted) else {
            return Some(match (virtual_host().any(is_app), attached.iter().any(is_app)) {
                (true, _) => Reply::new(200, PAGE),
                (false, true) => Reply::new(404, "no route in this virtual host"),
                (false, false) => Reply::redirect(&format!("https://{host}:{HTTPS_PORT}/")),
            });
        };
        let service = route["spec"]["rules"][0]["backendRefs"][0]["name"].text();
        let slices = self.get("endpointslices", route.namespace(), "").await?;
        let slice =
            slices["items"].items().iter().find(|slice| slice.label("kubernetes.io/service-name") == service)?;
        let port = slice["ports"][0]["port"].as_u64()?.try_into().ok()?;
        let client = server::client("").build().ok()?;
        for endpoint in slice["endpoints"].items() {
            let Some(real) = self.block.real(endpoint["addresses"][0].text().parse().ok()?, port) else { continue };
            if let Some(response) = server::forward(&client, &format!("http://{real}"), request.clone()).await {
                return Reply::read(response).await;
            }
        }
        Some(Reply::new(503, "no endpoint"))
    }

    async fn write_statuses(self: Arc<Self>) {
        loop {
            let gateways = self.gateways().await;
            for gateway in &gateways {
                let mut reason = "Accepted";
                for listener in
                    gateway["spec"]["listeners"].items().iter().filter(|it| it["tls"]["certificateRefs"].is_array())
                {
                    if self.pair_of(gateway, listener).await.is_none() {
                        reason = "ListenersNotValid";
                    }
                }
                self.set_status("gateways", gateway, json!({"conditions": [condition("Accepted", reason, gateway)]}))
                    .await;
            }
            for route in self.all("httproutes").await {
                let parent = &route["spec"]["parentRefs"][0];
                let Some(gateway) = gateways
                    .iter()
                    .find(|it| (it.namespace(), it.name()) == (route.namespace(), parent["name"].text()))
                else {
                    continue;
                };
                let (accepted, resolved) = (self.acceptance(gateway, &route).await, self.resolution(&route).await);
                let conditions = [condition("Accepted", accepted, &route), condition("ResolvedRefs", resolved, &route)];
                self.set_status("httproutes", &route, json!({"parents": [{"parentRef": parent, "controllerName": "example.com/lab", "conditions": conditions}]})).await;
            }
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }

    async fn acceptance(&self, gateway: &Value, route: &Value) -> &'static str {
        let section = &route["spec"]["parentRefs"][0]["sectionName"];
        let Some(listener) = gateway["spec"]["listeners"].items().iter().find(|it| it["name"] == *section) else {
            return "NoMatchingParent";
        };
        let namespace = self.get("namespaces", "", route.namespace()).await.unwrap_or_default();
        let mut required =
            listener["allowedRoutes"]["namespaces"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        if required.any(|(key, value)| value != namespace.label(key)) {
            "NotAllowedByListeners"
        } else if route["spec"]["hostnames"][0]
            .as_str()
            .is_some_and(|own| fit(listener["hostname"].text(), own).is_none())
        {
            "NoMatchingListenerHostname"
        } else {
            "Accepted"
        }
    }

    async fn resolution(&self, route: &Value) -> &'static str {
        let backend = &route["spec"]["rules"][0]["backendRefs"][0];
        let service = self.get("services", route.namespace(), backend["name"].text()).await.unwrap_or_default();
        if service["spec"]["ports"].items().iter().any(|port| port["port"] == backend["port"]) {
            "ResolvedRefs"
        } else {
            "BackendNotFound"
        }
    }

    async fn set_status(&self, resource: &str, object: &Value, status: Value) {
        if object["status"] != status {
            let place = path(resource, object.namespace(), &format!("{}/status", object.name()));
            _ = self.kube.send(Method::PATCH, &place, Some(&json!({"status": status}))).await;
        }
    }
}
