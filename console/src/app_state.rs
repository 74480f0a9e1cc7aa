//! What every route is given.

use std::sync::Arc;

use axum::http::HeaderMap;
use swale_log::Log;
use swale_service::{Stop, Tokens, bearer};

use crate::console::Console;

#[derive(Clone)]
pub(crate) struct AppState {
    pub(crate) console: Console,
    /// Where overrides, acknowledgements and silences are written. None for a replay.
    pub(crate) log: Option<Arc<dyn Log>>,
    pub(crate) stop: Stop,
    pub(crate) readers: Option<Tokens>,
    pub(crate) commanders: Option<Tokens>,
    pub(crate) is_private: bool,
}

impl AppState {
    /// The name of the request's command token, or `local` where this machine's user needs none.
    pub(crate) fn commander(&self, headers: &HeaderMap) -> Option<String> {
        match &self.commanders {
            Some(tokens) => tokens.name(bearer(headers)),
            None => self.is_private.then(|| "local".into()),
        }
    }

    pub(crate) fn may_command(&self, headers: &HeaderMap) -> bool {
        self.commander(headers).is_some()
    }
}
