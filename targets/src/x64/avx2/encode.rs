//! VEX forms of the shared mnemonics. dynasm needs each form spelled out, which these macros do.

use super::Width;
use super::by_hand::{Opcode, VPSRLQ, vex};
use crate::x64::assembler::{Assembler, Source, x64};
use crate::x64::mnemonic::{ByImmediate, One, Two};

/// One instruction with a `Source` between the given operands, as a register of `$class` or as `$size` of memory.
macro_rules! with_source {
    ($asm:ident, [$($before:tt)*], $source:expr, $class:ident $size:ident, [$($after:tt)*]) => {
        match $source {
            Source::Register(register) => x64!($asm; $($before)*, $class(register) $($after)*),
            Source::Memory { base, offset } => x64!($asm; $($before)*, $size [Rq(base) + offset] $($after)*),
            Source::Constant(label) => x64!($asm; $($before)*, $size [=>label] $($after)*),
        }
    };
}
pub(super) use with_source;

/// An instruction in the given width, in which `V` is the register class and `@` marks a `Source`.
macro_rules! in_width {
    ($asm:ident, $width:expr, $name:ident $(V($register:expr)),+, @$source:expr $(, V($last:expr))?) => {
        match $width {
            Width::Xmm => with_source!($asm, [$name $(Rx($register)),+], $source, Rx OWORD, [$(, Rx($last))?]),
            Width::Ymm => with_source!($asm, [$name $(Ry($register)),+], $source, Ry YWORD, [$(, Ry($last))?]),
        }
    };
}
pub(super) use in_width;

macro_rules! encoders {
    (
        two: $($two:ident $two_name:ident),*;
        double_fma: $($fma:ident $fma_opcode:literal),*;
        one: $($one:ident $one_name:ident $xmm_size:ident $ymm_class:ident $ymm_size:ident),*;
        far_widening: $($far:ident $far_name:ident $far_size:ident $opcode:literal),*;
        by_immediate: $($by:ident $by_name:ident),*;
    ) => {
        pub(super) fn two(asm: &mut Assembler, op: Two, width: Width, dst: u8, a: u8, b: Source) {
            match op {
                $(Two::$two => in_width!(asm, width, $two_name V(dst), V(a), @b),)*
                $(Two::$fma => vex(asm, Opcode { map: 2, has_prefix_66: true, has_w: true, byte: $fma_opcode }, width, [dst, a], b, None),)*
                _ => unreachable!("{op:?} is only for AVX-512"),
            }
        }

        pub(super) fn one(asm: &mut Assembler, op: One, width: Width, dst: u8, a: Source) {
            match (op, width) {
                $((One::$one, Width::Xmm) => with_source!(asm, [$one_name Rx(dst)], a, Rx $xmm_size, []),
                (One::$one, Width::Ymm) => with_source!(asm, [$one_name Ry(dst)], a, $ymm_class $ymm_size, []),)*
                $((One::$far, Width::Xmm) => with_source!(asm, [$far_name Rx(dst)], a, Rx $far_size, []),
                (One::$far, Width::Ymm) => vex(asm, Opcode { map: 2, has_prefix_66: true, has_w: false, byte: $opcode }, width, [dst, 0], a, None),)*
                _ => unreachable!("{op:?} is only for AVX-512"),
            }
        }

        pub(super) fn by_immediate(asm: &mut Assembler, op: ByImmediate, width: Width, dst: u8, a: u8, immediate: u8) {
            match (op, width) {
                (ByImmediate::Vpsrlq, _) => vex(asm, VPSRLQ, width, [2, dst], Source::Register(a), Some(immediate)),
                $((ByImmediate::$by, Width::Xmm) => x64!(asm; $by_name Rx(dst), Rx(a), immediate as i8),
                (ByImmediate::$by, Width::Ymm) => x64!(asm; $by_name Ry(dst), Ry(a), immediate as i8),)*
                _ => unreachable!("{op:?} is only for AVX-512"),
            }
        }
    };
}

