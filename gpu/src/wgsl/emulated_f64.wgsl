// IEEE 754 arithmetic on the bits of f64 values, in 64-bit integers, for devices that have no f64.
const F64_SIGN = 0x8000000000000000lu;
const F64_INFINITY = 0x7ff0000000000000lu;
const F64_NAN = 0x7ff8000000000000lu;
const F64_ONE = 0x3ff0000000000000lu;

// The number `digits * 2^exponent`.
struct Magnitude { digits: u64, exponent: i32 }

struct U128 { high: u64, low: u64 }

fn leading_zeros(a: u64) -> u32 {
  let high = u32(a >> 32u);
  return select(countLeadingZeros(high), 32u + countLeadingZeros(u32(a)), high == 0u);
}

// A shift to the right that sets the lowest bit if it drops any set bit, which is all that rounding needs to know.
fn shift_sticky(a: U128, by: u32) -> U128 {
  var wide = a;
  let within = min(by, 127u) & 63u;
  if by >= 64u { wide = U128(0lu, a.high | u64(a.low != 0lu)); }
  if within == 0u { return wide; }
  let is_inexact = (wide.low << (64u - within)) != 0lu;
  return U128(wide.high >> within, (wide.high << (64u - within)) | (wide.low >> within) | u64(is_inexact));
}

// The magnitude of a finite float that is not 0, given its bits without the sign. Its digits start at bit 52.
fn decode(bits: u64, fraction_bits: u32, bias: i32) -> Magnitude {
  let field = i32(bits >> fraction_bits);
  let digits = bits - (u64(max(field - 1, 0)) << fraction_bits);
  let shift = leading_zeros(digits) - 11u;
  return Magnitude(digits << shift, max(field, 1) - bias - i32(fraction_bits + shift));
}

// The bits of the nearest float, ties to even. Digits that end with a sticky bit must be at least 55 bits long.
fn encode(a: Magnitude, fraction_bits: u32, bias: i32) -> u64 {
  if a.digits == 0lu { return 0lu; }
  let shift = leading_zeros(a.digits);
  let field = a.exponent + 63 - i32(shift) + bias;
  let with_two_more = shift_sticky(U128(0lu, a.digits << shift), 61u - fraction_bits + u32(max(1 - field, 0))).low;
  let kept = with_two_more >> 2u;
  let rounded = kept + u64((with_two_more & 3lu) + (kept & 1lu) > 2lu);
  let infinity = u64(2 * bias + 1) << fraction_bits;
  return min((u64(clamp(field - 1, 0, 2 * bias)) << fraction_bits) + rounded, infinity);
}

fn whole_product(a: u64, b: u64) -> U128 {
  let mask = 0xfffffffflu;
  let low = (a & mask) * (b & mask);
  let first = (a >> 32u) * (b & mask) + (low >> 32u);
  let second = (a & mask) * (b >> 32u) + (first & mask);
  return U128((a >> 32u) * (b >> 32u) + (first >> 32u) + (second >> 32u), (second << 32u) | (low & mask));
}

fn negated(a: U128) -> U128 {
  return U128(~a.high + u64(a.low == 0lu), ~a.low + 1lu);
}

