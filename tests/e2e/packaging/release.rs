//! What `make dist` makes. `LAB_DIST` names a real release; otherwise one is made from the binary under test.

use std::path::{Path, PathBuf};
use std::{env, fs};

use lab::base::json::documents;
use lab::base::process::repository;
use lab::{Json, Lab, Shell, User, assert_says, eventually};
use serde_json::Value;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        the_manifests_and_the_chart_run_the_main_job_from_the_image: alone,
        a_release_that_cannot_be_right_is_refused,
    ]
}

fn script<'lab>(lab: &'lab Lab, name: &str) -> Shell<'lab> {
    let home = |variable: &str, folder: &str| {
        env::var_os(variable).map_or_else(|| env::home_dir().expect("a home").join(folder), PathBuf::from)
    };
    let path = format!("{}:{}", repository().join("target/tools/bin").display(), env::var("PATH").expect("PATH"));
    let shell = lab.tool("bash").arg(repository().join("scripts").join(name)).env("PATH", path);
    let shell =
        shell.env("CARGO_HOME", home("CARGO_HOME", ".cargo")).env("RUSTUP_HOME", home("RUSTUP_HOME", ".rustup"));
    shell.env("CARGO_NET_OFFLINE", "true")
}

/// The root folder of the image in an OCI archive.
fn unpack(lab: &Lab, archive: &Path, name: &str) -> PathBuf {
    let commands = format!("mkdir {name} && tar -xf \"$0\" -C {name}");
    lab.tool("sh").env("PATH", "/usr/bin:/bin").arg("-c").arg(commands).arg(archive).run().success();
    lab.tool("umoci").words(&format!("unpack --rootless --image {name}:latest {name}-bundle")).run().success();
    lab.scratch.path().join(format!("{name}-bundle/rootfs"))
}

fn the_manifests_and_the_chart_run_the_main_job_from_the_image(lab: &Lab) {
    let version = env!("CARGO_PKG_VERSION");
    let dist = env::var_os("LAB_DIST").map(PathBuf::from).unwrap_or_else(|| {
        script(lab, "dist.sh").arg("dist").arg(&lab.product).env("GITHUB_REPOSITORY", "Owner/Name").run().success();
        let read = |name: &str| fs::read_to_string(lab.scratch.path().join("dist").join(name)).expect(name);
        assert!(read("images.txt").starts_with("ghcr.io/owner/name@sha256:"));
        let runbook = format!("runbook_url: https://github.com/Owner/Name/blob/v{version}/docs/troubleshooting.md#");
        let alerts = read("monitoring.yaml");
        assert_eq!(alerts.matches(&runbook).count(), alerts.matches(" alert: ").count().max(1));
        lab.scratch.path().join("dist")
    });
    let read = |name: &str| fs::read_to_string(dist.join(name)).expect(name);
    lab.tool("sh")
        .env("PATH", "/usr/bin:/bin")
        .arg("-c")
        .arg("cd \"$0\" && sha256sum -c SHA256SUMS")
        .arg(&dist)
        .run()
        .success();
    let sbom: Value = serde_json::from_str(&read("route-acme.cdx.json")).expect("JSON");
    let is_listed = |name: &str| sbom["components"].items().iter().any(|it| it["name"] == name);
    assert_eq!(["instant-acme", "aws-lc-sys", "libtest-mimic"].map(is_listed), [true, true, false]);

    let image = read("images.txt").lines().next().expect("the image").to_owned();
    let root = unpack(lab, &dist.join("route-acme.oci.tar"), "image");
    let index: Value =
        serde_json::from_slice(&fs::read(lab.scratch.path().join("image/index.json")).expect("an index"))
            .expect("JSON");
    assert!(image.ends_with(&format!("@{}", index["manifests"][0]["digest"].text())));
    lab.kubelet.add_image(&image, &root.join("usr/local/bin/route-acme"));
    let csv = unpack(lab, &dist.join("route-acme-bundle.oci.tar"), "olm")
        .join("manifests/route-acme.clusterserviceversion.yaml");
    assert_eq!(fs::read_to_string(csv).expect("the CSV").matches(&image).count(), 3);

    let oc =
        |user, words: &str, file: &str| lab.tool("oc").user(user).words(words).arg(dist.join(file)).run().success();
    let main_job = |home: &str, route: &str| {
        lab.issuer("pebble").namespace(home).apply();
        let controller = lab.install().namespace(home).controller().wait_ready();
        let deployment = lab.kube.get("deployments", home, "openshift-acme").expect("the Deployment");
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], image);
        let route = lab.route(route).create();
        route.wait_served();
        lab.wait_tidy();
        route.delete();
        controller.stop();
    };
    oc(User::ClusterAdmin, "apply -f", "install-cluster-wide.yaml");
    main_job(&lab.home, "by-manifests");
    oc(User::ClusterAdmin, "delete -f", "install-cluster-wide.yaml");

    let chart = dist.join(format!("route-acme-{version}.tgz"));
    let helm = |words: &str| lab.tool("helm").user(User::ClusterAdmin).words(words).words("--namespace route-acme");
    helm("install route-acme --set crds.install=true").arg(&chart).run().success();
    main_job(&lab.home, "by-chart");
    helm("uninstall route-acme").run().success();
    eventually("the chart's Deployment to go", || lab.kube.get("deployments", &lab.home, "openshift-acme").is_none());
    assert!(lab.kube.get("customresourcedefinitions", "", "acmeissuers.acme.openshift.io").is_some());
    oc(User::ClusterAdmin, "apply --dry-run=server -f", "crds.yaml");

    // A mirror keeps the release's digest, and a tag replaces it.
    let digest = image.split_once('@').expect("a digest").1;
    for (set, want) in [
        ("repository=mirror.test/acme", format!("mirror.test/acme@{digest}")),
        ("tag=9", image.replace(&format!("@{digest}"), ":9")),
    ] {
        let objects = documents(&helm(&format!("template --set-string image.{set}")).arg(&chart).run().success());
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").expect("a Deployment");
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], want);
    }

    oc(User::Developer, "apply -f", "install-specific-namespaces.yaml");
    oc(User::Developer, "apply -f", "served-namespace.yaml");
    let serve_shop = format!(
        r#"[{{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--namespace={}"}}]"#,
        lab.shop
    );
    lab.oc(&format!("patch deploy/openshift-acme -n route-acme --type=json -p {serve_shop}")).success();
    main_job(&lab.home, "by-specific-namespaces");
    oc(User::Developer, "delete -f", "served-namespace.yaml");

    oc(User::Developer, "apply -f", "install-single-namespace.yaml");
    main_job(&lab.shop, "by-single-namespace");
}

fn a_release_that_cannot_be_right_is_refused(lab: &Lab) {
    let text = lab.scratch.write("mine/notes", "This is no program, though it is long enough for one.");
    let dist = |output: &str| script(lab, "dist.sh").arg(output).arg(&text);
    let tagged = dist("dist").env("GITHUB_REF_TYPE", "tag").env("GITHUB_REF_NAME", "v99.0.0");
    assert_says(&tagged.run().failure(), &["v99.0.0", "Cargo.toml"]);
    assert_says(&dist("dist").env("GITHUB_REPOSITORY", "https://github.com/a/b").run().failure(), &["OWNER/NAME"]);
    assert_says(&dist("dist").run().failure(), &["no Linux program"]);
    assert_says(&dist("mine").run().failure(), &["Name another folder"]);
    assert!(text.exists() && !lab.scratch.path().join("dist").exists());
}
