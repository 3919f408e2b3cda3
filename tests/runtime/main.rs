//! The library under the real HSA runtime, on simulated GPUs.

mod abi;
mod agents;
mod controls;
mod corpus;
mod doctor;
mod fixtures;
mod guest;
mod launch;
mod routes;
mod threads;
mod toggles;
