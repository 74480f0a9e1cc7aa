//! The routes under `/api/v1`. `routes` lists them, and generates `openapi.json` and the dashboard's `types.d.ts`
//! from their handlers' types. The doc comments of those types are therefore read by the API's users.

mod activity;
mod actuators;
mod alerts;
mod device_states;
mod events;
mod extract;
mod failure;
mod groups;
mod health;
mod metrics;
mod nodes;
mod pipeline;
mod reports;
mod responses;
mod routes;
mod safeguards;
mod schedules;
mod series;
mod trials;

pub(crate) use failure::Failure;
pub(crate) use reports::Shelf;
pub(crate) use routes::router;
