//! One text as a stored record. Whatever is read must be written so that it reads the same again.
#![no_main]

use route_acme::model::Record;

libfuzzer_sys::fuzz_target!(|stored: &str| {
    if let Ok(record) = serde_json::from_str::<Record>(stored) {
        record.key();
        assert_eq!(serde_json::from_str::<Record>(&serde_json::to_string(&record).unwrap()).unwrap(), record);
    }
});
