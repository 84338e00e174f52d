//! What the engine asks to have done. Each effect is safe to repeat.

use std::sync::Arc;

use arcstr::ArcStr;

use super::revocation_reason::RevocationReason;
use super::secret_options::SecretOptions;
use super::{
    CaaQuery, Diagnostic, DnsAccess, ExposerPlan, ExposerStyle, Issuer, IssuerCondition, KeyAlgorithm, Names,
    ObjectKey, Preconditions, Probe, Record, Replicas, ServedProbe, Status, Time, TxtValue, VerifyChain,
};
use crate::model::{KeystoreCheck, SecretFormat, TxtPlace};

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub id: u64,
    /// The namespace on whose behalf the effect is performed.
    pub namespace: ArcStr,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Cluster(ClusterEffect),
    Ca {
        issuer: Arc<Issuer>,
        request: CaRequest,
    },
    Dns(Box<DnsEffect>),
    Probe(Probe),
    ProbeServed(ServedProbe),
    /// Asks the router of this name for its default certificate.
    ProbeDefault(ArcStr),
    VerifyChain(VerifyChain),
}

/// How many RSA keys may be generated at once. Each can occupy a thread for seconds.
pub const RSA_KEYS_AT_ONCE: usize = 2;

impl Effect {
    pub fn key_to_make(&self) -> Option<KeyAlgorithm> {
        match self {
            Self::Cluster(ClusterEffect::WriteRecord { keys: KeyChange::MakeNext(algorithm), .. }) => Some(*algorithm),
            _ => None,
        }
    }

