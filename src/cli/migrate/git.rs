//! A plan as YAML for Git: the new objects, and a Kustomize component that edits the others. It holds no key.

use serde_json::{Value, json};

use super::plan::Plan;
use super::write::{CERTIFICATE, Change, Stage, Write};
use crate::cli::output::{Format, safe, say};

pub fn print(plan: &Plan) -> anyhow::Result<()> {
    let writes = || plan.moves().flat_map(|it| &it.writes);
    let mut commands: Vec<_> = writes().filter_map(|write| write.command.as_deref()).collect();
    commands.sort_unstable();
    commands.dedup();
    if !commands.is_empty() {
        say(
            "# Before you merge, run these. They copy the issuers' Secrets, and keep Secrets that a Certificate owns.",
        )?;
        commands.iter().try_for_each(|command| say(&format!("#   {}", safe(command))))?;
    }
    say("# Nothing renews these after the merge, until you run the command that printed this again,")?;
    say("# with `--apply --undo-file FILE` in place of `-o yaml`.")?;

    let mut patches = Vec::new();
    for write in writes().filter(|write| [Stage::Issuer, Stage::Claim, Stage::Delete].contains(&write.stage)) {
        match &write.change {
            Change::Create(object) => say("---").and_then(|()| Format::Yaml.print(object))?,
            Change::Patch(fields) => patches.push(patch(write, &operations(fields))?),
            Change::Delete { .. } if is_generated(write) => {}
            Change::Delete { .. } => {
                let deletion = write.resource.object(json!({"metadata": {"name": write.name}, "$patch": "delete"}));
                patches.push(patch(write, &deletion)?);
            }
        }
    }
    if !patches.is_empty() {
        say("---")?;
        let component =
            json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches});
        Format::Yaml.print(&component)?;
    }
    Ok(())
}

/// Whether the write is about a Certificate that was made for another object, and so is in no repository.
fn is_generated(write: &Write) -> bool {
    let has_owner = |object: &Value| !object["metadata"]["ownerReferences"][0].is_null();
    write.resource == CERTIFICATE && matches!(&write.back, Some(Change::Create(object)) if has_owner(object))
}

/// A JSON patch for a merge patch of annotations or solvers. Kustomize would read a null annotation as the text "null".
fn operations(fields: &Value) -> Value {
    let annotations = fields["metadata"]["annotations"].as_object().into_iter().flatten();
    let annotations =
        annotations.map(|(key, value)| (format!("/metadata/annotations/{}", key.replace('/', "~1")), value));
    let solvers = fields["spec"].get("solvers").map(|solvers| ("/spec/solvers".to_owned(), solvers));
    let operation = |(path, value): (String, &Value)| match value {
        Value::Null => json!({"op": "remove", "path": path}),
        value => json!({"op": "add", "path": path, "value": value}),
    };
    annotations.chain(solvers).map(operation).collect()
}

fn patch(write: &Write, patch: &Value) -> anyhow::Result<Value> {
    let mut target = json!({"group": write.resource.group(), "kind": write.resource.kind, "name": write.name});
    if !write.namespace.is_empty() {
        target["namespace"] = write.namespace.as_str().into();
    }
    Ok(json!({"target": target, "patch": serde_yaml::to_string(patch)?}))
}
