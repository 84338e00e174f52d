//! The account keys and credentials that a converted issuer reads.

use serde_json::{Value, json};

use super::moves::Stays;
use crate::api::{Resource, inventory, is_object_name, secret_value, text};
use crate::cli::migrate::survey::Survey;
use crate::cli::migrate::write::{Stage, Write};
use crate::model::text::quoted;
use crate::model::{Kind, ObjectKey, short_digest};

/// One value that our issuer reads from a Secret.
pub struct Credential {
    source: Source,
    /// Where our issuer finds it. That is the source itself, where that will do.
    secret: ObjectKey,
    key: String,
}

enum Source {
    Secret(ObjectKey, String),
    /// A value that cert-manager takes in the issuer itself, since it is no secret.
    Literal(String),
}

/// Collects the credentials of one issuer or solver.
pub struct Credentials<'a> {
    /// Where cert-manager reads Secrets, and where we do.
    namespaces: (&'a str, &'a str),
    pub all: Vec<Credential>,
}

impl<'a> Credentials<'a> {
    pub fn new(theirs: &'a str, ours: &'a str) -> Self {
        Self { namespaces: (theirs, ours), all: Vec::new() }
    }

    /// Our form of a reference to one key of a Secret. Null if there is none.
    pub fn reference(&mut self, theirs: &Value) -> Value {
        let (name, key) = (text(&theirs["name"]), text(&theirs["key"]));
        if name.is_empty() { Value::Null } else { self.add_secret(name, key, key) }
    }

    /// The name of a Secret that has the account's key under `tls.key`.
    pub fn account(&mut self, theirs: &Value) -> Value {
        let key = theirs["key"].as_str().filter(|key| !key.is_empty()).unwrap_or("tls.key");
        self.add_secret(text(&theirs["name"]), key, "tls.key")["name"].take()
    }

    pub fn literal(&mut self, key: &str, value: &str) -> Value {
        self.add(Source::Literal(value.to_owned()), copy_name(key, value), key)
    }

    fn add_secret(&mut self, name: &str, their_key: &str, our_key: &str) -> Value {
        let is_in_place = self.namespaces.0 == self.namespaces.1 && their_key == our_key;
        let source = Source::Secret(ObjectKey::new(Kind::TlsSecret, self.namespaces.0, name), their_key.to_owned());
        self.add(source, if is_in_place { name.to_owned() } else { copy_name(name, their_key) }, our_key)
    }

    fn add(&mut self, source: Source, name: String, key: &str) -> Value {
        let reference = json!({"name": name, "key": key});
        let secret = ObjectKey::new(Kind::TlsSecret, self.namespaces.1, name);
        self.all.push(Credential { source, secret, key: key.to_owned() });
        reference
    }
}

/// Each value gets a Secret of its own, so that nothing else in the original is copied.
fn copy_name(name: &str, detail: &str) -> String {
    let stem: String = name.chars().take(200).collect();
    format!("cert-manager-{stem}-{}", &short_digest(&[name, detail])[..5])
}

impl Credential {
    pub fn secrets(&self) -> impl Iterator<Item = ObjectKey> {
        let source = if let Source::Secret(secret, _) = &self.source { Some(secret.clone()) } else { None };
        source.into_iter().chain([self.secret.clone()])
    }

    /// The write that puts the value where our issuer reads it. None if it is there.
    pub fn copy(&self, survey: &Survey) -> Result<Option<Write>, Stays> {
        if survey.secrets.get(&self.secret).is_some_and(|there| there.data.contains_key(&self.key)) {
            return Ok(None);
        }
        let ObjectKey { namespace, name, .. } = &self.secret;
        // These end up in a shell command.
        let is_plain =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let (value, print) = match &self.source {
            Source::Literal(value) if is_plain(value) => (secret_value(value), format!("echo {value}")),
            Source::Literal(value) => return Err(format!("{} cannot be an ID", quoted(value))),
            Source::Secret(secret, key) => {
                let found = survey.secrets.get(secret).filter(|_| is_plain(key) && is_object_name(name));
                let found = found.ok_or_else(|| format!("Secret {secret} is missing, or you may not read it"))?;
                let value = found.data.get(key).ok_or_else(|| format!("Secret {secret} has no key {}", quoted(key)))?;
                (json!(value), format!("oc extract secret/{} -n {} --keys={key} --to=-", secret.name, secret.namespace))
            }
        };
        let fields = json!({"metadata": {"name": name, "namespace": namespace}, "data": {&self.key: value}});
        let command =
            format!("{print} | oc create secret generic {name} -n {namespace} --from-file={}=/dev/stdin", self.key);
        Ok(Some(Write { command: Some(command), ..Write::create(Stage::Credentials, Resource::SECRET, fields) }))
    }

    /// Says so if a tool keeps the original up to date, since it will not do that for the copy.
    pub fn difference(&self, survey: &Survey) -> Option<String> {
        let Source::Secret(source, _) = &self.source else { return None };
        let tool = inventory::manager_of_secret(survey.secrets.get(source).filter(|_| *source != self.secret)?)?;
        (tool != "cert-manager").then(|| format!("{tool} keeps Secret {source}, but not its copy {}", self.secret))
    }
}
