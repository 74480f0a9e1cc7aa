//! OpenAPI documents and TypeScript types, from routes and their Rust types.
//!
//! An [`Operation`] describes one method of one path, and a [`Route`] takes most of that from its handler's signature.
//! A server's tests turn the operations into a [`document`], and keep the file that it serves current.
//!
//! The schemas come from schemars, as the CRDs' do. Aide would do the rest, but its stable release needs schemars 0.9.

mod document;
mod operation;
mod route;
mod typescript;

pub use document::{assert_current, document};
pub use operation::{Answer, Content, Operation};
pub use route::{Input, Output, Route};
pub use typescript::typescript;
