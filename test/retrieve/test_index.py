import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from displace_ros.retrieve.index import Index


@given(st.integers(0, 1000), st.integers(1, 70), st.floats(0, 1))
def test_excluded_rows_never_use_up_the_shortlist(seed, size, share):
    random, index = np.random.default_rng(seed), Index()
    descriptors, query = random.normal(size=(size, 32)).astype(np.float16), random.normal(size=32).astype(np.float16)
    among = random.random(size) < share
    for descriptor in descriptors:
        index.add(descriptor)
    best = [row for row in np.argsort(-(descriptors.astype(float) @ query)) if among[row]]
    assert list(index.search(query, among, 5)) == best[:5]
