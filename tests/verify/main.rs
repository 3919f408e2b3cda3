//! The verifier passes good outputs, and catches outputs that are broken on purpose.

mod corpus;
