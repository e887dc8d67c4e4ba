from cuda_support import assert_same_bits
from manual import run_page

from foldsmith import reduce


def test_the_example_has_the_bits_that_it_claims():
    names = run_page("docs/python.md", "cuda")
    assert_same_bits(names["squares"], reduce(names["x"].cpu(), "sumsq", axis=1))
