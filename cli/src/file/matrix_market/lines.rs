//! The lines, words and numbers of a text. It stays bytes, since comments come in any encoding.

use anyhow::{Context, Result, ensure};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines<'a> {
    rest: &'a [u8],
    /// Of the line that was read last, from 1.
    pub number: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text), number: 0 }
    }

    pub fn bytes_left(&self) -> usize {
        self.rest.len()
    }

    /// The next line that is not blank, trimmed.
    pub fn next_filled(&mut self) -> Option<&'a [u8]> {
        while !self.rest.is_empty() {
            let end = self.rest.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(self.rest.len());
            let (line, rest) = self.rest.split_at(end);
            self.rest = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
            self.number += 1;
            if let line @ [_, ..] = line.trim_ascii() {
                return Some(line);
            }
        }
        None
    }

    /// The next line that has something before its comment.
    pub fn next_data(&mut self) -> Option<&'a [u8]> {
        loop {
            if let line @ [_, ..] = self.next_filled()?.split(|&byte| byte == b'%').next()? {
                return Some(line);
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
