"""A quick batch of random graphs, and proof that the judge can tell a wrong answer."""

import numpy as np
import pytest

from random_graphs.cases import Case
from random_graphs.judge import describe, fault_in, faults


@pytest.mark.parametrize("seed", range(300))
def test_every_way_of_running_keeps_the_answer(seed):
    case = Case(seed)
    assert list(faults(case)) == [], describe(case)


def test_an_error_of_one_percent_is_noticed_in_most_outputs():
    noticed = []
    for case in map(Case, range(200)):
        state = case.as_written(case.runs[0].feeds)
        for want, radius in (state[name] for name in case.outputs):
            with np.errstate(over="ignore"):
                noticed.append(bool(fault_in(want * np.float32(1.01), want, radius)))
    assert np.mean(noticed) > 0.8


@pytest.mark.parametrize("wrong", [0.0, np.nan, np.inf])
def test_an_exact_element_must_have_its_bits(wrong):
    want = np.float32([-0.0])
    assert fault_in(want, want, np.zeros(1)) is None
    assert fault_in(np.float32([wrong]), want, np.zeros(1))
