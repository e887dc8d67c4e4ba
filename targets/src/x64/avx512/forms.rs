//! The opcodes, in the notation of Intel's manual, each with the size of its memory operand.

use super::encode::Access::{self, Bytes, Part};
use super::encode::{Binary, Form, Map, Opcode, Outward, Prefix, ShiftForm, Unary, W};
use crate::x64::mnemonic::{ByImmediate, One, Two};

const WHOLE: Access = Part(1);

macro_rules! form {
    ($prefix:ident $map:ident $w:ident $byte:literal, $access:expr) => {
        Form::new(Opcode(Prefix::$prefix, Map::$map, W::$w, $byte), $access)
    };
}

/// A function from shared mnemonics to their forms, and a list of those for the tests.
macro_rules! shared {
    (
        fn $function:ident($mnemonic:ident) -> $shape:ident, listed in $list:ident;
        $($name:ident: $prefix:ident $map:ident $w:ident $byte:literal, $access:expr;)*
    ) => {
        pub(super) fn $function(op: $mnemonic) -> Form<$shape> {
            #[allow(unreachable_patterns)]
            match op {
                $($mnemonic::$name => form!($prefix $map $w $byte, $access),)*
                _ => unreachable!("{op:?} is only for AVX2"),
            }
        }

        #[cfg(test)]
        pub(super) const $list: &[$mnemonic] = &[$($mnemonic::$name),*];
    };
}

/// Constants for the forms that only AVX-512 uses, and a list of them for the tests. Each name starts with its mnemonic.
macro_rules! own {
    (
        $shape:ident, listed in $list:ident;
        $($name:ident: $prefix:ident $map:ident $w:ident $byte:literal, $access:expr;)*
    ) => {
        $(pub(super) const $name: Form<$shape> = form!($prefix $map $w $byte, $access);)*

        #[cfg(test)]
        pub(super) const $list: &[(&str, Form<$shape>)] = &[$((stringify!($name), $name)),*];
    };
}

shared! {
    fn two(Two) -> Binary, listed in TWOS;
    Vaddps: NP M0F W0 0x58, WHOLE;                            Vaddpd: P66 M0F W1 0x58, WHOLE;
    Vsubps: NP M0F W0 0x5c, WHOLE;                            Vsubpd: P66 M0F W1 0x5c, WHOLE;
    Vmulps: NP M0F W0 0x59, WHOLE;                            Vmulpd: P66 M0F W1 0x59, WHOLE;
    Vdivps: NP M0F W0 0x5e, WHOLE;                            Vdivpd: P66 M0F W1 0x5e, WHOLE;
    Vminps: NP M0F W0 0x5d, WHOLE;                            Vminpd: P66 M0F W1 0x5d, WHOLE;
    Vmaxps: NP M0F W0 0x5f, WHOLE;                            Vmaxpd: P66 M0F W1 0x5f, WHOLE;
    Vandps: NP M0F W0 0x54, WHOLE;                            Vorps: NP M0F W0 0x56, WHOLE;
    Vxorps: NP M0F W0 0x57, WHOLE;                            Vpand: P66 M0F W0 0xdb, WHOLE;
    Vpor: P66 M0F W0 0xeb, WHOLE;                             Vpxor: P66 M0F W0 0xef, WHOLE;
    Vpaddb: P66 M0F W0 0xfc, WHOLE;                           Vpaddw: P66 M0F W0 0xfd, WHOLE;
    Vpaddd: P66 M0F W0 0xfe, WHOLE;                           Vpaddq: P66 M0F W1 0xd4, WHOLE;
    Vpsubb: P66 M0F W0 0xf8, WHOLE;                           Vpsubw: P66 M0F W0 0xf9, WHOLE;
    Vpsubd: P66 M0F W0 0xfa, WHOLE;                           Vpsubq: P66 M0F W1 0xfb, WHOLE;
    Vpmullw: P66 M0F W0 0xd5, WHOLE;                          Vpmulld: P66 M0F38 W0 0x40, WHOLE;
    Vpmullq: P66 M0F38 W1 0x40, WHOLE;                        Vpminsb: P66 M0F38 W0 0x38, WHOLE;
    Vpminsw: P66 M0F W0 0xea, WHOLE;                          Vpminsd: P66 M0F38 W0 0x39, WHOLE;
    Vpminsq: P66 M0F38 W1 0x39, WHOLE;                        Vpminub: P66 M0F W0 0xda, WHOLE;
    Vpminuw: P66 M0F38 W0 0x3a, WHOLE;                        Vpminud: P66 M0F38 W0 0x3b, WHOLE;
    Vpminuq: P66 M0F38 W1 0x3b, WHOLE;                        Vpmaxsb: P66 M0F38 W0 0x3c, WHOLE;
    Vpmaxsw: P66 M0F W0 0xee, WHOLE;                          Vpmaxsd: P66 M0F38 W0 0x3d, WHOLE;
    Vpmaxsq: P66 M0F38 W1 0x3d, WHOLE;                        Vpmaxub: P66 M0F W0 0xde, WHOLE;
    Vpmaxuw: P66 M0F38 W0 0x3e, WHOLE;                        Vpmaxud: P66 M0F38 W0 0x3f, WHOLE;
    Vpmaxuq: P66 M0F38 W1 0x3f, WHOLE;                        Vfmadd132ps: P66 M0F38 W0 0x98, WHOLE;
    Vfmadd132pd: P66 M0F38 W1 0x98, WHOLE;                    Vfmadd213ps: P66 M0F38 W0 0xa8, WHOLE;
    Vfmadd213pd: P66 M0F38 W1 0xa8, WHOLE;                    Vfmadd231ps: P66 M0F38 W0 0xb8, WHOLE;
    Vfmadd231pd: P66 M0F38 W1 0xb8, WHOLE;                    Vpshufb: P66 M0F38 W0 0x00, WHOLE;
    Vpunpcklbw: P66 M0F W0 0x60, WHOLE;                       Vpunpcklwd: P66 M0F W0 0x61, WHOLE;
    Vunpcklps: NP M0F W0 0x14, WHOLE;                         Vunpcklpd: P66 M0F W1 0x14, WHOLE;
    Vpunpckhbw: P66 M0F W0 0x68, WHOLE;                       Vpunpckhwd: P66 M0F W0 0x69, WHOLE;
    Vunpckhps: NP M0F W0 0x15, WHOLE;                         Vunpckhpd: P66 M0F W1 0x15, WHOLE;
}

