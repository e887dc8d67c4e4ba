use super::*;
use crate::options::Placement;

#[test]
fn spellings_of_one_problem_agree() {
    for text in ["sum:f32:40x3000:0,-1", " SUM : F32 : 40 X 3_000 : 0 -1 ", "sum:f32:(40, 3000):[0, -1]\r\n"] {
        assert_eq!(text.parse::<Problem>().unwrap().to_string(), "sum:f32:40x3000:0,-1");
    }
}

#[test]
fn each_kind_of_problem_has_one_text_that_reads_back() {
    for (typed, text) in [
        ("Log-Softmax:BF16:2x64k", "log_softmax:bf16:2x65536:-1"),
        ("rms_norm:f32:2x3x4:all : Layout = Channels Last", "rms_norm:f32:2x3x4:all:layout=channels_last"),
        ("linear:f32:1x1M x 3:layout=row_major", "linear:f32:1x1048576x3"),
        ("topk:f16:4x1K:K=50:strides=(-1024, 1)", "topk:f16:4x1024:-1:k=50:strides=-1024,1"),
    ] {
        let problem: Problem = typed.parse().unwrap();
        assert_eq!((problem.to_string(), text.parse::<Problem>().unwrap()), (text.to_owned(), problem));
    }
}

#[test]
fn ranges_double_together_and_end_where_they_are_told() {
    let Series { problems, .. } = "sum:f32:1K .. 3Kx5x2..8".parse().unwrap();
    assert_eq!(
        problems.iter().map(|problem| &problem.shape[..]).collect::<Vec<_>>(),
        [[1024, 5, 2], [2048, 5, 4], [3072, 5, 8]]
    );
}

#[test]
fn every_workload_is_valid_and_found_by_name_or_by_its_text() {
    let workloads = Problem::workloads().unwrap();
    assert_eq!(workloads.len(), WORKLOADS.lines().count() - 1);
    for problem in workloads {
        problem.describe(Placement::default()).unwrap().compile().unwrap();
        assert_eq!(problem.workload.unwrap().to_uppercase().parse::<Problem>().unwrap(), problem);
        for problem in [Target::Avx2, Target::Cuda].map(|target| problem.clone().sized_for(target)) {
            assert_eq!(problem.to_string().parse::<Problem>().unwrap(), Problem { workload: None, ..problem });
        }
    }
}

/// A checkout on Windows would turn a symbolic link into a file that holds its path.
#[test]
fn the_table_is_a_plain_file_of_this_package() {
    assert!(std::fs::symlink_metadata(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads.csv")).unwrap().is_file());
}

#[test]
fn mistakes_are_named() {
    for (text, cause) in [
        ("sum:f32", "OP:DTYPE:SHAPE"),
        ("sum:f32:", "shape is missing"),
        ("sum:f32:4x-4", "`-4` is not a length"),
        ("sum:f32:1,000,000", "a comma separates axes"),
        ("sum:f32:99999999999999999999", "64 bits"),
        ("sum:f32:4:", "axes are missing"),
        ("sum:f32:4:rows", "`rows` is not an axis"),
        ("add:f32:4", "logsumexp"),
        ("layer", "layernorm"),
        ("soft_max:f32:4", "log_softmax"),
        ("sum:f32:64KB", "64K or 1M"),
        ("sum:f32:17179869184G", "64 bits"),
        ("sum:f32:8..4", "must rise"),
        ("sum:f32:0..4", "must rise"),
        ("sum:f32:1..4x1..8", "equally many steps"),
        ("sum:f32:1..4", "only `bench`"),
        ("sum:f32:4:k=2", "only a top-k"),
        ("sum:f32:4:size=2", "layout, strides and k"),
        ("sum:f32:4x4:strides=1", "2 axes, but 1 stride"),
        ("sum:f32:4x4:strides=1,4:layout=transposed", "one layout"),
        ("sum:f32:4x4:layout=channels_last", "3 axes or more"),
        ("sum:f32:4x4:layout=tiled", "row_major, transposed"),
        ("topk:f32:4", "k=50"),
        ("topk:f32:4x4:0,1:k=1", "one axis"),
        ("matmul:f32:4x4", "MxKxN"),
        ("matmul:f32:4x4x4:1", "no axes"),
        ("softmax:i32:4", "floats"),
    ] {
        let message = text.parse::<Problem>().unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}
