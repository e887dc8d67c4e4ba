//! The CPUs that the process may run on.
//!
//! Linux keeps an affinity only for each thread, and hosts narrow those: with `OMP_PROC_BIND`, OpenMP binds the main
//! thread to one CPU. So the process's CPUs are those of all its threads together, and our own threads are given them all.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::{fs, mem};

type CpuNumbers = BTreeSet<usize>;

const MOST_CPUS: usize = 8 * size_of::<libc::cpu_set_t>();

pub(super) struct Cpus(CpuNumbers);

impl Cpus {
    pub fn of_this_process() -> Self {
        let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let ids = tasks.filter_map(|task| task.file_name().to_str()?.parse().ok());
        let mut sets: Vec<CpuNumbers> = ids.chain([0]).filter_map(affinity_of).collect();
        let places = gnu_openmp_places().unwrap_or_default();
        // Otherwise the host has moved the thread that OpenMP bound, as a forked child may.
        if places.first().is_some_and(|first| sets.contains(first)) {
            sets.extend(places);
        }
        Self(sets.into_iter().flatten().collect())
    }

    /// How many of them the cgroup's quota pays for.
    pub fn usable(&self) -> usize {
        let Some(own) = affinity_of(0).filter(|own| *own != self.0) else { return super::parallelism_of_this_thread() };
        // The standard library knows the quota, but tells it only together with the affinity of the thread that asks.
        bind_this_thread(&self.0);
        let usable = super::parallelism_of_this_thread();
        bind_this_thread(&own);
        usable
    }

    /// Lets the calling thread, which must be one of ours, run on all of them.
    pub fn adopt(&self) {
        bind_this_thread(&self.0);
    }
}

#[inline]
pub(super) fn current_cpu() -> Option<usize> {
    // SAFETY: it takes no arguments, and only reads.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// Linux moves a thread at once if its affinity rules its CPU out, and does not move it back when that is undone.
pub(super) fn leave_cpu(cpu: usize) {
    let Some(allowed) = affinity_of(0) else { return };
    bind_this_thread(&allowed.iter().copied().filter(|&other| other != cpu).collect());
    bind_this_thread(&allowed);
}

/// If the system refuses, the thread stays where it is.
fn bind_this_thread(cpus: &CpuNumbers) {
    // SAFETY: zeros are the empty set, and the size that is passed is the set's.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        cpus.range(..MOST_CPUS).for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}

/// Thread 0 is the calling one. A thread that has just ended has no affinity.
fn affinity_of(thread: libc::pid_t) -> Option<CpuNumbers> {
    // SAFETY: zeros are the empty set, and the size that is passed is the set's.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        let is_known = libc::sched_getaffinity(thread, size_of_val(&set), &mut set) == 0;
        is_known.then(|| (0..MOST_CPUS).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect())
    }
}

/// The sets of CPUs that GNU's OpenMP binds threads to, if the host has loaded it.
///
/// It binds the main thread as soon as it is loaded, so until its first parallel region it alone knows the process's
/// other CPUs. LLVM's and Intel's bind nothing before they are used, and asking them would be such a use.
fn gnu_openmp_places() -> Option<Vec<CpuNumbers>> {
    // SAFETY: each name ends in NUL, and each function gets its type from the OpenMP 4.5 specification. The last one
    // writes as many numbers as the one before it has counted.
    unsafe {
        let find = |name: &std::ffi::CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if !find(c"__kmpc_fork_call").is_null() {
            return None;
        }
        let places = mem::transmute::<*mut c_void, Option<extern "C" fn() -> c_int>>(find(c"omp_get_num_places"))?;
        let size =
            mem::transmute::<*mut c_void, Option<extern "C" fn(c_int) -> c_int>>(find(c"omp_get_place_num_procs"))?;
        let list = mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(c_int, *mut c_int)>>(find(
            c"omp_get_place_proc_ids",
        ))?;
        let cpus_of = |place| {
            let mut cpus = vec![0; size(place) as usize];
            list(place, cpus.as_mut_ptr());
            cpus.into_iter().map(|cpu| cpu as usize).collect()
        };
        Some((0..places()).map(cpus_of).collect())
    }
}