shared! {
    fn one(One) -> Unary, listed in ONES;
    Vmovups: NP M0F W0 0x10, WHOLE;                           Vsqrtps: NP M0F W0 0x51, WHOLE;
    Vsqrtpd: P66 M0F W1 0x51, WHOLE;                          Vpabsb: P66 M0F38 W0 0x1c, WHOLE;
    Vpabsw: P66 M0F38 W0 0x1d, WHOLE;                         Vpabsd: P66 M0F38 W0 0x1e, WHOLE;
    Vpabsq: P66 M0F38 W1 0x1f, WHOLE;                         Vcvtdq2ps: NP M0F W0 0x5b, WHOLE;
    Vcvtdq2pd: PF3 M0F W0 0xe6, Part(2);                      Vcvtqq2pd: PF3 M0F W1 0xe6, WHOLE;
    Vcvtuqq2pd: PF3 M0F W1 0x7a, WHOLE;                       Vcvtps2pd: NP M0F W0 0x5a, Part(2);
    Vcvtph2ps: P66 M0F38 W0 0x13, Part(2);                    Vpmovsxbw: P66 M0F38 W0 0x20, Part(2);
    Vpmovsxbd: P66 M0F38 W0 0x21, Part(4);                    Vpmovsxbq: P66 M0F38 W0 0x22, Part(8);
    Vpmovsxwd: P66 M0F38 W0 0x23, Part(2);                    Vpmovsxwq: P66 M0F38 W0 0x24, Part(4);
    Vpmovsxdq: P66 M0F38 W0 0x25, Part(2);                    Vpmovzxbw: P66 M0F38 W0 0x30, Part(2);
    Vpmovzxbd: P66 M0F38 W0 0x31, Part(4);                    Vpmovzxbq: P66 M0F38 W0 0x32, Part(8);
    Vpmovzxwd: P66 M0F38 W0 0x33, Part(2);                    Vpmovzxwq: P66 M0F38 W0 0x34, Part(4);
    Vpmovzxdq: P66 M0F38 W0 0x35, Part(2);                    Vpbroadcastb: P66 M0F38 W0 0x78, Bytes(1);
    Vpbroadcastw: P66 M0F38 W0 0x79, Bytes(2);                Vpbroadcastd: P66 M0F38 W0 0x58, Bytes(4);
    Vpbroadcastq: P66 M0F38 W1 0x59, Bytes(8);
}

own! {
    Unary, listed in UNARY;
    VMOVSS: PF3 M0F W0 0x10, Bytes(4);                        VMOVSD: PF2 M0F W1 0x10, Bytes(8);
    VMOVDQU8: PF2 M0F W0 0x6f, WHOLE;                         VMOVDQU16: PF2 M0F W1 0x6f, WHOLE;
    VMOVDQU32: PF3 M0F W0 0x6f, WHOLE;                        VMOVDQU64: PF3 M0F W1 0x6f, WHOLE;
    VPBROADCASTB_INTEGER: P66 M0F38 W0 0x7a, Bytes(1);        VPBROADCASTW_INTEGER: P66 M0F38 W0 0x7b, Bytes(2);
    VPBROADCASTD_INTEGER: P66 M0F38 W0 0x7c, Bytes(4);        VPBROADCASTQ_INTEGER: P66 M0F38 W1 0x7c, Bytes(8);
    VCVTPD2PS: P66 M0F W1 0x5a, WHOLE;
}

