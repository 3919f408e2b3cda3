//! Names taken from a file.

use std::fmt::{self, Write};

/// Bytes from a file that are meant as text, such as a symbol name.
///
/// `Display` escapes control characters and invalid UTF-8, so the text cannot forge a log line or
/// drive a terminal.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Text<'a>(pub &'a [u8]);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '\\' | '\'' | '"' => f.write_char(c)?,
                    _ => write!(f, "{}", c.escape_debug())?,
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

impl serde::Serialize for Text<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn escapes_what_could_drive_a_terminal() {
        assert_eq!(Text(b"k\x1b[2J\n\xff").to_string(), r"k\u{1b}[2J\n\xff");
        assert_eq!(Text("größe<'a'>".as_bytes()).to_string(), "größe<'a'>");
    }
}
