//! Recordings that are very large or damaged, through the whole report.

#![allow(clippy::disallowed_types, clippy::disallowed_macros, clippy::disallowed_methods)]
#![allow(clippy::unwrap_used)]

mod budget;
mod corpus;
mod damage;
mod growth;
mod pipeline;
