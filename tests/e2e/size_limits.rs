//! Past each stated limit comes a refusal that names it, and within it all works.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use lab::base::process::allow_many_open_files;
use lab::{Json, Lab, Step, assert_says, eventually, secs};
use serde_json::json;

use crate::endurance::QUICK_RETRY;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        oversized_issuers_annotations_and_filters_are_refused,
        an_oversized_reply_from_the_ca_is_refused,
        what_is_kept_of_a_cas_replies_has_lower_limits,
        a_namespace_keeps_connections_for_its_latest_issuers: alone,
        an_oversized_account_url_in_a_secret_is_looked_up_again,
        a_certificate_takes_a_hundred_names_and_no_more,
        the_responder_bounds_headers_connections_and_idle_time,
    ]
}

const FILTER: &str = "http.exposer.acme.openshift.io/filter-out-labels";

fn oversized_issuers_annotations_and_filters_are_refused(lab: &Lab) {
    let padded = |name: &str, kib: usize| {
        let document = json!({"type": "ACME", "acmeCertIssuer": {"directoryURL": lab.ca.directory_url}});
        lab.issuer(name).namespace(&lab.shop).text(&format!("{document}\n#{}", "x".repeat(kib * 1024))).apply();
    };
    padded("too-large", 256);
    padded("large", 255);
    lab.install().apply();
    let route = |name: &str| lab.route(name).annotation("cert-issuer-name", "large");
    let labels = |bytes: usize| format!("shard={}public", " ".repeat(bytes - "shard=public".len()));

    let issuer = route("issuer").annotation("cert-issuer-name", "too-large").create();
    let annotation = route("annotation").annotation("exposer-labels", &labels(4097)).create();
    let swelling_filter = route("swelling-filter").annotation(FILTER, "((a{1000}){1000}){1000}").create();
    let at_the_limits = route("fits").annotation("exposer-labels", &labels(4096)).annotation(FILTER, &"a".repeat(1024));

    issuer.wait_warning("InvalidIssuer", &["the limit is 256 KiB"]);
    annotation.wait_warning("InvalidAnnotation", &["exposer-labels", "limit of 4096 bytes"]);
    swelling_filter.wait_warning("InvalidAnnotation", &[FILTER, "size limit"]);
    at_the_limits.create().wait_served();
    assert_eq!(lab.ca.orders(), 1);
}

fn an_oversized_reply_from_the_ca_is_refused(lab: &Lab) {
    lab.start();
    let pad = |step: Step, kib: usize| {
        lab.ca.rewrite(move |request, reply| {
            if request.step == step {
                reply.body = (reply.text() + &"\n".repeat(kib * 1024)).into();
            }
        })
    };
    pad(Step::Directory, 1000);
    let too_large = pad(Step::Certificate, 1024);

    let route = lab.route("shop").create();

    route.wait_warning("CAUnavailable", &["larger than 1024 KiB"]);
    too_large.lift();
    route.wait_served();
    assert_eq!(lab.ca.issued(), 1);
}

fn what_is_kept_of_a_cas_replies_has_lower_limits(lab: &Lab) {
    let fill = |step: Step, kib: usize| {
        lab.ca.rewrite(move |request, reply| {
            if request.step == step {
                reply.edit_json(|body| body["filler"] = "x".repeat(kib * 1024).into());
            }
        })
    };
    let (directory, order) = (fill(Step::Directory, 16), fill(Step::NewOrder, 128));
    let authorization = lab.ca.rewrite(|request, reply| {
        if request.step == Step::Authorization {
            reply.edit_json(|body| body["filler"] = vec![json!({}); 50_000].into());
        }
    });
    lab.install().arg(QUICK_RETRY).start();
    let route = lab.route("shop").create();

    route.wait_warning("InvalidIssuer", &["no ACME directory of at most 16 KiB"]);
    directory.lift();
    route.wait_warning("CAUnavailable", &["larger than 128 KiB"]);
    order.lift();
    route.wait_warning("CAUnavailable", &["an answer that is not ACME"]);
    authorization.lift();
    route.wait_served();
}

fn a_namespace_keeps_connections_for_its_latest_issuers(lab: &Lab) {
    lab.add_own_crds();
    lab.install().apply();
    let add = |numbers: std::ops::Range<usize>| {
        for number in numbers.clone() {
            let metadata = json!({"name": format!("i{number}"), "namespace": lab.shop});
            let spec = json!({"directoryURL": lab.ca.directory_url, "caBundle": lab.ca.bundle});
            lab.kube.create(&json!({"apiVersion": "acme.openshift.io/v1alpha1", "kind": "AcmeIssuer", "metadata": metadata, "spec": spec}));
        }
        eventually("the accounts", || {
            let issuers = lab.kube.list("acmeissuers", &lab.shop, "");
            issuers.iter().all(|issuer| issuer["status"]["conditions"][0]["status"] == "True")
        });
    };
    let directory_reads_for = |issuer: &str| {
        let before = lab.ca.accepted(Step::Directory).len();
        lab.route(issuer).annotation("cert-issuer-name", issuer).create().wait_served();
        lab.ca.accepted(Step::Directory).len() - before
    };
    add(0..1);
    add(1..65);

    assert_eq!(["i1", "i0"].map(directory_reads_for), [0, 1]);
}

