//! Buffers as arrays of words or of vectors of words, and accesses to them.

use std::fmt::Write;

use super::{Printer, emit, number};
use crate::ir::{Access, Atomic, Inst, Kernel, Reg};

/// How one of a kernel's buffers is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// The bindings that it takes. Each has at least one element.
    pub windows: usize,
    /// A power of two: the distance from one to the next, if there are several.
    pub window_bytes: usize,
    /// Whether it starts some units into the first, which the uniform buffer counts.
    pub skips: bool,
    /// `read_write`, which a buffer also needs if another part of its allocation is written.
    pub is_writable: bool,
}

impl View {
    /// One binding from the buffer's start, which may share its allocation with any other.
    pub const WHOLE: Self = Self { windows: 1, window_bytes: 0, skips: false, is_writable: true };
}

/// For each buffer, the size of its array's elements: that of its narrowest access, and at least a word.
pub fn element_bytes(kernel: &Kernel) -> Vec<usize> {
    let mut narrowest = vec![None; kernel.buffers.len()];
    kernel.visit(|inst| {
        if let Inst::Load { access, .. } | Inst::Store { access, .. } = inst {
            narrowest[access.buffer] = Some(access.bytes.min(narrowest[access.buffer].unwrap_or(16)));
        }
    });
    narrowest.into_iter().map(|bytes| bytes.unwrap_or(4).max(4)).collect()
}

