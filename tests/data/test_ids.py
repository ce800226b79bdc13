import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcf.core.errors import DataError
from graphcf.data.catalog import Catalog
from graphcf.data.ids import IdMap
from graphcf.data.texts import Texts
from graphcf.io.columns.dictionary import Dictionary

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
an_id = st.one_of(
    st.text(min_size=1, max_size=20).filter(lambda text: text == text.strip()),
    st.integers(-5, 10**20).map(str),
    st.text("ab\0", min_size=7, max_size=19),
    st.text("ab", max_size=2).map(lambda tail: "a long shared prefix:" + tail),
)


@seeded
@given(st.lists(an_id, max_size=40))
def test_ids_come_back_as_written_in_an_order_of_their_own(written):
    ids, indices = IdMap.factorize(written)
    loaded = IdMap.from_arrays(ids.to_arrays())
    assert loaded.decode(indices) == written
    assert loaded.encode(written).tolist() == indices.tolist()
    expected = sorted(set(written), key=lambda text: (len(text.encode()), text.encode()))
    assert loaded.decode(range(len(loaded))) == expected


@seeded
@given(st.lists(st.lists(an_id | st.just(""), max_size=30), max_size=4))
def test_the_dictionary_numbers_strings_as_a_dict_does(batches):
    dictionary, seen = Dictionary(), {}
    for batch in batches:
        texts = Texts.of(batch)
        numbers = dictionary.add(texts.text, np.append(0, texts.ends).astype(np.int32))
        assert numbers.tolist() == [seen.setdefault(s, len(seen)) if s else -1 for s in batch]
    assert dictionary.texts().decode() == list(seen)


@pytest.mark.parametrize("prefix", ["u", "longer than sixteen bytes "])
def test_the_dictionary_keeps_its_numbers_as_it_grows(prefix):
    dictionary = Dictionary()
    for size in (100, 3000, 20_000, 20_000):
        texts = Texts.of([f"{prefix}{n}" for n in range(size)])
        numbers = dictionary.add(texts.text, np.append(0, texts.ends).astype(np.int32))
        assert (numbers == np.arange(size)).all()


@pytest.mark.parametrize("others", [[], ["guest"]])
def test_a_customer_is_found_however_the_number_is_spelled(others):
    ids, indices = IdMap.factorize(["17850", "9", *others])
    asked = [17850, "17850", "17850.0", 17850.0, np.int32(17850), " 17850 "]
    assert set(ids.encode(asked)) == {indices[0]}
    assert set(ids.encode(["017850", "17850.5", "", None, float("nan"), 10**30, "\udc80"])) == {-1}


def test_leading_zeros_keep_ids_apart():
    ids, indices = IdMap.factorize(["007", "7"])
    assert ids.encode(["007", 7, "07"]).tolist() == [*indices, -1]


def test_integers_stay_integers_in_numeric_order():
    ids, _ = IdMap.factorize(np.array([10, -3, 2**40, 9]))
    assert IdMap.from_arrays(ids.to_arrays()).decode(range(4)) == [-3, 9, 10, 2**40]
    assert ids.encode(np.array([9, 8])).tolist() == [1, -1]


@pytest.mark.parametrize(
    "damage",
    [
        {"text": np.frombuffer(b"bacc", np.uint8)},
        {"text": np.frombuffer(b"abc", np.uint8)},
        {"counts": np.array([2**62, -1])},
        {"widths": np.array([0, 4])},
        {"widths": np.array([1.0, 2.0])},
        {"integers": np.array([1])},
    ],
)
def test_damaged_id_arrays_are_refused(damage):
    with pytest.raises(DataError, match="stored ids"):
        IdMap.from_arrays(IdMap.factorize(["a", "b", "cc"])[0].to_arrays() | damage)


def test_a_catalogue_survives_its_arrays_and_a_selection():
    catalog = Catalog.from_columns(["Thé", "", "Mug"], {"genre": ["a", "b", "ç"]})
    loaded = Catalog.from_arrays(catalog.to_arrays()).take(np.array([0, 2]))
    assert loaded.names([1, 0, 1]) == ["Mug", "Thé", "Mug"]
    assert (loaded.attributes, loaded.values("genre", [1])) == (["genre"], ["ç"])
    with pytest.raises(DataError, match="stored catalogue"):
        Catalog.from_arrays(catalog.to_arrays() | {"offsets": np.array([0, 99, 4])})
