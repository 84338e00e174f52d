//! Keeps the manual and `crds/` in step with the code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use route_acme::api::targets::settings;
use route_acme::api::{crd, offline};
use route_acme::engine::Gauges;
use route_acme::io::metrics::Metrics;
use route_acme::model::{Duration, Observation, ProbeResult, Reason};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn read(relative: &str) -> String {
    fs::read_to_string(path(relative)).unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let all = files(&path("docs")).into_iter().chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(path));
    all.filter(|page| page.extension().is_some_and(|extension| extension == "md"))
}

/// What stands in backticks in the first column of a section's tables.
fn listed(page: &str, section: &str) -> BTreeSet<String> {
    let body = page.split(&format!("\n## {section}\n")).nth(1).unwrap().split("\n## ").next().unwrap();
    let cells = body.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .map(|code| code.split(' ').next().unwrap().to_owned())
        .collect()
}

#[test]
fn the_reference_lists_exactly_the_real_commands_flags_and_annotations() {
    let (page, command) = (read("docs/reference.md"), route_acme::cli::command());
    let commands = command.get_subcommands().map(|command| command.get_name().to_owned());
    assert_eq!(listed(&page, "Commands"), commands.collect());
    let flags = command.find_subcommand("run").unwrap().get_arguments().filter(|flag| !flag.is_hide_set());
    let spellings = flags.flat_map(|flag| {
        [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))]
    });
    assert_eq!(listed(&page, "Flags"), spellings.flatten().collect());
    assert_eq!(listed(&page, "Annotations"), settings::keys().skip(1).map(str::to_owned).collect());
}

#[test]
fn each_reason_has_its_entry() {
    let page = read("docs/troubleshooting.md");
    let (warnings, normal): (Vec<_>, Vec<_>) = Reason::iter().partition(|reason| reason.is_warning());
    assert_eq!(listed(&page, "Normal events"), normal.iter().map(ToString::to_string).collect());
    let headings = page.lines().filter_map(|line| line.strip_prefix("### ")).filter(|heading| !heading.contains(' '));
    assert_eq!(
        headings.map(str::to_owned).collect::<BTreeSet<_>>(),
        warnings.iter().map(ToString::to_string).collect()
    );
}

#[test]
fn each_metric_is_described() {
    use route_acme::engine::policy::rate_limit_usage::{Limit, Usage};
    use route_acme::engine::{HostGauge, IssuerGauge, ProblemGauge};
    use route_acme::model::{Kind, ObjectKey, Time};
    let (metrics, mut gauges) = (Metrics::default(), Gauges::default());
    metrics.count_issued("ca", Duration::ZERO);
    metrics.count_acme_request("ca", None);
    metrics.count_revocation("ca", true);
    metrics.count_self_check(&ProbeResult::at(Vec::new(), Observation::Pass));
    let (namespace, host, time) = ("shop".into(), "shop.example.com".into(), Some(Time::default()));
    gauges.hosts.push(HostGauge { namespace, host, ready: true, served: Some(true), expiry: time, renewal: time });
    gauges.issuers.push(IssuerGauge {
        issuer: ObjectKey::new(Kind::CONFIG_MAP_ISSUER, "acme", "ca"),
        ready: true,
        held_until: None,
    });
    let issuer = gauges.issuers[0].issuer.clone();
    let reason = route_acme::model::Reason::NoIssuer;
    gauges.problems.push(ProblemGauge { object: issuer.clone(), host: String::new(), reason });
    gauges.limits.push(Usage { issuer, limit: Limit::NewOrders, domain: String::new(), used: 1 });
    let (text, page) =
        (route_acme::run::metrics::render(&metrics, gauges).collect::<String>(), read("docs/reference.md"));
    let names: Vec<&str> =
        text.lines().filter_map(|line| line.strip_prefix("# TYPE route_acme_")?.split(' ').next()).collect();
    assert_eq!(names.len(), 17);
    for name in names {
        assert!(page.contains(&format!("`{name}")) || page.contains(&format!("`route_acme_{name}")), "{name}");
    }
}

#[test]
fn each_link_leads_somewhere() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            assert!(target.exists(), "{link} in {}", page.display());
            let is_it = |line: &str| {
                line.starts_with('#')
                    && line.trim_start_matches(['#', ' ']).to_lowercase().replace('\'', "").replace(' ', "-") == anchor
            };
            assert!(
                anchor.is_empty() || fs::read_to_string(target).unwrap().lines().any(is_it),
                "{link} in {}",
                page.display()
            );
        }
    }
}

#[test]
fn the_crds_are_what_the_types_generate() {
    for (name, yaml) in crd::all().unwrap() {
        let file = format!("crds/{name}.yaml");
        if std::env::var_os("UPDATE").is_some() {
            fs::write(path(&file), &yaml).unwrap();
        }
        assert!(read(&file) == yaml, "{file} is out of date: run UPDATE=1 cargo test --workspace --test manual crds");
    }
}

/// Each code block of the manual, with its language and its page.
fn code_blocks() -> Vec<(String, String, PathBuf)> {
    let mut blocks = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for (language, code) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            let indent = &code[..code.len() - code.trim_start_matches(' ').len()];
            let lines = code.lines().map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line)));
            blocks.push((language.to_owned(), lines.collect(), page.clone()));
        }
    }
    blocks
}

#[test]
fn each_yaml_example_parses_and_passes_check() {
    let mut judged = 0;
    for (_, code, page) in code_blocks().into_iter().filter(|(language, ..)| ["yaml", "json"].contains(&&**language)) {
        let mut object: Value = serde_yaml::from_str(&code).unwrap_or_else(|error| panic!("{error} in {code}"));
        if let Some(dns01) = object.get("dns01") {
            let spec =
                json!({"directoryURL": "https://ca.example", "solvers": [{"namespaces": ["a"], "dns01": dns01}]});
            let (version, kind) = ("acme.openshift.io/v1alpha1", "ClusterAcmeIssuer");
            object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "ca"}, "spec": spec});
        }
        for finding in
            object.get("kind").into_iter().flat_map(|_| offline::check(object.to_string().as_bytes()).unwrap())
        {
            assert_eq!((finding.problems, finding.warnings), (Vec::new(), Vec::new()), "{code} in {}", page.display());
            judged += 1;
        }
    }
    assert!(judged > 12, "only {judged} examples were judged");
}

#[test]
fn each_shell_example_parses_and_so_do_our_commands_in_it() {
    let mut parsed = 0;
    for (_, code, page) in code_blocks().into_iter().filter(|(language, ..)| language == "sh") {
        let shell = Command::new("sh").env_clear().args(["-n", "-c", &code]).output().unwrap();
        assert!(shell.status.success(), "{code} in {}", page.display());
        for command in
            code.replace("\\\n", " ").split(['\n', '|']).map(str::trim).filter(|it| it.starts_with("route-acme "))
        {
            let words = command.split_whitespace().take_while(|word| !["#", ">", "<"].contains(word));
            let result = route_acme::cli::command().try_get_matches_from(words);
            assert!(result.is_ok(), "{command} in {}: {result:?}", page.display());
            parsed += 1;
        }
    }
    assert!(parsed > 20, "only {parsed} commands were found");
}
