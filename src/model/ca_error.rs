//! A CA's problem document (RFC 8555 section 6.7).

use strum::{Display, EnumString};

use super::{Names, Scope, registered_domain};

/// The last part of the document's `type`.
#[derive(Clone, Debug, PartialEq, Display, EnumString)]
#[strum(serialize_all = "camelCase")]
pub enum AcmeError {
    AccountDoesNotExist,
    AlreadyReplaced,
    AlreadyRevoked,
    #[strum(serialize = "badCSR")]
    BadCsr,
    BadNonce,
    BadPublicKey,
    BadRevocationReason,
    BadSignatureAlgorithm,
    Caa,
    Compound,
    Connection,
    Dns,
    ExternalAccountRequired,
    IncorrectResponse,
    InvalidContact,
    InvalidProfile,
    Malformed,
    OrderNotReady,
    RateLimited,
    RejectedIdentifier,
    Tls,
    Unauthorized,
    UnsupportedContact,
    UnsupportedIdentifier,
    UserActionRequired,
    /// `serverInternal`, or a type that is not ACME's, as the CA spelled it.
    #[strum(default)]
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CaError {
    pub kind: AcmeError,
    pub detail: String,
    /// The name that a subproblem is about.
    pub name: Option<String>,
    pub subproblems: Vec<CaError>,
}

/// These methods match on the CA's message, since ACME has one error type for every limit. No other code does so.
impl CaError {
    pub fn new(kind: AcmeError, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), name: None, subproblems: Vec::new() }
    }

    /// Whether the CA blames the name, the request or the account. Any other failure is the CA's own.
    pub fn blames_user(&self) -> bool {
        match self.kind {
            AcmeError::BadNonce | AcmeError::OrderNotReady | AcmeError::Compound | AcmeError::Other(_) => {
                self.subproblems.iter().any(Self::blames_user)
            }
            _ => true,
        }
    }

    /// The link by which a person lifts a pause.
    pub fn unpause_link(&self) -> Option<&str> {
        self.detail.split_whitespace().find(|word| self.is_pause() && word.starts_with("https://"))
    }

    /// Let's Encrypt reports its own overload as a rate limit.
    pub fn is_overload(&self) -> bool {
        self.detail.to_lowercase().contains("service busy")
    }

    /// Let's Encrypt pauses a name that keeps failing, until a person opens a link.
    pub fn is_pause(&self) -> bool {
        self.kind == AcmeError::RateLimited
            && (self.detail.contains("temporarily prevented") || self.detail.contains("unpause"))
    }

    /// What this rate limit blocks, judged by its message. `names` are those of the refused order.
    /// A message that points to none of them is taken to be about the whole account.
    pub fn limit_scope(&self, names: &Names) -> Scope {
        let detail = self.detail.to_lowercase();
        let words: Vec<&str> = detail.split(|c: char| !c.is_alphanumeric() && !"*.-".contains(c)).collect();
        let mentions = |name: &str| words.iter().any(|word| word.trim_end_matches('.') == name);
        let name = names.iter().find(|name| mentions(name));
        let mut domains = names.iter().map(|name| registered_domain(name));
        let about_domain = detail.contains("too many certificates") || detail.contains("registered domain");
        if detail.contains("exact set") || self.is_pause() {
            Scope::Certificate
        } else if about_domain && let Some(first) = domains.clone().next() {
            Scope::Domain(domains.find(|domain| mentions(domain)).unwrap_or(first).to_owned())
        } else if let Some(name) = name {
            Scope::Name(name.clone())
        } else if detail.contains("failed authorization") || !self.subproblems.is_empty() {
            Scope::Certificate
        } else {
            Scope::Account
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_scoped_by_its_words() {
        let names = Names::new(["shop.example.co.uk".to_owned()]);
        let (domain, name) = (Scope::Domain("example.co.uk".into()), Scope::Name("shop.example.co.uk".into()));
        for (detail, want) in [
            ("too many new orders (300) from this account in the last 3h0m0s", Scope::Account),
            ("too many certificates (50) already issued for \"example.co.uk\" in the last 168h", domain),
            ("too many certificates (5) already issued for this exact set of identifiers", Scope::Certificate),
            ("too many failed authorizations (5) for \"shop.example.co.uk\" in the last 1h", name),
            ("temporarily prevented from requesting certificates for shop.example.co.uk.", Scope::Certificate),
            ("slow down", Scope::Account),
        ] {
            assert_eq!(CaError::new(AcmeError::RateLimited, detail).limit_scope(&names), want, "{detail}");
        }
    }

    #[test]
    fn only_an_error_about_the_name_the_request_or_the_account_is_the_users() {
        let error = |kind: &str| CaError::new(kind.into(), "");
        let compound = |kind| CaError { subproblems: vec![error("serverInternal"), error(kind)], ..error("compound") };
        for kind in ["caa", "dns", "incorrectResponse", "malformed", "unauthorized", "badCSR", "userActionRequired"] {
            assert!(error(kind).blames_user() && compound(kind).blames_user(), "{kind}");
        }
        for kind in ["serverInternal", "badNonce", "orderNotReady", "somethingNew", ""] {
            assert!(!error(kind).blames_user() && !compound(kind).blames_user(), "{kind}");
        }
    }

    #[test]
    fn an_error_type_is_shown_as_the_ca_spelled_it() {
        for (spelled, kind) in [
            ("rateLimited", AcmeError::RateLimited),
            ("badCSR", AcmeError::BadCsr),
            ("caa", AcmeError::Caa),
            ("serverInternal", AcmeError::Other("serverInternal".into())),
        ] {
            assert_eq!((AcmeError::from(spelled), kind.to_string()), (kind, spelled.to_owned()));
        }
    }
}
