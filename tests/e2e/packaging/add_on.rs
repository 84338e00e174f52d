//! What makes it an OpenShift add-on: the OLM bundle, the console's objects, secure metrics and cloud identities.

use std::collections::BTreeSet;
use std::fs;

use lab::base::json::documents;
use lab::base::process::repository;
use lab::base::server;
use lab::kubelet::METRICS_PORT;
use lab::outside::{Azure, Google};
use lab::{Authority, Identity, Json, Lab, Pod, User, assert_says, eventually};
use serde_json::{Value, json};

use super::{comparable, helm};
use crate::dns01::{ZONE, install, put_secret, route, shared_issuer};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        the_olm_bundle_runs_the_main_job_with_the_rights_of_the_cluster_wide_layout,
        the_objects_fit_their_upstream_crds: alone,
        the_dashboard_stays_where_the_console_looks_and_each_sample_passes_check,
        prometheus_scrapes_the_secure_metrics_and_no_one_else_does,
        a_metrics_certificate_that_cannot_be_used_is_named,
        the_recipe_routes_each_alert_to_its_team,
        each_cloud_is_used_with_the_credentials_that_ccoctl_writes,
        replicas_that_crash_do_not_block_a_drain,
    ]
}

fn read(path: &str) -> Vec<Value> {
    documents(&fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}")))
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"))
}

fn bundle() -> Vec<Value> {
    let files = fs::read_dir(repository().join("deploy/olm/manifests")).expect("list the bundle");
    files.flat_map(|file| read(&file.expect("an entry").path().display().to_string())).collect()
}

/// A stand-in for OLM, after its source: the objects that it makes of a bundle for all namespaces.
fn as_olm_installs(lab: &Lab) -> Vec<Value> {
    let (csvs, mut objects): (Vec<_>, Vec<_>) =
        bundle().into_iter().partition(|it| it["kind"] == "ClusterServiceVersion");
    let (spec, name) = (&csvs[0]["spec"], format!("openshift-acme-{}", lab.home));
    let role = |name: &str, rules: Value| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
    for owned in spec["customresourcedefinitions"]["owned"].items() {
        let (resource, group) = owned["name"].text().split_once('.').expect("a CRD's name");
        objects.push(role(
            &format!("{resource}-edit"),
            json!([{"apiGroups": [group], "resources": [resource], "verbs": ["*"]}]),
        ));
    }
    let strategy = &spec["install"]["spec"];
    let grants = [strategy["clusterPermissions"].items(), strategy["permissions"].items()].concat();
    let account = json!({"kind": "ServiceAccount", "name": grants[0]["serviceAccountName"], "namespace": lab.home});
    objects.extend([
        role(&name, grants.iter().flat_map(|grant| grant["rules"].items()).cloned().collect()),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name}, "subjects": [account], "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account["name"]}}),
    ]);
    let deployment = &strategy["deployments"][0];
    objects.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": deployment["name"], "labels": deployment["label"]}, "spec": deployment["spec"]}));
    for object in objects.iter_mut().filter(|object| !object["kind"].text().starts_with("Cluster")) {
        object["metadata"]["namespace"] = json!(lab.home);
    }
    objects
}

fn the_olm_bundle_runs_the_main_job_with_the_rights_of_the_cluster_wide_layout(lab: &Lab) {
    let mut objects = as_olm_installs(lab);
    let rights = |objects: Vec<Value>| -> Vec<_> {
        let roles = comparable(objects).into_iter().filter(|(_, object)| object["kind"].text().ends_with("Role"));
        roles.map(|(id, role)| (id, role["rules"].clone())).collect()
    };
    assert_eq!(rights(objects.clone()), rights(lab.install().objects()));

    // As a Subscription's config.env would, this keeps the controller to this test's namespaces and addresses.
    let container = &mut objects.last_mut().expect("the Deployment")["spec"]["template"]["spec"]["containers"][0];
    let variables = container["env"].as_array_mut().expect("variables");
    assert_eq!(variables.pop(), Some(json!({"name": "ROUTE_ACME_METRICS_LISTEN", "value": "127.0.0.1:9090"})));
    variables.push(json!({"name": "ROUTE_ACME_NAMESPACE", "value": lab.namespaces().join(",")}));
    container["image"] = json!(lab::kubelet::IMAGE);
    objects.iter().for_each(|object| _ = lab.kube.apply(object));
    lab.issuer("pebble").apply();
    lab.route("shop").create().wait_served();

    let may_delete_secrets = |namespace: &str| {
        let words =
            format!("auth can-i delete secrets -n {namespace} --as=system:serviceaccount:{}:openshift-acme", lab.home);
        lab.tool("oc").user(User::ClusterAdmin).words(&words).run().stdout
    };
    assert_eq!([may_delete_secrets(&lab.home), may_delete_secrets(&lab.shop)], ["yes\n", "no\n"]);
}

