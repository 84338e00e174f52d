//! `make demo`: annotates a Route in the lab and fetches its page with the certificate that arrives.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use lab::base::addresses::HTTPS_PORT;
use lab::promises::Fact;
use lab::{DOMAIN, Event, Lab, Route, TLS_ACME, User, eventually};

fn main() -> Result<()> {
    let product: PathBuf = std::env::args_os().nth(1).context("usage: demo PATH-TO-ROUTE-ACME [--keep]")?.into();
    let keep = std::env::args().any(|argument| argument == "--keep");

    println!("Starting Kubernetes, a router, DNS and the test CA Pebble, all on loopback");
    let lab = Lab::alone(&product);
    println!("Applying deploy/cluster-wide and an issuer");
    lab.install().default_lease().start();
    let route = lab.route("shop").unmanaged().create();
    route.wait_admitted();

    let annotate = format!("annotate route shop {TLS_ACME}=true");
    print!("\n$ oc {annotate}\n{}", lab.oc(&annotate).success());
    show_events_until_issued(&route);
    println!(
        "\nFrom annotation to certificate: {:.2} s",
        seconds_to_certificate(&lab).context("no write in the audit log")?
    );

    let certificate = route.wait_served();
    let (page, _) = lab.fetch(&route.host(), "/")?;
    println!("\nGET https://{}/ (verified against the CA's root)", route.host());
    println!("  {}: {}", page.status, page.text().trim());
    println!(
        "  issued by {}, {}, valid until {}",
        certificate.issuer,
        certificate.key_algorithm,
        Timestamp::from_second(certificate.not_after)?
    );

    print!("\n$ oc acme status\n{}", lab.oc("acme status").success());
    lab.wait_tidy();
    lab.finish();
    println!("\nNothing temporary is left.");

    if !keep {
        println!("To keep the lab up and play with it: make demo KEEP=1");
        return Ok(());
    }
    invite_to_play(&lab);
    loop {
        std::thread::park();
    }
}

fn show_events_until_issued(route: &Route) {
    let start = Instant::now();
    let mut shown: Vec<Event> = Vec::new();
    eventually("the certificate", || {
        for event in route.events() {
            if !shown.contains(&event) {
                println!("  {:>5.2} s  {event}", start.elapsed().as_secs_f64());
                shown.push(event);
            }
        }
        shown.iter().any(|event| event.reason == "Issued")
    });
}

/// By the API server's own clock, so that the start-up of `oc` is not counted.
fn seconds_to_certificate(lab: &Lab) -> Option<f64> {
    let history = lab.history();
    let mut versions = history.iter().filter_map(|(at, fact)| match fact {
        Fact::TargetWritten { target, .. } => Some((*at, target)),
        _ => None,
    });
    let (annotated, _) = versions.find(|(_, route)| route.managed)?;
    let (written, _) = versions.find(|(_, route)| route.tls.as_ref().is_some_and(|tls| tls.inline.is_some()))?;
    Some(written.duration_since(annotated).as_secs_f64())
}

fn invite_to_play(lab: &Lab) {
    let root = lab.scratch.write("ca-root.pem", &lab.ca.roots()[0]);
    // Without these, `doctor` would ask this machine's own name server.
    let ours = lab.confinement().into_iter().filter(|(name, _)| name.starts_with("ROUTE_ACME_"));
    let confinement = ours.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ");
    println!(
        "The lab stays up until Ctrl-C. In another terminal:

  export KUBECONFIG={kubeconfig} PATH={programs}:$PATH
  export {confinement}
  oc create route edge blog --service=app --port=http --hostname=blog.{DOMAIN}
  oc annotate route blog {TLS_ACME}=true
  oc acme explain blog
  curl -sS --cacert {root} --noproxy '*' --connect-to ::{router}:{HTTPS_PORT} https://blog.{DOMAIN}/

Only names under {DOMAIN} resolve: try another host to see a diagnosis.
The controller's logs are in {logs}",
        kubeconfig = lab.kubeconfig(User::ClusterAdmin).display(),
        programs = lab.programs().display(),
        root = root.display(),
        router = lab.router.public,
        logs = lab.scratch.path().join(&lab.home).display(),
    );
}
