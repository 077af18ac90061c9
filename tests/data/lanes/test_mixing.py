import itertools
from collections import Counter

import numpy as np
import pytest

from runtime.data import DataError, Dataset, Loader, StateError
from runtime.data.lanes import stages
from tests.data.lanes.corpora import tokens
from tests.support.reading import Reader

A, B, C = (
    Dataset.range(1000 * n, 1000 * n + size).shuffle(seed=n) for n, size in enumerate([50, 700, 9])
)


def of(source, numbers):
    return [number for number in numbers if number // 1000 == source]


@pytest.mark.parametrize("options", [{"batch_size": 100}, {"global_batch_size": 200, "lanes": 50}])
def test_every_stretch_has_each_source_by_its_weight(options):
    weights = [0.695, 0.3, 0.005]
    sources = [Dataset.range(10**6 * n, 10**6 * (n + 1)) for n in range(3)]
    reader = Reader(Dataset.mix(sources, weights, seed=3), repeat=True, **options)
    drawn = np.array(reader.take(130)) // 10**6
    for source, weight in enumerate(weights):
        shares = np.convolve(drawn == source, np.ones(10_000), "valid") / 10_000
        assert np.abs(shares - weight).max() < 0.01


def test_each_source_goes_through_its_own_epochs():
    drawn = Reader(Dataset.mix([A, B, C], [2, 1, 1]), repeat=True).take(3000)
    for number, source in enumerate([A, B, C]):
        epochs = itertools.chain.from_iterable(source.iterate(epoch=e) for e in itertools.count())
        assert (own := of(number, drawn)) == list(itertools.islice(epochs, len(own)))


def test_a_finite_epoch_ends_with_the_first_source_to_run_out():
    drawn = list(Dataset.mix([A, B]))
    assert sorted(of(0, drawn)) == sorted(A)
    assert 48 <= len(of(1, drawn)) <= 52


def test_the_seed_changes_the_order():
    assert list(Dataset.mix([A, B], seed=1)) != list(Dataset.mix([A, B], seed=2))


def test_weights_count_elements_where_the_mix_is():
    def keep(number):
        return number >= 1000 or number % 10 == 0

    after = Counter(
        n // 1000 for n in Reader(Dataset.mix([A, B]).filter(keep), repeat=True).take(1100)
    )
    before = Reader(Dataset.mix([A.filter(keep), B]), repeat=True).take(1100)
    assert 95 <= after[0] <= 105
    assert 545 <= len(of(0, before)) <= 555


@pytest.mark.parametrize("options", [{}, {"global_batch_size": 4}])
@pytest.mark.parametrize(
    "changed",
    [
        Dataset.mix([A, B], [1, 9]),
        Dataset.mix([C, B, A]),
        Dataset.mix([B, C]),
        Dataset.mix([A, B], [0, 1]),
        B,
    ],
)
def test_a_mix_changed_on_purpose_goes_on_where_each_source_was(changed, options):
    before = (reader := Reader(Dataset.mix([A, B]), repeat=True, **options)).take(10)
    with pytest.raises(StateError, match=r"another mix.*strict=False"):
        Reader(changed, state=reader.state(), repeat=True, **options)
    after = Reader(changed, state=reader.state(), strict=False, repeat=True, **options).take(100)
    own = of(1, before + after)
    assert len(own) == len(set(own)) > len(of(1, before))
    if not options:
        assert own == list(B)[: len(own)]


def test_a_source_of_weight_0_keeps_its_place():
    before = (first := Reader(Dataset.mix([A, B]), repeat=True)).take(20)
    paused = Reader(Dataset.mix([A, B], [0, 1]), state=first.state(), strict=False, repeat=True)
    assert not of(0, paused.take(20))
    after = Reader(Dataset.mix([A, B]), state=paused.state(), strict=False, repeat=True).take(20)
    assert (own := of(0, before + after)) == list(A)[: len(own)]


def test_half_a_packed_document_outlives_a_change_of_weights():
    def rows(weights):
        return Dataset.mix([A, B], weights).map(tokens).pack(7)

    seen = (reader := Reader(rows([1, 1]))).take(5)
    seen += Reader(rows([1, 0]), state=reader.state(), strict=False).take()
    own = [token for row in seen for token in row["input_ids"].tolist() if 0 < token < 100_000]
    assert own == [token for number in A for token in tokens(number)]


def test_a_state_with_none_of_the_sources_is_refused_all_the_same():
    with pytest.raises(StateError, match="another dataset: its source was"):
        Reader(Dataset.mix([C]), state=Reader(Dataset.mix([A, B])).state(), strict=False)


def test_indices_name_the_source_and_the_record():
    drawn = (reader := Reader(mixed := Dataset.mix([A, B, C]))).take(9)
    for number, (index,) in zip(drawn, reader.indices, strict=True):
        assert mixed.source_of(index) == divmod(number, 1000)
        assert mixed.locate(index) == "source {}, record {}".format(*divmod(number, 1000))


def test_a_source_that_gives_nothing_is_named():
    with pytest.raises(Exception, match=r"range\(2000, 2009\) gave no elements"):
        Reader(Dataset.mix([A, C.filter(lambda _: False)]), repeat=True).take(10)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Dataset.mix([]), "a list of Datasets"),
        (lambda: Dataset.mix(A), "a list of Datasets"),
        (lambda: Dataset.mix([A, [1]]), "a list of Datasets"),
        (lambda: Dataset.mix([A, B], [1]), "1 weights for 2 datasets"),
        (lambda: Dataset.mix([A, B], [0, 0]), "not all 0"),
        (lambda: Dataset.mix([A, B], [-1, 2]), "from 0 up"),
        (lambda: Dataset.mix([A, B], [float("nan"), 2]), "from 0 up"),
        (lambda: Dataset.mix([A, B]).batch(2), "cannot follow a mix"),
        (lambda: Dataset.mix([A, B]).shuffle(seed=1), "shuffled already"),
        (lambda: len(Dataset.mix([A, B])), "not known"),
    ],
)
def test_bad_arguments_are_explained(make, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        make()


def test_a_filter_that_leaves_nothing_of_a_repeated_mix_is_an_error(monkeypatch):
    monkeypatch.setattr(stages, "MOST_EMPTY", 500)
    nothing = Dataset.mix([A, B]).filter(lambda number: number < 0)
    loader = Loader(nothing, batch_size=2, repeat=True, fork=True)
    with loader, pytest.raises(DataError, match="gave no element"):
        next(iter(loader))
