//! Tables, arrays, JSON and notes.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use comfy_table::{CellAlignment, Table, presets};
use serde::{Serialize, Serializer};

/// A longer result shows only the ends of each axis.
const MOST_VALUES_IN_FULL: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;

/// Where a command's findings go, and in which form.
pub struct Report {
    out: BufWriter<StdoutLock<'static>>,
    pub json: bool,
    /// Whether a write has found stdout without a reader.
    pub is_unread: bool,
}

impl Report {
    pub fn new(json: bool) -> Self {
        Self { out: BufWriter::new(io::stdout().lock()), json, is_unread: false }
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> io::Result<()> {
        write(&mut self.out).inspect_err(|error| self.is_unread |= error.kind() == io::ErrorKind::BrokenPipe)
    }

    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        self.write(|out| writeln!(out, "{text}"))
    }

    pub fn object(&mut self, object: &impl Serialize) -> io::Result<()> {
        self.write(|out| Ok(serde_json::to_writer(out, object)?))?;
        self.line("")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.write(|out| out.flush())
    }

    /// `numeric` lists the columns to align on the right.
    pub fn table(&mut self, rows: impl IntoIterator<Item = Vec<String>>, numeric: &[usize]) -> io::Result<()> {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| escape(&cell))));
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if numeric.contains(&index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.line(table.trim_fmt())
    }
}

/// Writes a line to stderr. With stderr closed there is nobody to tell, so the work goes on.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape(&text.to_string()));
}

/// Names from files must not move the cursor or break a row.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn shape(shape: &[usize]) -> String {
    if shape.is_empty() { "scalar".into() } else { join(shape, "x") }
}

/// Nested brackets around `element` of each row-major index.
pub fn array(shape: &[usize], element: &dyn Fn(usize) -> String) -> String {
    if shape.contains(&0) {
        return "[]".into();
    }
    nested(shape, element, 0, 1, shape.iter().product::<usize>() > MOST_VALUES_IN_FULL)
}

fn nested(shape: &[usize], element: &dyn Fn(usize) -> String, outer: usize, depth: usize, shortened: bool) -> String {
    let Some((&len, inner)) = shape.split_first() else { return element(outer) };
    let item = |index: usize| nested(inner, element, outer * len + index, depth + 1, shortened);
    let items: Vec<_> = if shortened && len > 2 * SHOWN_AT_EACH_END {
        (0..SHOWN_AT_EACH_END).map(item).chain(["...".into()]).chain((len - SHOWN_AT_EACH_END..len).map(item)).collect()
    } else {
        (0..len).map(item).collect()
    };
    let separator = if inner.is_empty() { ", ".into() } else { format!(",\n{:depth$}", "") };
    format!("[{}]", items.join(&separator))
}

pub fn bytes(count: u64) -> String {
    let power = (count.max(1).ilog2() / 10).min(6);
    let unit = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    format!("{:.*} {unit}", usize::from(power > 0), count as f64 / (1u64 << (10 * power)) as f64)
}

/// Writes an iterator as a JSON array, so that its items are never held together.
pub fn streamed(items: impl Iterator<Item: Serialize>) -> impl Serialize {
    struct Streamed<I>(RefCell<I>);
    impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(&mut *self.0.borrow_mut())
        }
    }
    Streamed(RefCell::new(items))
}
