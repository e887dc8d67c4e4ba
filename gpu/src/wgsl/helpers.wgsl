fn is_nan$N(a: u$N) -> bool {
  return (a & ~$SIGN) > $INFINITY;
}

fn equal$N(a: u$N, b: u$N) -> bool {
  return ((a == b) & ((a & ~$SIGN) <= $INFINITY)) | (((a | b) & ~$SIGN) == 0);
}

// As signed integers, the zeros are equal and NaNs lie beyond the infinities.
fn less$N(a: u$N, b: u$N) -> bool {
  let x = bitcast<i$N>(select(a, $SIGN - a, a >= $SIGN));
  let y = bitcast<i$N>(select(b, $SIGN - b, b >= $SIGN));
  return (-i$N($INFINITY) <= x) & (x < y) & (y <= i$N($INFINITY));
}

// As signed integers, the zeros are equal and NaNs lie beyond the infinities.
fn at_most$N(a: u$N, b: u$N) -> bool {
  let x = bitcast<i$N>(select(a, $SIGN - a, a >= $SIGN));
  let y = bitcast<i$N>(select(b, $SIGN - b, b >= $SIGN));
  return (-i$N($INFINITY) <= x) & (x <= y) & (y <= i$N($INFINITY));
}

// A positive NaN is the highest signed integer, and a negative one the highest unsigned.
fn max$N(a: u$N, b: u$N) -> u$N {
  let by_sign = bitcast<u$N>(max(bitcast<i$N>(a), bitcast<i$N>(b)));
  return select(select(by_sign, min(a, b), by_sign >= $SIGN), max(a, b), max(a, b) > ($SIGN | $INFINITY));
}

// A positive NaN is the highest signed integer, and a negative one the highest unsigned.
fn min$N(a: u$N, b: u$N) -> u$N {
  let by_sign = max(bitcast<i$N>(a), bitcast<i$N>(b));
  return select(select(min(a, b), max(a, b), max(a, b) >= $SIGN), bitcast<u$N>(by_sign), by_sign > i$N($INFINITY));
}

fn from_half(bits: u32) -> u32 {
  let magnitude = bits & 0x7fffu;
  let normal = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
  let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24f);
  return select(normal, subnormal, magnitude < 0x400u) | ((bits & 0x8000u) << 16u);
}

// `pack2x16float` may round either way, and is undefined past the largest f16.
fn to_half(bits: u32) -> u32 {
  let magnitude = bits & 0x7fffffffu;
  let is_normal = magnitude >= 0x38800000u;
  let digits = select((magnitude & 0x7fffffu) | 0x800000u, magnitude - 0x38000000u, is_normal);
  let dropped = select(min(126u - (magnitude >> 23u), 25u), 13u, is_normal);
  let rounded = (digits + (1u << (dropped - 1u)) - 1u + ((digits >> dropped) & 1u)) >> dropped;
  return select(min(rounded, 0x7c00u), 0x7e00u, magnitude > 0x7f800000u) | ((bits >> 16u) & 0x8000u);
}

// A GPU's f32 division is a few steps off. Among normal numbers, the integer remainder corrects it.
fn quotient(a: u32, b: u32) -> u32 {
  let exponents = (vec2(a, b) >> vec2(23u)) & vec2(0xffu);
  let digits = (vec2(a, b) & vec2(0x7fffffu)) | vec2(0x800000u);
  let is_below = u32(digits.x < digits.y);
  let dividend = digits.x << is_below;
  let divisor = i32(digits.y);
  let inverse = 1.0f / f32(divisor);
  let guess = u32(f32(dividend) * 0x1p23f * inverse);
  let error = bitcast<i32>((dividend << 23u) - guess * digits.y);
  let steps = i32(round(f32(error) * inverse));
  let twice_left = 2 * (error - steps * divisor);
  let nearest = u32(i32(guess) + steps + i32(twice_left > divisor) - i32(twice_left < -divisor));
  let exponent = exponents.x + 126u - exponents.y - is_below;
  let exact = ((a ^ b) & $SIGN) | ((exponent << 23u) + nearest);
  let are_normal = max(max(exponents.x - 1u, exponents.y - 1u), exponent) < 254u;
  return select(bitcast<u32>(bitcast<f32>(a) / bitcast<f32>(b)), exact, are_normal);
}

// A GPU's f32 square root is a few steps off. For a normal number, the integer remainder corrects it.
fn root(a: u32) -> u32 {
  let exponent = a >> 23u;
  let digits = ((a & 0x7fffffu) | 0x800000u) << (~exponent & 1u);
  let guess = u32(sqrt(f32(digits) * 0x1p23f));
  let error = bitcast<i32>((digits << 23u) - guess * guess);
  let near = i32(guess) + i32(round(f32(error) / f32(2u * guess)));
  let left = bitcast<i32>((digits << 23u) - u32(near) * u32(near));
  let nearest = u32(near + i32(left > near) - i32(left <= -near));
  let exact = (((exponent + 125u) >> 1u) << 23u) + nearest;
  return select(select(bitcast<u32>(sqrt(bitcast<f32>(a))), a, a == $INFINITY), exact, exponent - 1u < 254u);
}

// Two rounds of joins, since threads that stored to one word would race. Only a uniform load may guard a barrier.
fn any_thread(holds: bool, thread: u32) -> bool {
  workgroupBarrier();
  exchange[thread] = u32(holds);
  workgroupBarrier();
  if thread < 16u {
    for (var other = thread + 16u; other < THREADS; other += 16u) { exchange[thread] |= exchange[other]; }
  }
  workgroupBarrier();
  if thread == 0u {
    for (var other = 1u; other < min(16u, THREADS); other++) { exchange[0] |= exchange[other]; }
  }
  return workgroupUniformLoad(&exchange[0]) != 0u;
}
