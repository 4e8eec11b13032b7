import pytest
from support.judging import assert_outcome, check, kernel, problem

SCORES = "torch.randint(12, (jitter(16), 48)).float()"
STABLE = "values, places = (each[:, :8] for each in x.sort(descending=True, stable=True))\n"
REVERSED = "values, places = x.flip(1).sort(descending=True, stable=True)\nplaces = 47 - places\n"


@pytest.mark.parametrize(
    ("ranking", "own", "returned"),
    [
        ("x.topk(8)", STABLE, "places.int(), values"),
        ("x.topk(8)", STABLE, "places.flatten()"),
        ("x.T.topk(8, 0)", STABLE + "places = places.T\n", "places"),
        ("x.sort(descending=True)", REVERSED, "places[:, :8]"),
        ("x.sort(descending=True)", REVERSED, "values, places * 3 + 1"),
    ],
    ids=["indices first", "indices alone", "another dimension", "the head of a sort", "translated indices"],
)
def test_any_of_the_equal_values_may_be_picked(any_device, ranking, own, returned):
    reference = problem(f"values, places = {ranking}\nreturn {returned}", SCORES)
    record = check(reference, kernel(f"{own}return {returned}"), any_device)
    assert_outcome(record, "correct")
    assert record.admitted["ties"]


@pytest.mark.parametrize("stand_in", ["-7", "places[:, :-1]", "x.argmin(1, True)"])
@pytest.mark.parametrize("returned", ["values, places", "values, places + 1"])
def test_a_tie_excuses_no_index_that_is_invalid_repeated_or_of_another_value(stand_in, returned):
    ranking = "values, places = x.topk(8)\n"
    mistake = f"places[:, 1:] = torch.where(values.diff() == 0, {stand_in}, places[:, 1:])\n"
    reference = problem(f"{ranking}return {returned}", SCORES)
    assert_outcome(check(reference, kernel(f"{ranking}{mistake}return {returned}")), "incorrect", "output[1]")


def test_a_stable_sort_sets_the_order_of_its_indices():
    reference = problem("return x.argsort(descending=True, stable=True)", SCORES)
    assert_outcome(check(reference, kernel(f"{REVERSED}return places")), "incorrect")
