use std::fs;
use std::process::Command;

use crate::support::{Folder, npy};

/// The command sees a made-up cgroup tree, in a mount namespace of its own.
#[test]
#[ignore = "needs the right to make a mount namespace"]
fn the_limit_of_the_own_cgroup_or_of_an_ancestor_counts() {
    const MIB: u64 = 1 << 20;
    let versions = [
        (
            "4:memory:",
            "cgroup cgroup rw,memory",
            ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_rss"],
            1 << 62,
        ),
        ("0::", "cgroup2 cgroup2 rw", ["memory.max", "memory.current", "anon"], u64::MAX),
    ];
    for (controller, file_system, [limit_file, usage_file, held_key], no_limit) in versions {
        for limited in ["tree/jobs", "tree/jobs/mine"] {
            let folder = Folder::new();
            fs::create_dir_all(folder.path("tree/jobs/mine")).unwrap();
            for group in ["tree", "tree/jobs", "tree/jobs/mine"] {
                let write = |name: &str, text: String| folder.write(&format!("{group}/{name}"), text.as_bytes());
                let limit = if group == limited { 100 * MIB } else { no_limit };
                write(limit_file, if limit == u64::MAX { "max".into() } else { limit.to_string() });
                // Most of the usage is page cache, which leaves room.
                write(usage_file, (95 * MIB).to_string());
                write("memory.stat", format!("{held_key} {}\n", 10 * MIB));
            }
            let tree = folder.path("tree");
            folder.write("cgroup", format!("{controller}/jobs/mine\n").as_bytes());
            folder.write("mountinfo", format!("2 1 0:2 / {} rw - {file_system}\n", tree.display()).as_bytes());
            folder.write("wide.npy", &npy("'<f4'", &format!("(0, {})", 50 * MIB), false, &[]));

            let script = r#"for name in cgroup mountinfo; do mount --bind $name /proc/$$/$name || exit; done
                exec "$0" reduce sum wide.npy --axes 0"#;
            let mut command = Command::new("unshare");
            command.args(["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_foldsmith")]).current_dir(folder.path(""));
            let stderr = String::from_utf8(command.output().unwrap().stderr).unwrap();
            assert!(stderr.contains("needs 200.0 MiB of memory, and 90.0 MiB is available"), "{limited}: {stderr}");
        }
    }
}
