//! The caller's floating-point mode.

use crate::alone::alone;
use crate::float_mode::{ODD_MODES, within};
use crate::kinds::{input, run_each_kind_on};

/// `within` checks that the mode is left as it was set.
#[test]
fn no_kind_of_kernel_heeds_or_changes_it() {
    alone(&[], || {
        foldsmith::set_cache_capacity(0);
        let x = input();
        let expected = run_each_kind_on(&x).unwrap();
        for &(name, mode) in ODD_MODES {
            assert_eq!(within(mode, || run_each_kind_on(&x)).unwrap(), expected, "{name}");
        }
    });
}
