//! Assembly text.

use std::fmt;

use super::{Inst, Value};

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.op().name())?;
        for (position, operand) in self.operands().enumerate() {
            f.write_str(if position == 0 { " " } else { ", " })?;
            match operand.value {
                Value::Vgpr { index, .. } => write!(f, "v{index}")?,
                Value::Scalar(register) => write!(f, "s{}", register.0)?,
                other => write!(f, "{other:?}")?,
            }
        }
        Ok(())
    }
}
