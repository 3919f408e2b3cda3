//! The verifier passes good outputs, and catches outputs that are broken on purpose.

mod broken_code;
mod broken_seams;
mod broken_tables;
mod corpus;
mod inputs;
mod output;