encoders! {
    two:
        Vaddps vaddps, Vaddpd vaddpd, Vsubps vsubps, Vsubpd vsubpd, Vmulps vmulps, Vmulpd vmulpd, Vdivps vdivps,
        Vdivpd vdivpd, Vminps vminps, Vminpd vminpd, Vmaxps vmaxps, Vmaxpd vmaxpd, Vandps vandps, Vorps vorps,
        Vxorps vxorps, Vpand vpand, Vpor vpor, Vpxor vpxor, Vpaddb vpaddb, Vpaddw vpaddw, Vpaddd vpaddd,
        Vpaddq vpaddq, Vpsubb vpsubb, Vpsubw vpsubw, Vpsubd vpsubd, Vpsubq vpsubq, Vpmullw vpmullw, Vpmulld vpmulld,
        Vpmuludq vpmuludq, Vphaddd vphaddd, Vpminsb vpminsb, Vpminsw vpminsw, Vpminsd vpminsd, Vpminub vpminub,
        Vpminuw vpminuw, Vpminud vpminud, Vpmaxsb vpmaxsb, Vpmaxsw vpmaxsw, Vpmaxsd vpmaxsd, Vpmaxub vpmaxub,
        Vpmaxuw vpmaxuw, Vpmaxud vpmaxud, Vpcmpeqb vpcmpeqb, Vpcmpeqw vpcmpeqw, Vpcmpeqd vpcmpeqd,
        Vpcmpeqq vpcmpeqq, Vpcmpgtb vpcmpgtb, Vpcmpgtw vpcmpgtw, Vpcmpgtd vpcmpgtd, Vpcmpgtq vpcmpgtq,
        Vfmadd132ps vfmadd132ps, Vfmadd213ps vfmadd213ps,
        Vfmadd231ps vfmadd231ps, Vpshufb vpshufb, Vpunpcklbw vpunpcklbw,
        Vpunpcklwd vpunpcklwd, Vunpcklps vunpcklps, Vunpcklpd vunpcklpd, Vpunpckhbw vpunpckhbw,
        Vpunpckhwd vpunpckhwd, Vunpckhps vunpckhps, Vunpckhpd vunpckhpd;
    double_fma:
        Vfmadd132pd 0x98, Vfmadd213pd 0xa8, Vfmadd231pd 0xb8;
    one:
        Vmovups vmovups OWORD Ry YWORD, Vsqrtps vsqrtps OWORD Ry YWORD, Vsqrtpd vsqrtpd OWORD Ry YWORD,
        Vpabsb vpabsb OWORD Ry YWORD, Vpabsw vpabsw OWORD Ry YWORD, Vpabsd vpabsd OWORD Ry YWORD,
        Vcvtdq2ps vcvtdq2ps OWORD Ry YWORD, Vcvtdq2pd vcvtdq2pd QWORD Rx OWORD, Vcvtps2pd vcvtps2pd QWORD Rx OWORD,
        Vcvtph2ps vcvtph2ps QWORD Rx OWORD, Vpmovsxbw vpmovsxbw QWORD Rx OWORD, Vpmovsxwd vpmovsxwd QWORD Rx OWORD, Vpmovsxdq vpmovsxdq QWORD Rx OWORD, Vpmovzxbw vpmovzxbw QWORD Rx OWORD, Vpmovzxwd vpmovzxwd QWORD Rx OWORD, Vpmovzxdq vpmovzxdq QWORD Rx OWORD, Vpbroadcastb vpbroadcastb BYTE Rx BYTE,
        Vpbroadcastw vpbroadcastw WORD Rx WORD, Vpbroadcastd vpbroadcastd DWORD Rx DWORD,
        Vpbroadcastq vpbroadcastq QWORD Rx QWORD;
    far_widening:
        Vpmovsxbd vpmovsxbd DWORD 0x21, Vpmovsxbq vpmovsxbq WORD 0x22, Vpmovsxwq vpmovsxwq DWORD 0x24,
        Vpmovzxbd vpmovzxbd DWORD 0x31, Vpmovzxbq vpmovzxbq WORD 0x32, Vpmovzxwq vpmovzxwq DWORD 0x34;
    by_immediate:
        Vpsllw vpsllw, Vpslld vpslld, Vpsllq vpsllq, Vpsrlw vpsrlw, Vpsrld vpsrld, Vpsraw vpsraw,
        Vpsrad vpsrad, Vpshufd vpshufd;
}