fn the_objects_fit_their_upstream_crds(lab: &Lab) {
    if !lab.add_upstream_crds("add-on") {
        return eprintln!("SKIPPED: LAB_CRDS names no folder with add-on/");
    }
    let options = ["monitoring", "secure-metrics", "console"];
    let mut objects = options.into_iter().fold(lab.install(), |install, name| install.component(name)).objects();
    objects.extend(bundle());
    for cloud in ["aws", "azure", "gcp"] {
        objects.extend(read(&format!("deploy/components/cloud-identity/{cloud}/credentialsrequest.yaml")));
    }
    lab.namespace("openshift-config-managed");
    lab.namespace("openshift-cloud-credential-operator");
    let create = |objects: &[Value]| {
        let stream: Vec<_> = objects.iter().map(|object| serde_yaml::to_string(object).expect("YAML")).collect();
        let oc = lab.tool("oc").user(User::ClusterAdmin).words("create --dry-run=server --validate=strict -f -");
        oc.stdin(&stream.join("---\n")).run()
    };
    let kinds = [
        "clusterserviceversion",
        "consolequickstart",
        "consoleyamlsample",
        "credentialsrequest",
        "servicemonitor",
        "prometheusrule",
        "configmap/openshift-acme-dashboard",
    ];
    assert_says(&create(&objects).success(), &kinds);

    let mut misspelt = of_kind(&objects, "ClusterServiceVersion").clone();
    misspelt["spec"]["instalModes"] = json!([]);
    assert_says(&create(&[misspelt]).failure(), &["instalModes"]);
}

fn the_dashboard_stays_where_the_console_looks_and_each_sample_passes_check(lab: &Lab) {
    let overlay = lab.install().component("console").overlay();
    let objects = comparable(documents(&lab.tool("oc").arg("kustomize").arg(overlay).run().success()));
    let dashboard =
        objects.values().find(|it| it.label("console.openshift.io/dashboard") == "true").expect("a dashboard");
    assert_eq!(dashboard.namespace(), "openshift-config-managed");

    let mut kinds = BTreeSet::new();
    for sample in objects.values().filter(|object| object["kind"] == "ConsoleYAMLSample") {
        let (yaml, target) = (sample["spec"]["yaml"].text(), &sample["spec"]["targetResource"]);
        let object = documents(yaml).remove(0);
        assert_eq!(json!({"apiVersion": object["apiVersion"], "kind": object["kind"]}), *target);
        assert_says(&lab.cli().words("check -").stdin(yaml).run().success(), &[object.name()]);
        kinds.insert(target["kind"].text());
    }
    assert_eq!(kinds, ["AcmeCertificate", "AcmeIssuer", "ClusterAcmeIssuer", "Route"].into());
}

