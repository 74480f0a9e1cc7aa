//! WindowedAverage: `hopping` says which windows there are, `latest` keeps the readings, `corrections` keeps
//! track of closed windows that changed, and `average` decides when each goes out.

mod average;
mod corrections;
mod hopping;
mod latest;

pub(crate) use average::WindowedAverage;