impl Printer<'_> {
    /// Declares each buffer, with functions that reach an element in the right window. Returns the number of
    /// bindings, and statements that keep the unused ones in an automatic layout.
    pub(super) fn declare_buffers(&self, text: &mut String) -> (usize, String) {
        let mut is_atomic: Vec<bool> = self.kernel.buffers.iter().map(|buffer| buffer.atomic.is_some()).collect();
        self.kernel.visit(|inst| {
            if let Inst::Store { access, .. } = inst {
                is_atomic[access.buffer] |= access.bytes < 4;
            }
        });
        let (mut mentions, mut functions) = (Vec::new(), String::new());
        for (buffer, view) in self.views.iter().enumerate() {
            let (bytes, is_atomic) = (self.element_bytes[buffer], is_atomic[buffer]);
            let value = if bytes == 4 { "u32".to_owned() } else { format!("vec{}<u32>", bytes / 4) };
            let element = if is_atomic { "atomic<u32>" } else { &value };
            let mode = if view.is_writable { "read_write" } else { "read" };
            for window in 0..view.windows {
                let (binding, name) = (mentions.len(), format!("buffer{buffer}_{window}"));
                let _ = writeln!(text, "@group(0) @binding({binding}) var<storage, {mode}> {name}: array<{element}>;");
                mentions.push(format!("_ = &{name};"));
            }

            // `#` stands for the element.
            let mut define = |name: &str, rest: &str, statement: &str| {
                let _ = writeln!(functions, "fn {name}{buffer}(window: u32, at: u32{rest} {{");
                for window in 0..view.windows {
                    let statement = statement.replace('#', &format!("buffer{buffer}_{window}[at]"));
                    let _ = match view.windows - window {
                        1 => writeln!(functions, "  {statement}\n}}"),
                        _ => writeln!(functions, "  if window == {window}u {{ {statement} }}"),
                    };
                }
            };
            let (load, store) = match self.kernel.buffers[buffer].atomic {
                Some(Atomic::Counts) => ("return atomicAdd(&#, 1u);", "return;"),
                Some(Atomic::KeepsLeast) => ("return atomicLoad(&#);", "atomicMin(&#, value); return;"),
                None if is_atomic => ("return atomicLoad(&#);", "atomicStore(&#, value); return;"),
                None => ("return #;", "# = value; return;"),
            };
            define("load", &format!(") -> {value}"), load);
            if self.kernel.buffers[buffer].is_written {
                define("store", &format!(", value: {value})"), store);
            }
            if is_atomic {
                // Other threads may be writing the rest of the word.
                define("insert", ", mask: u32, bits: u32)", "atomicAnd(&#, ~mask); atomicOr(&#, bits & mask); return;");
            }
        }
        text.push_str(&functions);
        (mentions.len(), mentions.join(" "))
    }

    /// The units from the start of the first window, in the type of the index.
    fn units(&self, access: &Access) -> String {
        let Access { buffer, index, offset, .. } = *access;
        let earlier = self.views[..buffer].iter().filter(|view| view.skips).count();
        let skip = number(self.first_word(self.kernel.parameters.len()) + earlier);
        let ty = self.kernel.registers[index];
        if self.views[buffer].skips {
            format!("(r{index} + {ty}({skip}) + {offset})")
        } else {
            format!("(r{index} + {offset})")
        }
    }

    /// The window of the access's first element, and its place in that.
    fn locate(&self, access: &Access) -> (String, String) {
        let (view, bytes) = (self.views[access.buffer], self.element_bytes[access.buffer]);
        let (unit, units) = (self.kernel.buffers[access.buffer].unit, self.units(access));
        // An access is at least a unit, so an element is too.
        let shift = (bytes / unit).ilog2();
        if view.windows == 1 {
            return ("0u".to_owned(), format!("u32({units} >> {shift}u)"));
        }
        let window = format!("u32({units} >> {}u)", (view.window_bytes / unit).ilog2());
        (window, format!("(u32({units} >> {shift}u) & {:#x}u)", view.window_bytes / bytes - 1))
    }

    /// The first bit of a narrow access in its word.
    fn first_bit(&self, access: &Access) -> String {
        format!("((u32({}) * {}u) & 31u)", self.units(access), 8 * self.kernel.buffers[access.buffer].unit)
    }

    pub(super) fn load(&mut self, words: &[Reg], access: &Access) {
        let (buffer, (mut window, mut at)) = (access.buffer, self.locate(access));
        // Reading the first element in place of none needs no branch, so all of a thread's loads can be in flight.
        if let Some(guard) = access.guard {
            [window, at] = [window, at].map(|part| format!("select(0u, {part}, r{guard})"));
        }
        if access.bytes < 4 {
            let (first_bit, mask) = (self.first_bit(access), (1u32 << (8 * access.bytes)) - 1);
            return emit!(self, "let r{} = (load{buffer}({window}, {at}) >> {first_bit}) & {mask:#x}u;", words[0]);
        }
        for (element, words) in words.chunks(self.element_bytes[buffer] / 4).enumerate() {
            let (first, value) = (words[0], format!("load{buffer}({window}, {at} + {element}u)"));
            if words.len() == 1 {
                emit!(self, "let r{first} = {value};");
            } else {
                let parts = words.iter().enumerate().map(|(part, word)| format!(" let r{word} = v{first}[{part}];"));
                emit!(self, "let v{first} = {value};{}", parts.collect::<String>());
            }
        }
    }

    pub(super) fn store(&mut self, words: &[Reg], access: &Access) {
        let (buffer, (window, at)) = (access.buffer, self.locate(access));
        let store = |(element, words): (usize, &[Reg])| {
            if access.bytes < 4 {
                let (first_bit, mask) = (self.first_bit(access), (1u32 << (8 * access.bytes)) - 1);
                return format!(
                    "insert{buffer}({window}, {at}, {mask:#x}u << {first_bit}, r{} << {first_bit});",
                    words[0]
                );
            }
            let list = words.iter().map(|word| format!("r{word}")).collect::<Vec<_>>().join(", ");
            let value = if words.len() == 1 { list } else { format!("vec{}({list})", words.len()) };
            format!("store{buffer}({window}, {at} + {element}u, {value});")
        };
        let stores = words.chunks(self.element_bytes[buffer] / 4).enumerate().map(store).collect::<Vec<_>>().join(" ");
        match access.guard {
            Some(guard) => emit!(self, "if r{guard} {{ {stores} }}"),
            None => emit!(self, "{stores}"),
        }
    }
}