fn prometheus_scrapes_the_secure_metrics_and_no_one_else_does(lab: &Lab) {
    let with_monitor = lab.install().component("monitoring").component("secure-metrics").objects();
    let endpoint = &of_kind(&with_monitor, "ServiceMonitor")["spec"]["endpoints"][0];
    // The test plays OpenShift's service CA.
    let annotated =
        with_monitor.iter().map(|it| (it, it.annotation("service.beta.openshift.io/serving-cert-secret-name")));
    let (service, secret) = annotated.max_by_key(|(_, secret)| secret.len()).expect("objects");
    let (authority, name) = (Authority::new("service CA"), format!("{}.{}.svc", service.name(), lab.home));
    let first = authority.issue(&name);
    put_secret(lab, &lab.home, secret, json!({"tls.crt": first.chain, "tls.key": first.key}));
    let controller = lab.install().component("secure-metrics").start();
    lab.route("before").create().wait_served();

    let credentials = &endpoint["authorization"]["credentials"];
    let token = eventually("Kubernetes to fill in the scraper's token", || {
        let secret = lab.kube.get("secrets", &lab.home, credentials["name"].text())?;
        Some(secret.secret_value(credentials["key"].text())).filter(|token| !token.is_empty())
    });
    let tls = json!({"ca_file": lab.scratch.write("service-ca.crt", authority.root()), "server_name": endpoint["tlsConfig"]["serverName"]});
    let settings = json!({"scheme": endpoint["scheme"], "authorization": {"credentials": token}, "tls_config": tls});
    let prometheus = lab.prometheus_with(&controller, settings);
    // Rates need something to happen between two scrapes.
    lab.route("after").create().wait_served();
    let config_map = read("deploy/chart/console/dashboard.yaml").remove(0);
    let dashboard: Value = serde_json::from_str(config_map["data"]["route-acme.json"].text()).expect("JSON");
    assert!(dashboard["panels"].items().len() > 10);
    for panel in dashboard["panels"].items() {
        for expression in panel["targets"].items().iter().map(|it| it["expr"].text().replace("$install", &lab.home)) {
            let series =
                eventually(&expression, || prometheus.query(&expression).into_iter().find(|it| it.1.is_finite()));
            let mut columns = panel["styles"].items().iter().filter(|column| column["type"] == "string");
            assert!(columns.all(|column| series.0[column["pattern"].text()].is_string()), "{expression}");
        }
    }

    let pod = controller.leader();
    let status = |authority: &Authority, token: &str| scrape(&pod, &name, authority, token);
    let tenants = lab.cluster.token(User::Developer);
    assert_eq!(
        [&token, "", "made-up", &tenants].map(|token| status(&authority, token)),
        [200, 401, 401, 403].map(Some)
    );
    assert!(pod.get(METRICS_PORT, "/metrics").is_none(), "nothing is served in the clear");

    // The kubelet replaces the files. A pair that does not match leaves the earlier one in service.
    let rotate = |to: &Identity, key: &str| {
        for (file, content) in [("tls.crt", &*to.chain), ("tls.key", key)] {
            lab.scratch.write(&format!("{}/{}/metrics-tls/{file}", pod.namespace, pod.name), content);
        }
    };
    let next_authority = Authority::new("the next service CA");
    let second = next_authority.issue(&name);
    rotate(&second, &first.key);
    assert_eq!(status(&authority, &token), Some(200));
    assert_says(&pod.log(), &["keep their earlier certificate", "not a pair"]);
    rotate(&second, &second.key);
    assert_eq!([status(&authority, &token), status(&next_authority, &token)], [None, Some(200)]);

    lab.kube.delete("clusterrolebindings", "", &format!("openshift-acme-metrics-auth-{}", lab.home));
    eventually("a refusal when no token can be reviewed", || status(&next_authority, &tenants) == Some(503));
    assert_says(&pod.log(), &["system:auth-delegator"]);
    assert!(!controller.log().contains(&token) && !controller.log().contains(&tenants));
}

/// The status of a request for the metrics. None if the certificate is not the authority's.
fn scrape(pod: &Pod, name: &str, authority: &Authority, token: &str) -> Option<u16> {
    let address = pod.socket(METRICS_PORT);
    let client = server::client(&authority.root()).resolve(name, address).build().expect("a client");
    let request = client.get(format!("https://{name}:{}/metrics", address.port()));
    let request = if token.is_empty() { request } else { request.bearer_auth(token) };
    lab::base::runtime::block_on(async { Some(request.send().await.ok()?.status().as_u16()) })
}

fn a_metrics_certificate_that_cannot_be_used_is_named(lab: &Lab) {
    let pair = Authority::new("service CA").issue("metrics.test");
    let run = || lab.route_acme("run --metrics-tls-dir tls").failure();
    assert_says(&run(), &["--metrics-tls-dir", "cannot read tls/tls.crt"]);
    for (chain, key, cause) in [
        (&pair.key, &pair.chain, "tls/tls.crt holds no certificate"),
        (&pair.chain, &pair.chain, "tls/tls.key holds no unencrypted private key"),
    ] {
        lab.scratch.write("tls/tls.crt", chain);
        lab.scratch.write("tls/tls.key", key);
        assert_says(&run(), &[cause]);
    }
}

