//! A system that refuses executable memory, or any more memory.

use std::{fs, io};

use foldsmith::{DType, ErrorKind, Op, Reduce, SegmentReduce, Segments, Target};

use crate::alone::alone;
use crate::kinds::run_each_kind;

/// From now on this thread, and those that it starts, can make no page executable, as under SELinux's `deny_execmem`.
fn refuse_executable_memory() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, [jt, jf]: [u8; 2]| libc::sock_filter { code: code as u16, jt, jf, k };
    let [number, protection] = [0, 32]; // where `seccomp_data` has them
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, number, [0, 0]),
        step(BPF_JMP | BPF_JEQ, libc::SYS_mprotect as u32, [1, 0]),
        step(BPF_JMP | BPF_JEQ, libc::SYS_mmap as u32, [0, 3]),
        step(BPF_LD | BPF_W | BPF_ABS, protection, [0, 0]),
        step(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, [0, 1]),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, [0, 0]),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, [0, 0]),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel copies the filter, which is valid.
    let is_set = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter) == 0
    };
    assert!(is_set, "{}", io::Error::last_os_error());
}

#[test]
fn without_executable_memory_the_interpreter_gives_the_same_bits_and_one_warning() {
    let printed = alone(&[], || {
        let (expected, bags) = (run_each_kind().unwrap(), SegmentReduce::new(Op::Max, DType::I32).compile().unwrap());
        foldsmith::set_cache_capacity(0);
        refuse_executable_memory();
        assert_eq!([run_each_kind().unwrap(), run_each_kind().unwrap()], [&expected[..]; 2]);

        // A kernel from before needs more code for its first call with indices.
        let mut largest = [0];
        bags.run(&Segments::new(&[0, 2]).unwrap().gathering(&[0, 1], 3).unwrap(), &[4, 5, 6], &mut largest).unwrap();
        assert_eq!(largest, [5]);

        let reduce = Reduce::new(Op::Sum, DType::F32, &[100]);
        assert_eq!(reduce.compile().unwrap().target(), Target::Interpreter);
        for &target in Target::available().iter().filter(|&&target| target != Target::Interpreter) {
            assert_eq!(reduce.clone().target(target).compile().unwrap_err().kind(), ErrorKind::Target);
        }
    });
    let is_the_warning = |line: &str| line.starts_with("no executable memory") && line.ends_with("slow interpreter");
    assert!(matches!(&printed.log[..], [line] if is_the_warning(line)), "{:?}", printed.log);
}

#[test]
fn a_host_may_prefer_an_error() {
    let printed = alone(&[("FOLDSMITH_FALLBACK", &"off")], || {
        refuse_executable_memory();
        let error = run_each_kind().unwrap_err();
        assert!(error.kind() == ErrorKind::Target && error.to_string().contains("no executable memory"), "{error}");
    });
    assert_eq!(printed.log, [""; 0]);
}

#[test]
fn no_memory_for_scratch_is_an_error() {
    alone(&[], || {
        let reduce = Reduce::new(Op::Var, DType::F32, &[1 << 20, 1 << 20]).strides(&[1, 0]).axes(&[1]);
        let kernel = reduce.threads(1 << 16).compile().unwrap();
        let (input, mut results) = (vec![1f32; 1 << 20], vec![7f32; 1 << 20]);
        assert!(kernel.scratch_bytes() > 64 << 20, "{}", kernel.scratch_bytes());

        let pages: u64 = fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
        let bytes = pages * region::page::size() as u64 + (1 << 20);
        // SAFETY: the limit is a valid struct.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) }, 0);
        assert_eq!(kernel.run(&input, &mut results).unwrap_err().kind(), ErrorKind::Memory);
        assert!(results.iter().all(|&result| result == 7.0));
    });
}