fn an_oversized_account_url_in_a_secret_is_looked_up_again(lab: &Lab) {
    const ACCOUNT_URL: &str = "acme.openshift.io/account-url";
    let controller = lab.start();
    lab.route("first").create().wait_served();
    let secrets = lab.kube.list("secrets", &lab.home, "");
    let account = secrets.iter().find(|secret| !secret.annotation(ACCOUNT_URL).is_empty()).expect("the account");
    let long = format!("{}?{}", account.annotation(ACCOUNT_URL), "x".repeat(2048));
    lab.kube.patch("secrets", &lab.home, account.name(), &json!({"metadata": {"annotations": {ACCOUNT_URL: long}}}));

    controller.restart();

    lab.route("second").create().wait_served();
    let mended = lab.kube.get("secrets", &lab.home, account.name()).expect("the account");
    assert_eq!(mended.annotation(ACCOUNT_URL), account.annotation(ACCOUNT_URL));
}

fn a_certificate_takes_a_hundred_names_and_no_more(lab: &Lab) {
    lab.install().component("ingress").start();
    let hosts: Vec<String> = (0..101).map(|number| format!("name-{number}.apps.example.com")).collect();
    let entries: Vec<_> = hosts[..51].iter().map(|host| json!({"hosts": [host], "secretName": host})).collect();

    let names = lab.ingress("names", &hosts).create();
    let secrets = lab.ingress("secrets", &hosts[..51]).spec(json!({"tls": entries})).create();
    let halves = [("first", &hosts[..50]), ("second", &hosts[50..])].map(|(name, hosts)| {
        let tls = json!({"tls": [{"hosts": hosts, "secretName": "shared"}]});
        lab.ingress(name, hosts).annotation("cert-issuer-name", "none").spec(tls).create()
    });

    halves.iter().for_each(|half| _ = half.wait_event("InvalidHost", &["share its Secret", "limit of 100"]));
    names.wait_event("InvalidHost", &["101 names", "the limit is 100"]);
    secrets.wait_event("InvalidHost", &["limit of 50 entries"]);
    assert_eq!(lab.ca.orders(), 0);
    names.patch(json!({"spec": {"tls": [{"hosts": hosts[..100], "secretName": "names-tls"}]}}));
    lab::within(secs(180), "the certificate", || names.certificate(0));
    names.wait_certificate(0, &hosts[..100]);
    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (1, 0));
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).expect("connect to the responder");
    stream.set_read_timeout(Some(secs(60))).expect("set a deadline");
    stream
}

/// All that comes until the responder closes the connection.
fn read_to_close(mut stream: TcpStream) -> String {
    let mut reply = Vec::new();
    if let Err(error) = stream.read_to_end(&mut reply) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection was not closed");
    }
    String::from_utf8_lossy(&reply).into()
}

fn ask(mut stream: TcpStream, header_kib: usize) -> String {
    let padding = "x".repeat(header_kib * 1024);
    let request = format!("GET /healthz HTTP/1.1\r\nhost: any\r\nconnection: close\r\npadding: {padding}\r\n\r\n");
    // It may hang up before it has read all.
    _ = stream.write_all(request.as_bytes());
    read_to_close(stream)
}

fn the_responder_bounds_headers_connections_and_idle_time(lab: &Lab) {
    allow_many_open_files();
    let address = lab.install().replicas(1).start().leader().socket(8080);

    assert_says(&ask(connect(address), 15), &["200 OK"]);
    assert_says(&ask(connect(address), 17), &["431"]);

    let mut crowd: Vec<TcpStream> = (0..1050).map(|_| connect(address)).collect();
    assert_says(&ask(connect(address), 0), &["200 OK"]);
    assert_eq!(ask(crowd.remove(0), 0), "", "the oldest connection made way");
    assert_says(&ask(crowd.pop().expect("a connection"), 0), &["200 OK"]);
    drop(crowd);

    let began = Instant::now();
    let (silent, mut halting) = (connect(address), connect(address));
    halting.write_all(b"GET / HTTP/1.1\r\n").expect("begin a request");
    let readers = [silent, halting].map(|stream| std::thread::spawn(move || (read_to_close(stream), began.elapsed())));
    for reader in readers {
        let (answer, lasted) = reader.join().expect("the connection is closed");
        assert!(!answer.contains("200 OK") && lasted >= secs(10), "closed after {lasted:?} with {answer:?}");
    }
}
