//! CAA records, by which a domain says which CAs may issue for it (RFC 8659).

/// A name, and the facts that a CA would compare with its CAA records.
#[derive(Clone, Debug, PartialEq)]
pub struct CaaQuery {
    pub name: String,
    /// The domain names that identify the CA in CAA records.
    pub identities: Vec<String>,
    pub account_url: String,
    /// The challenge type, if the name is validated by one.
    pub method: Option<&'static str>,
}

/// The records that apply to a name: its own, or those of the nearest parent that has any.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaaSet {
    /// The name that has the records. It is never a CNAME, beside which no record can be added.
    pub at: String,
    pub records: Vec<CaaRecord>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CaaRecord {
    /// In lower case.
    pub tag: String,
    pub value: String,
}
