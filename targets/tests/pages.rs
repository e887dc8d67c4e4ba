//! Code pages as the system sees them. This is the only test in its process, so nothing else maps any.

#![cfg(target_os = "linux")]

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Builder, Int};
use foldsmith_targets::{Isa, Module};
use region::{Protection, Region};

fn mappings(with: Protection) -> Vec<Region> {
    let all = region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().map(Result::unwrap);
    all.filter(|mapping| mapping.protection().contains(with)).collect()
}

fn executable_bytes() -> usize {
    mappings(Protection::EXECUTE).iter().map(Region::len).sum()
}

#[test]
fn code_is_not_writable_and_goes_with_its_module() {
    for target in Isa::on_host() {
        let mut b = Builder::new(target.isa().capabilities());
        let pointer = b.argument(0);
        let (at, value) = (b.in_register(pointer), b.splat(Int::Known(42), Type::I64, 1));
        b.store_whole(at, value);
        let programs = vec![b.finish()];
        let code_bytes = if target.isa() == Isa::Interpreter { 0 } else { region::page::size() };

        let (before, writable_before) = (executable_bytes(), mappings(Protection::WRITE_EXECUTE));
        let module = Module::new(target, programs).unwrap();
        let mut found = 0i64;
        // SAFETY: the kernel stores one integer.
        unsafe { module.call(0, &[(&raw mut found).expose_provenance() as i64]) };
        assert_eq!(found, 42);
        assert_eq!(executable_bytes() - before, code_bytes, "{target:?}");
        assert_eq!(mappings(Protection::WRITE_EXECUTE), writable_before, "{target:?}");

        drop(module);
        assert_eq!(executable_bytes(), before, "{target:?}");
    }
}