own! {
    Binary, listed in BINARY;
    VCMPPS: NP M0F W0 0xc2, WHOLE;                            VCMPPD: P66 M0F W1 0xc2, WHOLE;
    VPCMPB: P66 M0F3A W0 0x3f, WHOLE;                         VPCMPW: P66 M0F3A W1 0x3f, WHOLE;
    VPCMPD: P66 M0F3A W0 0x1f, WHOLE;                         VPCMPQ: P66 M0F3A W1 0x1f, WHOLE;
    VPCMPUB: P66 M0F3A W0 0x3e, WHOLE;                        VPCMPUW: P66 M0F3A W1 0x3e, WHOLE;
    VPCMPUD: P66 M0F3A W0 0x1e, WHOLE;                        VPCMPUQ: P66 M0F3A W1 0x1e, WHOLE;
    VPBLENDMB: P66 M0F38 W0 0x66, WHOLE;                      VPBLENDMW: P66 M0F38 W1 0x66, WHOLE;
    VBLENDMPS: P66 M0F38 W0 0x65, WHOLE;                      VBLENDMPD: P66 M0F38 W1 0x65, WHOLE;
    VPTERNLOGD: P66 M0F3A W0 0x25, WHOLE;                     VPINSRB: P66 M0F3A W0 0x20, Bytes(1);
    VPINSRW: P66 M0F W0 0xc4, Bytes(2);                       VINSERTPS: P66 M0F3A W0 0x21, Bytes(4);
    VPINSRQ: P66 M0F3A W1 0x22, Bytes(8);                     VSHUFPS: NP M0F W0 0xc6, WHOLE;
    VSHUFF32X4: P66 M0F3A W0 0x23, WHOLE;                     VPERMPS: P66 M0F38 W0 0x16, WHOLE;
    VPERMI2PS: P66 M0F38 W0 0x77, WHOLE;                      VPERMT2PS: P66 M0F38 W0 0x7f, WHOLE;
    VPERMW: P66 M0F38 W1 0x8d, WHOLE;                         VPERMI2W: P66 M0F38 W1 0x75, WHOLE;
    VPERMT2W: P66 M0F38 W1 0x7d, WHOLE;
}

own! {
    Outward, listed in OUTWARD;
    VMOVUPS_STORE: NP M0F W0 0x11, WHOLE;                     VMOVSS_STORE: PF3 M0F W0 0x11, Bytes(4);
    VMOVSD_STORE: PF2 M0F W1 0x11, Bytes(8);                  VMOVDQU8_STORE: PF2 M0F W0 0x7f, WHOLE;
    VMOVDQU16_STORE: PF2 M0F W1 0x7f, WHOLE;                  VMOVDQU32_STORE: PF3 M0F W0 0x7f, WHOLE;
    VMOVDQU64_STORE: PF3 M0F W1 0x7f, WHOLE;                  VPEXTRB: P66 M0F3A W0 0x14, Bytes(1);
    VPEXTRW: P66 M0F3A W0 0x15, Bytes(2);                     VEXTRACTPS: P66 M0F3A W0 0x17, Bytes(4);
    VPEXTRQ: P66 M0F3A W1 0x16, Bytes(8);                     VCVTPS2PH: P66 M0F3A W0 0x1d, Part(2);
    VPMOVWB: PF3 M0F38 W0 0x30, Part(2);                      VPMOVDB: PF3 M0F38 W0 0x31, Part(4);
    VPMOVQB: PF3 M0F38 W0 0x32, Part(8);                      VPMOVDW: PF3 M0F38 W0 0x33, Part(2);
    VPMOVQW: PF3 M0F38 W0 0x34, Part(4);                      VPMOVQD: PF3 M0F38 W0 0x35, Part(2);
}

pub(super) fn shift(op: ByImmediate) -> ShiftForm {
    match op {
        ByImmediate::Vpsllw => ShiftForm(form!(P66 M0F W0 0x71, WHOLE), 6),
        ByImmediate::Vpslld => ShiftForm(form!(P66 M0F W0 0x72, WHOLE), 6),
        ByImmediate::Vpsllq => ShiftForm(form!(P66 M0F W1 0x73, WHOLE), 6),
        ByImmediate::Vpsrlw => ShiftForm(form!(P66 M0F W0 0x71, WHOLE), 2),
        ByImmediate::Vpsrld => ShiftForm(form!(P66 M0F W0 0x72, WHOLE), 2),
        ByImmediate::Vpsrlq => ShiftForm(form!(P66 M0F W1 0x73, WHOLE), 2),
        ByImmediate::Vpsraw => ShiftForm(form!(P66 M0F W0 0x71, WHOLE), 4),
        ByImmediate::Vpsrad => ShiftForm(form!(P66 M0F W0 0x72, WHOLE), 4),
        ByImmediate::Vpsraq => ShiftForm(form!(P66 M0F W1 0x72, WHOLE), 4),
        ByImmediate::Vpshufd => unreachable!("{op:?} is no shift"),
    }
}
