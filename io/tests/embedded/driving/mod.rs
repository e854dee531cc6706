//! A producer whose host runs its turns, under faults and with each of its features.

mod descriptor;
mod ending;
mod features;
mod waiting;

const NO_LINGER: (&str, &str) = ("linger.ms", "0");
