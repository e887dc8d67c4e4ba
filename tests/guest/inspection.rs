//! Logs, events, dumps and the map for `perf`.

use std::fmt::{Debug, Write};
use std::fs;
use std::sync::{Arc, Mutex};

use foldsmith::{DType, Op, Reduce, Target};
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

use crate::alone::alone;
use crate::kinds::{KINDS, run_each_kind};

fn work() {
    run_each_kind().unwrap();
}

fn starting<'a>(lines: &'a [String], start: &str) -> Vec<&'a str> {
    lines.iter().filter_map(|line| line.strip_prefix(start)).collect()
}

#[test]
fn the_log_has_a_line_for_each_compile_and_run() {
    let log = |value: &str| alone(&[("FOLDSMITH_LOG", &value)], work).log;
    let (all, best) = (log("1"), Target::available()[0]);
    let first = format!("problem=\"var:f32:3x2000:1\" target={best} plan=\"along on 1 thread(s)\" us=");
    for lines in [starting(&all, "compile "), starting(&all, "run ")] {
        assert_eq!(lines.len(), KINDS, "{all:#?}");
        assert!(lines[0].strip_prefix(&first).is_some_and(|us| us.parse::<f64>().unwrap() > 0.0), "{all:#?}");
    }
    let passed_over = Target::ALL.iter().take_while(|&&target| target != best);
    let expected: Vec<_> = passed_over.map(|target| format!("{target} reason=")).collect();
    let declined = starting(&all, "declined target=");
    assert_eq!(declined.len(), expected.len());
    assert!(declined.iter().zip(&expected).all(|(line, start)| line.starts_with(start)), "{all:#?}");

    assert_eq!(log(" Compile\r\n").len(), all.len() - KINDS);
    assert_eq!([log(""), log("OFF")], [[""; 0]; 2]);
    assert_eq!(log("loud\nly"), [r#"FOLDSMITH_LOG is ignored: it must be on, off or compile, not "loud\nly""#]);
}

struct Recorder(Arc<Mutex<Vec<String>>>);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "foldsmith"
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn Debug| write!(line, " {field}={value:?}").unwrap());
        self.0.lock().unwrap().push(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        unreachable!("there are only events")
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn a_subscriber_gets_the_same_as_events() {
    let printed = alone(&[], || {
        let events = Arc::default();
        tracing::subscriber::set_global_default(Recorder(Arc::clone(&events))).unwrap();
        work();
        let missing = *Target::ALL.iter().find(|target| !Target::available().contains(target)).unwrap();
        Reduce::new(Op::Sum, DType::F32, &[5]).target(missing).compile().unwrap_err();

        let events = events.lock().unwrap();
        for start in ["DEBUG message=compile problem=", "TRACE message=run problem="] {
            let lines = starting(&events, start);
            assert_eq!(lines.len(), KINDS, "{events:#?}");
            assert!(lines.iter().all(|line| [" target=", " plan=", " us="].iter().all(|field| line.contains(field))));
        }
        assert!(events.last().unwrap().starts_with(&format!("DEBUG message=declined target=\"{missing}\" reason=")));
    });
    assert_eq!(printed.log, [""; 0]);
}

#[test]
fn the_dump_has_the_ir_and_the_code() {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("not yet there");
    let printed = alone(&[("FOLDSMITH_DUMP", &inner)], work);
    let file = |extension: &str| inner.join(format!("{}_var_f32_0.{extension}", printed.process));
    let explanation = Reduce::new(Op::Var, DType::F32, &[3, 2000]).axes(&[1]).threads(1).explain().unwrap();
    assert_eq!(fs::read_to_string(file("ir")).unwrap(), explanation.ir());
    assert_eq!(fs::read_to_string(file("s")).ok().as_deref(), explanation.disassembly());
    assert!(fs::read(file("0.bin")).unwrap().len() > 100);

    let log = alone(&[("FOLDSMITH_DUMP", &file("ir"))], work).log;
    assert!(matches!(&log[..], [warning] if warning.starts_with("FOLDSMITH_DUMP: cannot write")), "{log:?}");
}

#[cfg(feature = "gpu")]
#[test]
fn the_dump_has_gpu_kernels_too() {
    let folder = tempfile::tempdir().unwrap();
    let printed = alone(&[("FOLDSMITH_DUMP", &folder.path()), ("FOLDSMITH_TARGET", &"gpu-interpreter")], work);
    let file = |extension: &str| folder.path().join(format!("{}_gpu_0.{extension}", printed.process));
    assert!(fs::read_to_string(file("ptx")).unwrap().contains(".entry") && file("ir").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn the_perf_map_names_code_that_stays_mapped() {
    let map = |process: u32| format!("/tmp/perf-{process}.map");
    let printed = alone(&[("FOLDSMITH_PERF_MAP", &"1")], || {
        work();
        foldsmith::set_cache_capacity(0);
        let text = fs::read_to_string(map(std::process::id())).unwrap();
        for line in text.lines() {
            let [start, size] = [0, 1].map(|at| usize::from_str_radix(line.split(' ').nth(at).unwrap(), 16).unwrap());
            assert!(
                [start, start + size - 1].iter().all(|&at| region::query(at as *const u8).unwrap().is_executable())
            );
        }
        for name in ["var_f32_0", "fused_1", "segments_sum_f32_2", "2d_sum_f32_3"] {
            assert!(text.contains(&format!(" foldsmith {name} ")), "{text}");
        }
    });
    fs::remove_file(map(printed.process)).unwrap();
}