fn the_recipe_routes_each_alert_to_its_team(lab: &Lab) {
    let page = fs::read_to_string(repository().join("docs/operate/monitor.md")).expect("the page");
    let recipe =
        page.split("```yaml\n").filter_map(|rest| rest.split("```").next()).find(|it| it.starts_with("route:"));
    let config = lab.scratch.write("alertmanager.yaml", recipe.expect("the recipe"));
    let receivers = |labels: &str| {
        lab.tool("amtool").words("config routes test --config.file").arg(&config).words(labels).run().success()
    };
    let rules = read("deploy/chart/monitoring/prometheusrule.yaml").remove(0);
    for rule in rules["spec"]["groups"][0]["rules"].items() {
        let (alert, severity) = (rule["alert"].text(), rule["labels"]["severity"].text());
        let labels = format!("alertname={alert} severity={severity} namespace=route-acme");
        if !rule["expr"].text().contains("exported_namespace") {
            assert_eq!(receivers(&labels), "platform\n", "{alert}");
            continue;
        }
        let also = if severity == "critical" { "platform," } else { "" };
        for (namespace, team) in [("shop", "shop-team"), ("blog-staging", "blog-team")] {
            assert_eq!(
                receivers(&format!("{labels} exported_namespace={namespace}")),
                format!("{also}{team}\n"),
                "{alert}"
            );
        }
        assert_eq!(receivers(&format!("{labels} exported_namespace=unowned")), "platform\n", "{alert}");
    }
}

fn each_cloud_is_used_with_the_credentials_that_ccoctl_writes(lab: &Lab) {
    const TOKEN: &str = "/var/run/secrets/openshift/serviceaccount/token";
    let knot = lab.knot(&[(ZONE, "")]);
    let (moto, azure, google) = (lab.moto(&knot, ZONE), lab.azure(&knot, ZONE), lab.google(&knot, ZONE));
    let aws = format!(
        "[default]\nsts_regional_endpoints = regional\nrole_arn = {}\nweb_identity_token_file = {TOKEN}",
        moto.role
    );
    for (cloud, credentials, dns01) in [
        ("aws", json!({"credentials": aws}), json!({"route53": {"endpoint": moto.url, "stsEndpoint": moto.url}})),
        (
            "azure",
            json!({"azure_client_id": Azure::CLIENT, "azure_tenant_id": Azure::TENANT, "azure_federated_token_file": TOKEN}),
            json!({"azureDNS": {"subscriptionID": Azure::SUBSCRIPTION, "resourceGroup": Azure::GROUP, "endpoint": azure.url}}),
        ),
        (
            "gcp",
            json!({"service_account.json": google.external_account(TOKEN).to_string()}),
            json!({"cloudDNS": {"project": Google::PROJECT, "endpoint": google.url}}),
        ),
    ] {
        let request = read(&format!("deploy/components/cloud-identity/{cloud}/credentialsrequest.yaml")).remove(0);
        assert_eq!(request["spec"]["serviceAccountNames"], json!([lab::install::NAME]));
        let secret = request["spec"]["secretRef"]["name"].text();
        lab.kube.delete("secrets", &lab.home, secret);
        put_secret(lab, &lab.home, secret, credentials);
        shared_issuer(lab, dns01);
        // The variable only makes the pods start again.
        install(lab).replicas(1).component("cloud-identity").env("CLOUD", cloud).apply();

        let route = route(lab, cloud).create();
        route.wait_served();
        assert_eq!(route.warnings(), []);
    }
}

fn replicas_that_crash_do_not_block_a_drain(lab: &Lab) {
    lab.install().arg("--no-such-flag").objects().iter().for_each(|object| _ = lab.kube.apply(object));
    let pods = eventually("both replicas to crash", || {
        let pods = lab.kube.list("pods", &lab.home, "app=openshift-acme");
        Some(pods).filter(|pods| pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 2)
    });
    let evict = |pod: &Value| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
        let path = format!("{}/eviction", lab::cluster::path("pods", &lab.home, pod.name()));
        let answer = lab::base::runtime::block_on(lab.kube.send(http::Method::POST, &path, Some(&eviction)));
        answer.map(drop).map_err(|refusal| refusal.code)
    };
    assert_eq!(evict(&pods[0]), Ok(()));

    let without_policy = r#"patch pdb/openshift-acme --type=merge -p {"spec":{"unhealthyPodEvictionPolicy":null}} -n"#;
    lab.tool("oc").user(User::ClusterAdmin).words(without_policy).arg(&lab.home).run().success();
    assert_eq!(evict(&pods[1]), Err(429));

    // An API server that lacks the field would make Helm refuse the chart.
    let for_4_13 = helm(lab, "template", &json!({})).arg("--kube-version=1.26.9").run().success();
    assert!(for_4_13.contains("PodDisruptionBudget") && !for_4_13.contains("unhealthyPodEvictionPolicy"));
}
