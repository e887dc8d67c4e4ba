typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;

// Memory is read and written in these, whatever it holds.
typedef u8 bytes1;
typedef u16 __attribute__((may_alias)) bytes2;
typedef u32 __attribute__((may_alias)) bytes4;