    /// The state of the object that a write was planned from.
    pub fn preconditions(&self) -> Option<&Preconditions> {
        use ClusterEffect::{Delete, EmptyBackup, PatchTarget, WriteIssuerStatus, WriteRecord, WriteSecret};
        match self {
            Self::Cluster(
                Delete { preconditions, .. }
                | EmptyBackup { preconditions, .. }
                | ClusterEffect::UndoSecret { preconditions, .. }
                | PatchTarget { preconditions, .. }
                | WriteIssuerStatus { preconditions, .. },
            ) => Some(preconditions),
            Self::Cluster(WriteRecord { preconditions, .. } | WriteSecret { preconditions, .. }) => {
                preconditions.as_ref()
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClusterEffect {
    ReadNamespace(ArcStr),
    /// Checks, by its Lease, whether the install in this namespace is running.
    ReadInstall(ArcStr),
    ReadSecret(ObjectKey),
    /// Looks for the objects, annotated or not, that route these hosts.
    FindHosts {
        namespace: ArcStr,
        hosts: Vec<String>,
    },
    /// Reads an object from the API server again, since the cached copy is truncated or may be out of date.
    Reread(ObjectKey),
    /// Patches the record, or creates it if there are no preconditions.
    WriteRecord {
        key: ObjectKey,
        preconditions: Option<Preconditions>,
        record: Box<Record>,
        keys: KeyChange,
    },
    /// Creates an exposer. A live list first looks for other exposers on its path.
    CreateExposer {
        plan: Box<ExposerPlan>,
    },
    EnsureBackend {
        key: ObjectKey,
        form: BackendForm,
        style: Box<ExposerStyle>,
        /// Whether the watch shows the backend's Service. If not, the Service is created without being read first.
        exists: bool,
    },
    WriteSecret {
        key: ObjectKey,
        preconditions: Option<Preconditions>,
        from: Stored,
        /// The target that asks for the Secret, with its UID.
        /// The write is refused if that target is gone, since its namespace may have been deleted and created again.
        target: (ObjectKey, ArcStr),
        owner: Option<(ObjectKey, ArcStr)>,
        /// Whether the Secret was someone else's.
        /// It then keeps its owners, and is marked so that we never adopt a pair that they write.
        taken: bool,
        /// The labels, annotations and keystore to set. None if the Secret has none of ours and is to get none.
        options: Option<Box<SecretOptions>>,
        /// The other formats in which the Secret holds the pair. They are rewritten with it.
        formats: Vec<SecretFormat>,
    },
    /// Tries the keystore in a TLS Secret with its password, whose Secret no watch shows.
    CheckKeystore {
        key: ObjectKey,
        preconditions: Preconditions,
        options: Box<SecretOptions>,
        /// The last result for this version of the Secret. It stands unless the password's Secret has changed.
        last: Option<Box<KeystoreCheck>>,
    },
    /// Creates the Secret with no pair in it.
    CreatePlaceholder {
        key: ObjectKey,
        target: (ObjectKey, ArcStr),
    },
    /// Puts back what the Secret had before our last write.
    UndoSecret {
        key: ObjectKey,
        preconditions: Preconditions,
    },
    /// Copies the pair in a target or a Secret to a Secret of its own, in the namespace `into`.
    BackUp {
        from: ObjectKey,
        preconditions: Preconditions,
        into: ArcStr,
        /// The target for which the pair is to be overwritten.
        target: ObjectKey,
    },
    EmptyBackup {
        key: ObjectKey,
        preconditions: Preconditions,
    },
    /// Finds another target in the same namespace that has this host and holds this certificate.
    FindSibling {
        target: ObjectKey,
        host: String,
        fingerprint: String,
    },
    /// Finds a Route or a TLS Secret in the namespace that holds the certificate with this serial number.
    FindHolder {
        namespace: ArcStr,
        serial: String,
    },
    /// Lets the routers read this Secret.
    GrantRouter {
        secret: ObjectKey,
        uid: ArcStr,
    },
    /// Writes a target's TLS fields and our status. If `status` is None, our status is removed.
    PatchTarget {
        key: ObjectKey,
        preconditions: Preconditions,
        tls: TlsChange,
        status: StatusChange,
    },
    /// Makes a dry run of writing the pair to a Route or a Secret. `options` apply to a Secret.
    TryWrite {
        place: ObjectKey,
        from: Stored,
        options: Box<SecretOptions>,
    },
    WriteIssuerStatus {
        key: ObjectKey,
        preconditions: Preconditions,
        condition: IssuerCondition,
    },
    WriteEvent(Event),
    Delete {
        key: ObjectKey,
        preconditions: Preconditions,
    },
}

/// What happens to the secret part of a record. Keys never pass through the engine.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyChange {
    Keep,
    MakeNext(KeyAlgorithm),
    /// The next key becomes the current one, with this chain.
    Promote(ArcStr),
    /// Copy the record's certificate, and its key, from this Route or Secret.
    Adopt(ObjectKey),
    /// Copy the certificate with this serial number, and its key, so that it can be revoked after it has been replaced.
    /// It is the record's own, unless `held` names the Route or Secret that has it, and its fingerprint.
    KeepForRevocation {
        serial: String,
        held: Option<(ObjectKey, String)>,
    },
    /// Remove the copy that `KeepForRevocation` made under this serial number.
    DropRevoked(String),
    Erase,
}

/// Points to a certificate and key that are stored in a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub record: ObjectKey,
    pub preconditions: Preconditions,
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum StatusChange {
    Keep,
    Set(Box<Status>),
    Remove,
}

impl StatusChange {
    pub fn new_status(&self) -> Option<&Status> {
        if let Self::Set(status) = self { Some(status) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TlsChange {
    Keep,
    Inline(Stored),
    /// Like `Inline`, for a Route that has no `spec.tls` yet and so need not be read first.
    First(Stored),
    External(ArcStr),
    /// Point an object of the cluster's own at these Secrets.
    Switch(Vec<ArcStr>),
    /// Give a Route that has no `spec.tls` edge termination, with the router's default certificate.
    Edge,
    /// Put back what the Route had before our last write.
    Undo,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BackendForm {
    Endpoints(Replicas),
    Pod { thumbprint: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub subject: ObjectKey,
    pub uid: ArcStr,
    pub problem: Diagnostic,
    pub next_try: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CaRequest {
    /// Finds or registers the account. With `forgotten`, the CA is asked even if the Secret already names an account.
    OpenAccount {
        forgotten: bool,
    },
    PlaceOrder {
        names: Names,
        profile: Option<String>,
        replaces: Option<String>,
    },
    ReadOrder {
        url: String,
        authorizations: bool,
        /// The authorization URLs in our record. They are read too, since a CA may leave them out of an invalid order.
        recorded: Vec<String>,
    },
    Accept {
        challenge: String,
    },
    Deactivate {
        authorizations: Vec<String>,
    },
    Finalize {
        url: String,
        record: ObjectKey,
        preconditions: Preconditions,
    },
    Download {
        url: String,
        record: ObjectKey,
        preconditions: Preconditions,
    },
    /// Revokes a certificate. Its own key can sign the request, and so can the account if `by_account` is set.
    Revoke {
        serial: String,
        record: ObjectKey,
        preconditions: Preconditions,
        by_account: bool,
        reason: RevocationReason,
    },
    ReadAri {
        ari_id: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum DnsEffect {
    /// Asks DNS where the name's TXT value belongs.
    Locate {
        access: DnsAccess,
        name: String,
    },
    /// Proves the provider's credentials for that place, without writing.
    Confirm {
        access: DnsAccess,
        name: String,
        place: TxtPlace,
    },
    Add(TxtValue),
    Check(TxtValue),
    /// Asks the provider whether the change with this ID has reached all its servers.
    AskAbout(TxtValue, String),
    Remove(TxtValue),
    ReadCaa(CaaQuery),
}
