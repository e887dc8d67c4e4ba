//! The balancer against a search of every grouping.

use foldsmith::Balancer;

/// The least `(work, threads per group, groups)`.
fn exhaustive(
    threads: usize,
    jobs: usize,
    size: usize,
    terms: usize,
    limit: usize,
    share: bool,
) -> (u128, usize, usize) {
    let mut candidates = Vec::new();
    for members in (1..=if share { threads } else { 1 }).filter(|members| (members - 1) * jobs * size <= limit) {
        for groups in 1..=threads / members {
            let work = size * jobs.div_ceil(groups) * (terms.div_ceil(members) + usize::from(members > 1));
            candidates.push((work as u128, members, groups));
        }
    }
    candidates.into_iter().min().unwrap()
}

#[test]
fn finds_the_true_minimum() {
    for (limit, share) in [(usize::MAX, true), (0, true), (17, true), (60, true), (200, true), (usize::MAX, false)] {
        for threads in 1..=26 {
            for jobs in 1..=20 {
                for terms in (1..=14).chain([31, 100]) {
                    let balancer = Balancer::new(jobs, 3, terms).threads(threads).scratch_limit(limit).may_share(share);
                    let balance = balancer.balance().unwrap();
                    let found = (balance.busiest_work(), balance.threads_per_group(), balance.groups());
                    assert_eq!(found, exhaustive(threads, jobs, 3, terms, limit, share), "{balancer:?}");
                    assert!(balance.scratch_len() <= limit, "{balancer:?}");
                }
            }
        }
    }
}

#[test]
fn assignments_cover_all_work_once() {
    for threads in 1..=17 {
        for jobs in 0..=12 {
            for terms in [0, 1, 2, 5, 16, 37] {
                let balance = Balancer::new(jobs, 4, terms).threads(threads).balance().unwrap();
                let (mut visits, mut most) = (vec![0; jobs * terms], 0);
                assert!(balance.busy_threads() <= threads);
                for thread in 0..threads + 2 {
                    let assignment = balance.assignment(thread);
                    assert_eq!(assignment.is_some(), thread < balance.busy_threads());
                    let Some(work) = assignment else { continue };
                    assert_eq!(work.group() * balance.threads_per_group() + work.rank(), thread);
                    assert!(!work.jobs().is_empty() && work.reduction().is_empty() == (terms == 0));
                    work.jobs().for_each(|job| work.reduction().for_each(|term| visits[job * terms + term] += 1));
                    let merge = usize::from(balance.threads_per_group() > 1);
                    most = most.max(4 * work.jobs().len() * (work.reduction().len() + merge));
                }
                assert!(visits.iter().all(|&count| count == 1), "{balance:?}");
                assert_eq!(most as u128, balance.busiest_work(), "{balance:?}");
            }
        }
    }
}

#[test]
fn plans_a_billion_jobs() {
    for threads in [1, 7, 512, 65_536] {
        let balance = Balancer::new(1_000_000_000, 16, 100_000).threads(threads).balance().unwrap();
        assert_eq!(balance.busiest_work(), exhaustive(threads, 1_000_000_000, 16, 100_000, usize::MAX, true).0);
        assert_eq!(balance.assignment(balance.busy_threads() - 1).unwrap().jobs().end, 1_000_000_000);
    }
}

#[test]
fn extreme_sizes_never_overflow() {
    let sizes = [0, 1, 3, 1 << 31, usize::MAX / 2, usize::MAX];
    for (jobs, size) in sizes.into_iter().flat_map(|jobs| sizes.map(|size| (jobs, size))) {
        for terms in sizes {
            let balance = Balancer::new(jobs, size, terms).threads(65_536).balance();
            assert_eq!(balance.is_ok(), jobs.checked_mul(size).is_some());
            let Ok(balance) = balance else { continue };
            assert_eq!(
                balance.scratch_len() as u128,
                (balance.threads_per_group() as u128 - 1) * (jobs * size) as u128
            );
            assert!(balance.busiest_work() <= (jobs * size) as u128 * terms as u128);
            let last = balance.assignment(balance.busy_threads().saturating_sub(1));
            assert_eq!(last.map(|work| (work.jobs().end, work.reduction().end)), (jobs > 0).then_some((jobs, terms)));
        }
    }
}
