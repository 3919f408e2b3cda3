//! What instructions do. Those not named in these files go to [`opaque`].

mod alu;
mod compare;
mod control;
mod convert;
mod lanes;
mod lds;
mod matrix;
mod opaque;
mod registers;
mod scalar;
mod tensor;
mod transfer;
mod valu;
mod vector;
mod vmem;
