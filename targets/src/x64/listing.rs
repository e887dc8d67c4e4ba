//! Listings, from a disassembler that shares nothing with the emitter.

use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::MachineCode;

pub(crate) fn disassemble(code: &MachineCode, kernel: usize) -> String {
    let range = code.kernels[kernel].clone();
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);

    let mut listing = String::new();
    for instruction in Decoder::with_ip(64, &code.bytes[range.clone()], range.start as u64, DecoderOptions::NONE) {
        let _ = write!(listing, "{:6x}  ", instruction.ip());
        formatter.format(&instruction, &mut listing);
        listing.push('\n');
    }
    listing
}
