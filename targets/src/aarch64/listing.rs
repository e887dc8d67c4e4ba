//! Listings, from a disassembler that shares nothing with the emitter.

use std::fmt::Write;

use capstone::Capstone;
use capstone::arch::BuildsCapstone;
use capstone::arch::arm64::ArchMode;

use crate::MachineCode;

pub(crate) fn disassemble(code: &MachineCode, kernel: usize) -> String {
    let capstone = Capstone::new().arm64().mode(ArchMode::Arm).build().expect("capstone is built with arm64");
    let range = code.kernels[kernel].clone();
    let mut listing = String::new();
    for (address, word) in range.clone().step_by(4).zip(code.bytes[range].chunks(4)) {
        let decoded = capstone.disasm_all(word, address as u64).ok();
        let text = decoded
            .as_ref()
            .and_then(|insts| insts.first())
            .and_then(|inst| Some(format!("{} {}", inst.mnemonic()?, inst.op_str()?)));
        let _ = writeln!(listing, "{address:6x}  {}", text.as_deref().map_or("(invalid)", str::trim_end));
    }
    listing
}
