//! `check` against the real `oc apply --dry-run=server`.

use lab::{Lab, User};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![check_agrees_with_oc_and_the_controller_on_what_is_ours: alone]
}

fn route(metadata: &str, annotations: &str, spec: &str) -> String {
    format!(
        "apiVersion: route.openshift.io/v1\nkind: Route\nmetadata:\n  {metadata}\n  annotations:\n    kubernetes.io/tls-acme: 'true'\n    {annotations}\n\
         spec:\n  to: {{kind: Service, name: app}}\n  {spec}\n"
    )
}

fn own(kind: &str, metadata: &str, spec: &str) -> String {
    format!("apiVersion: acme.openshift.io/v1alpha1\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n")
}

fn check_agrees_with_oc_and_the_controller_on_what_is_ours(lab: &Lab) {
    lab.add_own_crds();
    lab.add_gateway_api();
    let asks = "metadata: {name: web, annotations: {kubernetes.io/tls-acme: 'true'}}";
    let gateway = |listeners: &str| {
        format!(
            "apiVersion: gateway.networking.k8s.io/v1\nkind: Gateway\n{asks}\nspec: {{gatewayClassName: any, listeners: [{listeners}]}}\n"
        )
    };
    let https = "{name: https, hostname: web.example.com, port: 443, protocol: HTTPS, tls: {mode: Terminate, certificateRefs: [{name: web}]}}";
    let ingress = |path: &str| {
        format!(
            "apiVersion: networking.k8s.io/v1\nkind: Ingress\n{asks}\nspec: {{tls: [{{hosts: [web.example.com], secretName: web}}], rules: [{{host: web.example.com, http: {{paths: [{path}]}}}}]}}\n"
        )
    };
    let path = "{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}";
    let (named, host, directory) = ("name: shop", "host: shop.example.com", "directoryURL: 'https://ca.example/dir'");
    let sharing = (1..102).map(|number| format!("- {{apiVersion: route.openshift.io/v1, kind: Route, metadata: {{name: r{number}, annotations: *a}}, spec: *s}}\n"));
    let first = "- {apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: r0, annotations: &a {kubernetes.io/tls-acme: 'true'}}, spec: &s {to: {kind: Service, name: app}}}\n";
    let issuer = |more: &str| own("AcmeIssuer", "name: ca", &format!("{directory}, {more}"));
    let certificate = |spec: &str| own("AcmeCertificate", "name: db", spec);
    // Each row says whether `oc` takes the file, and then whether the controller would.
    for (case, file, oc_takes_it, controller_takes_it) in [
        ("a sound Route", route(named, "", host), true, true),
        (
            "102 Routes that share anchors",
            format!("apiVersion: v1\nkind: List\nitems:\n{first}{}", sharing.collect::<String>()),
            true,
            true,
        ),
        (
            "a repeated key in another object",
            format!(
                "{}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata: {{a: b, a: c}}\n",
                route(named, "", host)
            ),
            true,
            true,
        ),
        ("a repeated annotation", route(named, "kubernetes.io/tls-acme: 'true'", host), true, true),
        ("a quoted off", route(named, "acme.openshift.io/self-check: 'off'", host), true, true),
        ("an unquoted off", route(named, "acme.openshift.io/self-check: off", host), false, true),
        ("an unquoted y", route(named, "team: y", host), false, true),
        ("an unquoted number", route(named, "weight: 1.5", host), false, true),
        ("an unquoted time", route(named, "acme.openshift.io/paused: 2030-01-31T12:00:00Z", host), true, true),
        ("a host with an underscore", route(named, "", "host: a_b.example.com"), false, false),
        ("an empty namespace", route("name: shop\n  namespace:", "", host), true, true),
        ("a misspelt delivery and no host", route(named, "acme.openshift.io/delivery: secrte", ""), true, false),
        ("a bad window", route(named, "acme.openshift.io/renew-window: weekend", host), true, false),
        ("a sound Ingress", ingress(path), true, true),
        ("a sound Gateway with no namespace", gateway(https), true, true),
        ("a listener with no hostname", gateway(&https.replace("hostname: web.example.com, ", "")), true, false),
        ("a sound issuer", issuer("solvers: [{http01: {}}]"), true, true),
        ("an issuer with no name", own("AcmeIssuer", "", directory), false, true),
        ("a field in another case", issuer("Priority: 5"), false, true),
        ("a number in quotes", issuer("priority: '5'"), false, true),
        ("a lone value for a list", issuer("contacts: ops@example.com"), false, true),
        ("a solver with no braces", issuer("solvers: [{http01: null}]"), false, true),
        ("a sound certificate", certificate("dnsNames: [db.example.com], secretName: db"), true, true),
        ("a certificate with no Secret", certificate("dnsNames: [db.example.com]"), false, false),
        ("a certificate for an address", certificate("dnsNames: [10.0.0.1], secretName: db"), true, false),
    ] {
        let oc = lab
            .tool("oc")
            .user(User::ClusterAdmin)
            .words("apply --dry-run=server --validate=strict -f -")
            .stdin(&file)
            .run();
        assert_eq!(oc.code == 0, oc_takes_it, "{case}: {}", oc.stderr);
        let check = lab.cli().words("check -").stdin(&file).run();
        assert_eq!(check.code, i32::from(!(oc_takes_it && controller_takes_it)), "{case}: {}", check.stdout);
    }
}
