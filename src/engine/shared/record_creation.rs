//! Whether a new record can be created. While a quota or a policy refuses that, an order would be wasted,
//! so a certificate creates its record before it orders. Otherwise that write is saved.

use crate::model::{Failure, Outcome};

#[derive(Default)]
pub struct RecordCreation {
    refused: bool,
}

impl RecordCreation {
    pub fn note(&mut self, outcome: &Outcome) {
        self.refused = outcome.is_err() && (self.refused || matches!(outcome, Err(Failure::Refused(_))));
    }

    pub fn is_refused(&self) -> bool {
        self.refused
    }
}
