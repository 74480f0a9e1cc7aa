//! The list of tokens that speak only for their own nodes. `swale token` and the operator write such lists, and the
//! gateway reads them. A list holds hashes, so a copy of it lets nobody in.

mod folder;
mod format;
mod hash;
mod list;

pub use folder::{AGENTS_FILE, DEVICES_FILE, edit_in_folder, replace_file};
pub use format::MAX_SECRET_BYTES;
pub use hash::{Hash, Salt};
pub use list::{DeviceList, Entry, NewToken, Scope};
