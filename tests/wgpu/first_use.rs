//! What happens only once in a process, so each of these tests starts itself again.

use std::env;
use std::process::Command;

use foldsmith::{DType, ErrorKind, Op, Reduce, Target};

const IS_CHILD: &str = "FOLDSMITH_TEST_IS_CHILD";

fn in_a_new_process(variables: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return test();
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env(IS_CHILD, "").envs(variables.iter().copied());
    let report = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

fn assert_no_adapter(words: &str) {
    let reduce = Reduce::new(Op::Sum, DType::F32, &[9]).target(Target::Wgpu);
    let error = reduce.compile().unwrap_err();
    assert!(error.kind() == ErrorKind::Target && error.to_string().contains(words), "{error:?}");
    assert!(reduce.export().is_ok(), "source needs no adapter");
}

#[test]
fn a_missing_adapter_is_reported() {
    in_a_new_process(&[("WGPU_BACKEND", "noop")], || assert_no_adapter("no wgpu adapter"));
}

#[test]
fn an_unknown_adapter_is_named() {
    in_a_new_process(&[("WGPU_ADAPTER_NAME", "abacus")], || assert_no_adapter("\"abacus\""));
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn the_drivers_threads_do_not_inherit_the_callers_rounding() {
    use crate::case::Case;
    use crate::support::float_mode::{ODD_MODES, within};

    in_a_new_process(&[], || {
        let &(_, mode) = ODD_MODES.iter().find(|(name, _)| name.contains("round")).unwrap();
        let case = Case::new(Op::Sum, DType::F32, &[500, 3], &[1]);
        let input = case.input();
        case.assert_same(Target::Wgpu, &within(mode, || case.run(Target::Wgpu, &input)), &case.expected(&input));
    });
}
