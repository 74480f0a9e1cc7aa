//! Swale's resources, their validation, and the plan.
