// Rust's standard library imports ProcessPrng, which Wine 8 lacks.
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T len) {
    return len <= MAXDWORD && RtlGenRandom(data, (ULONG)len);
}