fn f64_fma(a: u64, b: u64, c: u64) -> u64 {
  let sign = (a ^ b) & F64_SIGN;
  let larger = max(a & ~F64_SIGN, b & ~F64_SIGN);
  let smaller = min(a & ~F64_SIGN, b & ~F64_SIGN);
  let addend = c & ~F64_SIGN;
  if max(larger, addend) > F64_INFINITY { return F64_NAN; }
  if larger == F64_INFINITY {
    return select(sign | F64_INFINITY, F64_NAN, smaller == 0lu || c == ((sign ^ F64_SIGN) | F64_INFINITY));
  }
  if smaller == 0lu || addend == F64_INFINITY { return select(c, c & sign, addend == 0lu); }

  // Both terms are below 2^126 and end in zeros, so aligning them drops bits only where they cannot cancel.
  let x = decode(larger, 52u, 1023);
  let y = decode(smaller, 52u, 1023);
  var exponent = x.exponent + y.exponent - 20;
  var sum = whole_product(x.digits << 10u, y.digits << 10u);
  if addend != 0lu {
    let z = decode(addend, 52u, 1023);
    let gap = z.exponent - 73 - exponent;
    var term = shift_sticky(U128(z.digits << 9u, 0lu), u32(max(-gap, 0)));
    if (c & F64_SIGN) != sign { term = negated(term); }
    sum = shift_sticky(sum, u32(max(gap, 0)));
    sum = U128(sum.high + term.high + u64(sum.low + term.low < sum.low), sum.low + term.low);
    exponent += max(gap, 0);
  }
  if (sum.high | sum.low) == 0lu { return 0lu; }
  let flip = sum.high & F64_SIGN;
  if flip != 0lu { sum = negated(sum); }
  let excess = 64u - leading_zeros(sum.high);
  return (sign ^ flip) | encode(Magnitude(shift_sticky(sum, excess).low, exponent + i32(excess)), 52u, 1023);
}

fn f64_quotient(a: u64, b: u64) -> u64 {
  let sign = (a ^ b) & F64_SIGN;
  let dividend = a & ~F64_SIGN;
  let divisor = b & ~F64_SIGN;
  let is_infinite = dividend == F64_INFINITY || divisor == 0lu;
  let is_zero = dividend == 0lu || divisor == F64_INFINITY;
  if max(dividend, divisor) > F64_INFINITY || (is_infinite && is_zero) { return F64_NAN; }
  if is_infinite || is_zero { return sign | select(0lu, F64_INFINITY, is_infinite); }

  let x = decode(dividend, 52u, 1023);
  let y = decode(divisor, 52u, 1023);
  var digits = 0lu;
  var left = x.digits;
  for (var bit = 0; bit < 57; bit++) {
    let fits = left >= y.digits;
    digits = (digits << 1u) | u64(fits);
    left = select(left, left - y.digits, fits) << 1u;
  }
  return sign | encode(Magnitude(digits | u64(left != 0lu), x.exponent - y.exponent - 56), 52u, 1023);
}

fn f64_root(a: u64) -> u64 {
  if (a & ~F64_SIGN) == 0lu || a == F64_INFINITY { return a; }
  if a > F64_INFINITY { return F64_NAN; }

  let x = decode(a, 52u, 1023);
  let is_odd = x.exponent & 1;
  var unread = x.digits << u32(10 + is_odd);
  var digits = 0lu;
  var left = 0lu;
  for (var bit = 0; bit < 56; bit++) {
    left = (left << 2u) | (unread >> 62u);
    unread <<= 2u;
    let trial = (digits << 2u) | 1lu;
    let fits = left >= trial;
    digits = (digits << 1u) | u64(fits);
    left = select(left, left - trial, fits);
  }
  return encode(Magnitude(digits | u64(left != 0lu), (x.exponent - is_odd - 58) / 2), 52u, 1023);
}

fn f64_of_f32(a: u32) -> u64 {
  let sign = u64(a >> 31u) << 63u;
  let bits = a & 0x7fffffffu;
  if bits >= 0x7f800000u { return sign | select(F64_NAN, F64_INFINITY, bits == 0x7f800000u); }
  if bits == 0u { return sign; }
  let x = decode(u64(bits), 23u, 127);
  return sign | ((u64(x.exponent + 1074) << 52u) + x.digits);
}

fn f32_of_f64(a: u64) -> u32 {
  let sign = u32(a >> 63u) << 31u;
  let bits = a & ~F64_SIGN;
  if bits > F64_INFINITY { return 0x7fc00000u; }
  if bits == 0lu { return sign; }
  return sign | u32(encode(decode(bits, 52u, 1023), 23u, 127));
}

fn f64_of_u64(a: u64) -> u64 {
  return encode(Magnitude(a, 0), 52u, 1023);
}

fn f64_of_i64(a: i64) -> u64 {
  let bits = bitcast<u64>(a);
  return (bits & F64_SIGN) | f64_of_u64(select(bits, ~bits + 1lu, bits >= F64_SIGN));
}
