//! The `hotswap` command, and the containers that it reads and writes.

mod bundles;
mod command;
mod diff;
mod fixtures;
mod hosts;
mod kpack;
mod scratch;
mod trees;
mod verify;
mod wheels;
