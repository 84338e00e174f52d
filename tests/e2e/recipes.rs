//! Runs the commands of the manual's recipes, with the lab's addresses in place of the public ones.

use std::fs;

use lab::base::process::repository;
use lab::outside::Knot;
use lab::{CaOptions, DOMAIN, Json, Lab, User, eventually};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![each_recipe_works: alone]
}

/// Runs a recipe that names no public address.
pub fn follow(lab: &Lab, page: &str, title: &str) {
    Reader { lab, replacements: Vec::new() }.follow(page, title);
}

/// The same, with one text replaced by the lab's own.
pub fn follow_with(lab: &Lab, page: &str, title: &str, replacement: (&'static str, String)) {
    Reader { lab, replacements: vec![replacement] }.follow(page, title);
}

struct Reader<'lab> {
    lab: &'lab Lab,
    replacements: Vec<(&'static str, String)>,
}

impl Reader<'_> {
    fn in_lab(&self, text: &str) -> String {
        self.replacements.iter().fold(text.to_owned(), |text, (public, own)| text.replace(public, own))
    }

    /// Runs each block of a recipe. One that only looks at the result is repeated until the result is there.
    fn follow(&self, page: &str, title: &str) {
        let page = fs::read_to_string(repository().join(format!("docs/{page}.md"))).unwrap();
        let recipe = page.split(&format!("\n## {title}\n")).nth(1).expect("the recipe").split("\n## ").next().unwrap();
        assert!(recipe.contains("```sh\n"), "{title} has no commands");
        for block in
            recipe.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).map(|block| self.in_lab(block))
        {
            assert!(!block.contains("letsencrypt.org"), "{block}");
            let path = format!("{}:/usr/bin:/bin", self.lab.programs().display());
            let run = || {
                let shell = self.lab.tool("sh").user(User::ClusterAdmin).env("PATH", &path);
                shell.env("TSIG_SECRET", Knot::SECRET).env("TSIG_KEY_NAME", Knot::KEY).arg("-ec").arg(&block).run()
            };
            if block.starts_with("route-acme explain") {
                eventually(&block, || {
                    Some(run()).filter(|output| output.code != 0).map_or(Ok(()), |output| Err(output.stdout))
                });
            } else {
                run().success();
            }
        }
    }
}

fn each_recipe_works(lab: &Lab) {
    let (staging, private, knot) =
        (lab.add_ca(CaOptions::default()), lab.add_ca(CaOptions::default()), lab.knot(&[("example.org", "")]));
    let replacements = vec![
        ("https://acme-staging-v02.api.letsencrypt.org/directory", staging.directory_url.clone()),
        ("https://acme-v02.api.letsencrypt.org/directory", lab.ca.directory_url.clone()),
        ("https://ca.corp.example/acme/acme/directory", private.directory_url.clone()),
        ("ns1.example.org:53", knot.address.to_string()),
        ("openshift-default", lab::gateway::CLASS.to_owned()),
    ];
    let reader = Reader { lab, replacements };
    for folder in ["deploy/issuers/letsencrypt-live", "deploy/issuers/letsencrypt-staging", "crds"] {
        for file in fs::read_dir(repository().join(folder)).unwrap().map(Result::unwrap) {
            let text = reader.in_lab(&fs::read_to_string(file.path()).unwrap());
            assert!(folder == "crds" || !text.contains("letsencrypt.org"), "{text}");
            lab.scratch.write(&format!("{folder}/{}", file.file_name().display()), text);
        }
    }
    lab.scratch.write("root.pem", &private.bundle);
    lab.add_cluster_apis();
    lab.add_gateway_api();
    lab.trust_ca();
    lab.install().component("cluster-certificates").component("gateway").apply();

    let route = lab.route("shop").unmanaged().create();
    reader.follow("start/first-certificate", "Get a certificate");
    let first = route.wait_served();
    reader.follow("start/first-certificate", "From staging to production");
    let second = route.wait_replaced(&first);
    assert_eq!((staging.issued(), lab.ca.issued()), (1, 1));

    let metadata = json!({"name": "default", "namespace": "openshift-ingress-operator"});
    let router = lab.create("ingresscontrollers", &json!({"apiVersion": "operator.openshift.io/v1", "kind": "IngressController", "metadata": metadata, "spec": {}}));
    router.set_status(json!({"domain": "apps.example.org", "availableReplicas": 2, "selector": "router"}));
    reader.follow("tasks/cluster-certificates", "The wildcard");
    assert_eq!(router.spec()["defaultCertificate"]["name"], "route-acme-default");
    let cluster = |kind: &str| json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": {"name": "cluster"}, "spec": {}});
    lab.create("infrastructures", &cluster("Infrastructure"))
        .set_status(json!({"apiServerURL": "https://api.example.org:26443"}));
    let server = lab.create("apiservers", &cluster("APIServer"));
    reader.follow("tasks/cluster-certificates", "The API server");
    assert_eq!(server.spec()["servingCerts"]["namedCertificates"][0]["names"], json!(["api.example.org"]));

    reader.follow("tasks/issuers", "A private CA");
    route.wait_replaced(&second);
    assert_eq!(private.issued(), 1);

    let template = json!({"metadata": {"labels": {"app": "broker"}}, "spec": {"containers": [{"name": "broker", "image": "broker"}]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "broker"}}, "template": template});
    lab.kube.create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "broker", "namespace": lab.shop}, "spec": spec}));
    reader.follow("tasks/secrets", "A passthrough app");
    lab.wait_secret(&lab.shop, "broker", |it| it.names == [format!("broker.{DOMAIN}")]);
    assert_eq!(
        lab.kube.get("deployments", &lab.shop, "broker").unwrap()["spec"]["template"].annotation("tls-sum").len(),
        16
    );

    let gateways = lab.gateway_controller();
    lab.dns.point("web.example.net", gateways.address);
    reader.follow("tasks/ingresses-and-gateways", "A Gateway");
}
