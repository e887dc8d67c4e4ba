//! The lines, words and numbers of a text. It stays bytes, since comments come in any encoding.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use crate::print;

/// Of the texts that are read, only a compressed one can fail.
pub const DAMAGED_GZIP: &str = "the gzip file is truncated or damaged";
/// Far more than any comment needs. Without a limit, a small compressed file could fill memory with one line.
const MOST_LINE_BYTES: usize = 16 << 20;

pub struct Lines<'a> {
    text: &'a mut dyn BufRead,
    line: Vec<u8>,
    /// Whether the last line ended in a carriage return, to which a line feed may still belong.
    after_return: bool,
    /// Of the line that was read last, from 1.
    pub number: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a mut dyn BufRead) -> Self {
        Self { text, line: Vec::new(), after_return: false, number: 0 }
    }

    /// The next line that is not blank, trimmed.
    pub fn next_filled(&mut self) -> Result<Option<&[u8]>> {
        self.next_with(<[u8]>::trim_ascii)
    }

    /// The next line that has something before its comment.
    pub fn next_data(&mut self) -> Result<Option<&[u8]>> {
        self.next_with(|line| line.split(|&byte| byte == b'%').next().unwrap_or_default().trim_ascii())
    }

    fn next_with(&mut self, part: impl Fn(&[u8]) -> &[u8]) -> Result<Option<&[u8]>> {
        while self.advance()? {
            if !part(&self.line).is_empty() {
                return Ok(Some(part(&self.line)));
            }
        }
        Ok(None)
    }

    /// Reads a line that ends in LF, CR LF or CR, and says whether there was one.
    fn advance(&mut self) -> Result<bool> {
        if self.after_return && self.text.fill_buf().context(DAMAGED_GZIP)?.starts_with(b"\n") {
            self.text.consume(1);
        }
        if self.text.fill_buf().context(DAMAGED_GZIP)?.is_empty() {
            return Ok(false);
        }
        self.number += 1;
        self.line.clear();
        loop {
            let buffer = self.text.fill_buf().context(DAMAGED_GZIP)?;
            let len = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(buffer.len());
            ensure!(
                self.line.len() + len <= MOST_LINE_BYTES,
                "the line is longer than {}",
                print::bytes(MOST_LINE_BYTES as u64)
            );
            self.line.extend_from_slice(&buffer[..len]);
            let line_end = buffer.get(len).copied();
            self.after_return = line_end == Some(b'\r');
            self.text.consume(len + usize::from(line_end.is_some()));
            if line_end.is_some() || len == 0 {
                return Ok(true);
            }
        }
    }
}

/// One word for each of `names`, then empty ones.
pub fn words<'a>(line: &'a [u8], names: &[&str]) -> Result<[&'a [u8]; 5]> {
    let mut found = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let words = std::array::from_fn(|_| found.next().unwrap_or_default());
    let count = words.iter().filter(|word| !word.is_empty()).count();
    ensure!(count == names.len() && found.next().is_none(), "expected `{}`, found {}", names.join(" "), quoted(line));
    Ok(words)
}

pub fn whole_number(word: &[u8]) -> Option<usize> {
    str::from_utf8(word).ok()?.parse().ok()
}

pub fn real_number(word: &[u8]) -> Result<f64> {
    // Fortran writes the exponent of a double with a D.
    let parse = |text: &str| text.parse().or_else(|_| text.replace(['D', 'd'], "e").parse()).ok();
    str::from_utf8(word).ok().and_then(parse).with_context(|| format!("{} is not a number", quoted(word)))
}

/// For messages: cut short, and with lookalikes such as a no-break space made visible.
pub fn quoted(text: &[u8]) -> String {
    const MOST_BYTES: usize = 60;
    let shown = text[..text.len().min(MOST_BYTES)].escape_ascii();
    format!("`{shown}{}`", if text.len() > MOST_BYTES { "..." } else { "" })
}
