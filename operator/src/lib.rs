//! Turns the plan into topics, Deployments and status.
