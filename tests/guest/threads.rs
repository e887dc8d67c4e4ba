//! How many threads the default pool has, and what they do without work.

use std::ffi::CString;
use std::time::Duration;
use std::{fs, io, mem, ptr, thread};

use foldsmith::{DType, Op, Reduce, default_threads};

use crate::alone::alone;

fn succeeds(status: libc::c_int) {
    assert_eq!(status, 0, "{}", io::Error::last_os_error());
}

fn sum_on_the_default_pool() {
    let mut sum = [0f32];
    Reduce::new(Op::Sum, DType::F32, &[1 << 23]).compile().unwrap().run(&vec![1f32; 1 << 23], &mut sum).unwrap();
    assert_eq!(sum, [(1 << 23) as f32]);
}

fn bind_to_the_current_cpu() {
    // SAFETY: zeros are the empty set, and the size that is passed is the set's.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        succeeds(libc::sched_setaffinity(0, size_of_val(&set), &set));
    }
}

fn worker_statuses() -> Vec<String> {
    let paths = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("status"));
    paths
        .filter_map(|path| fs::read_to_string(path).ok())
        .filter(|text| text.starts_with("Name:\tfoldsmith\n"))
        .collect()
}

/// Whether each of the pool's threads sleeps, and how often it has been woken.
fn workers() -> Vec<(bool, String)> {
    let switches = |text: &str| text.lines().filter(|line| line.contains("ctxt")).collect();
    worker_statuses().iter().map(|text| (text.contains("State:\tS"), switches(text))).collect()
}

#[test]
fn idle_threads_sleep() {
    alone(&[], || {
        assert!(default_threads() > 1, "this test needs two CPUs");
        sum_on_the_default_pool();
        let stay_asleep = |_| {
            let before = workers();
            thread::sleep(Duration::from_millis(200));
            !before.is_empty() && before.iter().all(|&(sleeps, _)| sleeps) && workers() == before
        };
        assert!((0..100).any(stay_asleep), "{:?}", workers());
    });
}

#[test]
fn a_forked_child_keeps_to_its_own_affinity() {
    alone(&[], || {
        assert!(default_threads() > 1, "this test needs two CPUs");
        sum_on_the_default_pool();
        // SAFETY: the child only reduces and leaves through `_exit`. The status is writable.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                bind_to_the_current_cpu();
                let is_right = std::panic::catch_unwind(sum_on_the_default_pool).is_ok();
                libc::_exit((!is_right || default_threads() != 1 || !workers().is_empty()).into());
            }
            assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
        }
    });
}

fn allowed_cpus(status: &str) -> &str {
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap()
}

#[test]
fn a_caller_that_is_bound_to_one_cpu_gets_workers_on_every_cpu_of_the_process() {
    alone(&[], || {
        let own_status = || fs::read_to_string("/proc/thread-self/status").unwrap();
        let (unbound, threads) = (own_status(), thread::available_parallelism().unwrap().get());
        assert!(threads > 1, "this test needs two CPUs");
        let bound_caller = || {
            bind_to_the_current_cpu();
            let bound = own_status();
            sum_on_the_default_pool();
            assert_eq!((default_threads(), allowed_cpus(&own_status())), (threads, allowed_cpus(&bound)));
        };
        thread::scope(|scope| drop(scope.spawn(bound_caller)));
        let have_spread = |_| {
            thread::sleep(Duration::from_millis(20));
            let statuses = worker_statuses();
            !statuses.is_empty() && statuses.iter().all(|status| allowed_cpus(status) == allowed_cpus(&unbound))
        };
        assert!((0..1000).any(have_spread), "{:?}", worker_statuses());
    });
}

/// The copy sees a made-up cgroup tree, in a mount namespace of its own.
#[test]
#[ignore = "needs the right to make a mount namespace"]
fn the_default_keeps_to_a_cgroups_quota() {
    alone(&[], || {
        assert!(thread::available_parallelism().unwrap().get() > 1, "this test needs two CPUs");
        let [root, tree, tmpfs] = ["/", "/sys/fs/cgroup", "tmpfs"].map(|text| CString::new(text).unwrap());
        // SAFETY: the strings are valid.
        unsafe {
            succeeds(libc::unshare(libc::CLONE_NEWNS));
            succeeds(libc::mount(
                ptr::null(),
                root.as_ptr(),
                ptr::null(),
                libc::MS_REC | libc::MS_PRIVATE,
                ptr::null(),
            ));
            succeeds(libc::mount(tmpfs.as_ptr(), tree.as_ptr(), tmpfs.as_ptr(), 0, ptr::null()));
        }
        for line in fs::read_to_string("/proc/self/cgroup").unwrap().lines() {
            let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (folder, files) = match controllers {
                "" => ("", [("cgroup.controllers", "cpu"), ("cpu.max", "100000 100000")]),
                _ => ("/cpu", [("cpu.cfs_quota_us", "100000"), ("cpu.cfs_period_us", "100000")]),
            };
            let folder = format!("/sys/fs/cgroup{folder}{group}");
            fs::create_dir_all(&folder).unwrap();
            files.iter().for_each(|(name, text)| fs::write(format!("{folder}/{name}"), text).unwrap());
        }
        sum_on_the_default_pool();
        assert_eq!((default_threads(), workers().len()), (1, 0));
    });
}
