"""A short run of the fuzzer, and the inputs with which longer ones found faults."""

import io
from collections import defaultdict

import pytest
from faults.fuzz import fuzz, targets

from graphcf import GraphCFError, read
from graphcf.io.writing import write_rows
from graphcf.models import create

QUICK = {"models": 40, "resuming": 16, "filters": 100, "id_files": 100, "config_files": 100}


@pytest.fixture(scope="module")
def outcomes():
    found = defaultdict(dict)
    cases = [(name, number) for name in targets() for number in range(QUICK.get(name, 10))]
    for name, number, outcome in fuzz(cases):
        found[name][number] = outcome
    return found


@pytest.mark.parametrize("target", targets())
def test_damaged_input_gives_a_result_or_one_of_our_errors(outcomes, target):
    faults = {n: each for n, each in outcomes[target].items() if each not in ("result", "refused")}
    assert not faults
    assert "result" in outcomes[target].values()  # or the input never gets past the first check


LOG = "user,item,quantity,time\n1,2,3,2024-01-01\n"
LONG = 300_000  # work that grew with its square would take many minutes


def read_text(text, **options):
    return read(io.BytesIO(text.encode()), **options)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"Orders\nuser,item,review\n1,2,{'x' * LONG}\n", id="long cell"),
        pytest.param(f"user,item,quantity\n1,2,1{'.' * LONG}x\n", id="dots"),
        pytest.param(f"user,item,quantity\n1,2,{'.' * LONG}x1\n", id="dots first"),
        pytest.param(f"{'1' * 100_000} x\n1,2\n", id="digits in a title"),
        pytest.param(f"1,2,{'1' * LONG}x\n", id="digits in a cell"),
    ],
)
def test_a_long_value_is_read(text):
    assert len(read_text(text, format="csv", header=text.startswith(("O", "u")))) == 1


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (LOG, {"encoding": "utf-16"}, "not all utf-16"),
        (LOG, {"encoding": "idna"}, "not a text encoding"),
        (LOG, {"encoding": "undefined"}, "not a text encoding"),
        (LOG, {"where": "item = '\udce9'"}, "--where .* UTF-8"),
        (LOG, {"time_format": "%Y\udce9"}, "--time-format .* UTF-8"),
        (LOG, {"user_col": "9" * 5000}, "no column"),
        (LOG, {"time_format": "%\u2028"}, "format"),
        pytest.param("user,item" + ",x" * 20_000 + "\n1,2\n", {}, "20,002 columns", id="wide"),
    ],
)
def test_the_cause_is_named(text, options, cause):
    with pytest.raises(GraphCFError, match=cause):
        read_text(text, **options)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_name_need_not_be_utf8(tmp_path, suffix):
    write_rows([{"user": ["ann"], "item": ["tea"]}], path := tmp_path / f"caf\udce9.{suffix}")
    assert len(read(path)) == 1


@pytest.mark.parametrize(
    "line",
    [
        pytest.param("dim = " + "9" * 5000, id="digits"),
        pytest.param("dim = " + "[" * 2000, id="brackets"),
        pytest.param("#" * (1 << 21), id="huge"),
        'preset = "gowalla"\nobjective = []',
    ],
)
def test_a_strange_config_file_is_refused(tmp_path, line):
    (path := tmp_path / "config.toml").write_text(line)
    with pytest.raises(GraphCFError):
        create("lightgcn", config=path)
