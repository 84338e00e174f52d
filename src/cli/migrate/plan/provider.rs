//! cert-manager's DNS providers in our terms.

use serde_json::{Value, json};

use super::credentials::Credentials;
use super::moves::Stays;
use crate::api::text;
use crate::model::text::quoted;

/// The fields of `dns01` that are no provider.
const SETTINGS: [&str; 2] = ["cnameStrategy", "nameservers"];

/// Our `dns01` for theirs. What the user must do beside the move is added to `differences`.
pub fn convert(
    dns01: &Value,
    is_shared: bool,
    credentials: &mut Credentials<'_>,
    differences: &mut Vec<String>,
) -> Result<Value, Stays> {
    let mut providers = dns01.as_object().into_iter().flatten().filter(|(name, _)| !SETTINGS.contains(&name.as_str()));
    let (name, theirs) = providers.next().ok_or("it names no DNS provider")?;
    let (ours, login) = match name.as_str() {
        "rfc2136" => (rfc2136(theirs, credentials)?, None),
        "cloudflare" => (cloudflare(theirs, credentials)?, None),
        "route53" => (route53(theirs, credentials)?, Some("secretAccessKeySecretRef")),
        "azureDNS" => (azure(theirs, credentials)?, Some("clientSecretSecretRef")),
        "cloudDNS" => (google(theirs, credentials), Some("serviceAccountSecretRef")),
        "acmeDNS" => (
            json!({"url": theirs["host"], "accountSecretRef": credentials.reference(&theirs["accountSecretRef"])}),
            None,
        ),
        "webhook" if is_shared => {
            differences.push(format!(
                "the controller needs the right to call webhook {}, and the webhook needs its Secrets in the controller's namespace",
                quoted(text(&theirs["groupName"]))
            ));
            (theirs.clone(), None)
        }
        "webhook" => return Err("only a shared issuer may use a webhook solver".to_owned()),
        _ => return Err(format!("route-acme has no DNS provider {}", quoted(name))),
    };
    if login.is_some_and(|secret| ours[secret].is_null()) {
        if !is_shared {
            return Err(format!("only a shared issuer may log in to {name} with the controller's cloud identity"));
        }
        differences.push(format!("the controller needs the cloud identity with which cert-manager logs in to {name}"));
    }
    // cert-manager writes its TXT record whether or not that hides a host under a wildcard.
    Ok(json!({name: if name == "webhook" { ours } else { without_blanks(ours) }, "allowHidingHosts": true}))
}

/// Drops the fields that are null or empty text, which cert-manager writes for what is not set.
pub fn without_blanks(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    fields
}

fn rfc2136(theirs: &Value, credentials: &mut Credentials<'_>) -> Result<Value, Stays> {
    let secret = credentials.reference(&theirs["tsigSecretSecretRef"]);
    let algorithm = match text(&theirs["tsigAlgorithm"]).to_uppercase().as_str() {
        _ if secret.is_null() => return Err("route-acme sends no DNS update without a TSIG key".to_owned()),
        "HMACSHA256" => "hmac-sha256",
        "HMACSHA512" => "hmac-sha512",
        _ => return Err("its TSIG algorithm is neither HMACSHA256 nor HMACSHA512".to_owned()),
    };
    Ok(json!({
        "nameserver": theirs["nameserver"],
        "tsigKeyName": theirs["tsigKeyName"],
        "tsigAlgorithm": algorithm,
        "tsigSecretRef": secret,
    }))
}

fn cloudflare(theirs: &Value, credentials: &mut Credentials<'_>) -> Result<Value, Stays> {
    match credentials.reference(&theirs["apiTokenSecretRef"]) {
        Value::Null => Err("route-acme needs an API token for Cloudflare, and takes no global API key".to_owned()),
        token => Ok(json!({"apiTokenSecretRef": token})),
    }
}

fn route53(theirs: &Value, credentials: &mut Credentials<'_>) -> Result<Value, Stays> {
    let secret = credentials.reference(&theirs["secretAccessKeySecretRef"]);
    if theirs["auth"].is_object() {
        return Err("route-acme does not log in to Route 53 as another service account".to_owned());
    }
    let id = match text(&theirs["accessKeyID"]).trim() {
        "" => credentials.reference(&theirs["accessKeyIDSecretRef"]),
        id => credentials.literal("access-key-id", id),
    };
    Ok(json!({
        "region": theirs["region"],
        "hostedZoneID": theirs["hostedZoneID"],
        "roleARN": theirs["role"],
        "accessKeyIDSecretRef": id,
        "secretAccessKeySecretRef": secret,
    }))
}

fn azure(theirs: &Value, credentials: &mut Credentials<'_>) -> Result<Value, Stays> {
    let identity = &theirs["managedIdentity"];
    if theirs["zoneType"] == "AzurePrivateZone" {
        return Err("route-acme does not write to Azure's private zones".to_owned());
    }
    if !text(&identity["resourceID"]).is_empty() {
        return Err("route-acme takes a managed identity by its clientID, and not its resourceID".to_owned());
    }
    let either = |field: &str| if text(&theirs[field]).is_empty() { &identity[field] } else { &theirs[field] };
    Ok(json!({
        "subscriptionID": theirs["subscriptionID"],
        "resourceGroup": theirs["resourceGroupName"],
        "tenantID": either("tenantID"),
        "clientID": either("clientID"),
        "clientSecretSecretRef": credentials.reference(&theirs["clientSecretSecretRef"]),
        "environment": theirs["environment"],
    }))
}

fn google(theirs: &Value, credentials: &mut Credentials<'_>) -> Value {
    json!({
        "project": theirs["project"],
        "managedZone": theirs["hostedZoneName"],
        "serviceAccountSecretRef": credentials.reference(&theirs["serviceAccountSecretRef"]),
    })
}
