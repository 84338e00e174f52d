//! The file that `restore` reads.

#![no_main]

use route_acme::api::backup_file::{self, Backup};
use route_acme::api::record;
use route_acme::engine::policy::restore;
use route_acme::model::Time;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Backup::read(bytes);
    // No mutation keeps the checksum, so the content is also tried without its envelope.
    let Ok(backup) = serde_json::from_slice::<Backup>(bytes) else { return };
    let Ok(backup) = Backup::read(&backup.write().expect("JSON")) else { return };
    for secret in &backup.secrets {
        if let Ok(stored) = record::read(&backup_file::manifest(secret)).content {
            restore::decide(stored.clone(), Some(stored), &"uid".into(), Time::default());
        }
    }
});
