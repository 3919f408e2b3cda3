//! What a caller can choose about a rewrite.

use std::num::NonZeroUsize;

use crate::Families;

/// The settings of one rewrite. The default is what A0 needs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// The families to apply.
    pub families: Families,
    /// The most threads to use; `None` means one per available core. The output does not depend on it.
    pub jobs: Option<NonZeroUsize>,
    /// How much of the output is checked before it is returned.
    pub verification: Verification,
}

/// How much of its own output a rewrite checks. A finding refuses the object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Verification {
    /// No trigger is left, and entries and branch targets are sound.
    #[default]
    Quick,
    /// Everything that `hotswap verify` checks.
    Full,
}
