//! Kubernetes objects to and from the model. Pure conversion: nothing here does I/O.

mod admission;
pub mod altered;
pub mod annotations;
pub mod apply;
pub mod backend;
pub mod backup;
pub mod crd;
pub mod event;
pub mod exposers;
pub mod issuer;
pub mod issuer_fields;
pub mod list;
pub mod lock;
mod manifest;
pub mod offline;
pub mod pem;
mod pool;
mod read;
mod reader;
pub mod record;
pub mod record_size;
mod resource;
mod roles;
pub mod secret;
mod secret_marks;
pub mod status;
mod strict;
pub mod targets;
pub mod yaml;

pub use self::manifest::*;
pub use self::reader::Reader;
pub use self::resource::*;
pub use self::roles::*;
