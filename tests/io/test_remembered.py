"""Later events are read as the first log was."""

import inspect
import json
import re
import subprocess
import sys
from dataclasses import fields
from datetime import datetime

import pandas as pd
import pytest
from logs import contents, pairs_of, stream
from manual import ROOT

from graphcf import read
from graphcf.cli.main import main
from graphcf.core.errors import ConfigError, DataError, ModelFileError, NoEventsError
from graphcf.io.options import ReadOptions, flag
from graphcf.io.reading import conformed, read_like

HEADER = "user,item,rating,event,country\n"
LOG = HEADER + "u,a,5,view,FR\nu,b,1,view,FR\nu,c,5,cart,FR\nu,d,5,view,DE\n"


def rules_of(text, **options):
    return json.loads(json.dumps(read(stream(text), **options).rules))


def liked(data):
    return "".join(sorted(item for _, item in pairs_of(data)))


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "later.csv").write_bytes(stream(content).read())
        return path

    return save


def test_the_options_that_select_rows_are_remembered():
    rules = rules_of(LOG, min_rating=4, avoid="cart", where="country = 'FR'", min_degree=1)
    assert rules.keys() == {"min_rating", "avoid", "where", "found"}
    assert liked(read_like(rules, stream(LOG))) == "a"
    assert liked(read_like(rules, stream(LOG), min_rating=1, where="true")) == "abd"


def test_no_place_is_remembered(saved):
    assert "later" not in json.dumps(read(saved(LOG), keep_crawlers=True).rules)


def test_remembered_columns_and_formats_apply_only_where_they_fit():
    first = "who,what,n,on\nu,a,2,31012024\n"
    rules = rules_of(
        first,
        user_col=1,
        item_col="what",
        weight_col="n",
        time_col="on",
        time_format="%d%m%Y",
        min_rating=1,
    )
    data = read_like(rules, stream("n,on,what,who\n3,01022024,b,v\n"))
    assert (str(contents(data)["v", "b"][1]), data.weights_requested) == (
        "2024-02-01 00:00:00",
        True,
    )
    data = read_like(rules, stream("item,user,date\nb,v,2024-03-04\n"))
    assert (str(contents(data)["v", "b"][1]), data.weights_requested) == (
        "2024-03-04 00:00:00",
        False,
    )


def test_a_header_of_unusual_names_is_known_again():
    rules = rules_of("wer,was\nann,tea\n", user_col="wer", item_col="was")
    assert pairs_of(read_like(rules, stream("was,wer\njam,bob\n"))) == {("bob", "jam")}
    with pytest.raises(NoEventsError):
        read_like(rules, stream("wer,was\n"))


def test_a_remembered_layout_applies_to_files_that_leave_it_open(saved):
    rules = rules_of("1 2 3\n", format="adjacency")
    assert liked(read_like(rules, saved("7 8 1\n7 9 2\n"))) == "1289"
    assert liked(read_like(rules, saved("user,item\n7,8\n"))) == "8"
    rules = rules_of("user,item\nu,ř\n".encode("cp1250"), encoding="cp1250")
    for encoding in ("cp1250", "utf-8"):
        assert liked(read_like(rules, saved("user,item\nv,ř\n".encode(encoding)))) == "ř"


def test_lists_are_read_as_lists_again():
    baskets = rules_of("oat milk,eggs,jam,tea,rye\nrye,jam\ntea,eggs,jam\n", format="baskets")
    assert liked(read_like(baskets, stream("a,b\nb,c\n"))) == "abbc"
    lists = rules_of("1 20 30 40 50 60\n2 20 30\n")
    assert liked(read_like(lists, stream("3 20 30\n"))) == "2030"
    assert liked(read_like(lists, stream("user,item\n3,20\n"))) == "20"


def test_cells_are_split_or_kept_whole_as_before():
    text = 'user,item\nu,"p1,p2"\nv,"p2,p3"\nw,"p3,p1"\n'
    assert liked(read_like(rules_of(text, format="csv"), stream(text))) == "p1,p2p2,p3p3,p1"
    assert liked(read_like(rules_of(text), stream('user,item\nx,"jam,tea"\n'))) == "jamtea"
    lines = rules_of("a,b\nb,c\n", format="baskets")
    assert liked(read_like(lines, stream("customer,product\nx,oat milk\n"))) == "oat milk"


@pytest.mark.parametrize(("first", "month"), [("13/01/2024", 2), ("01/13/2024", 1)])
def test_the_order_of_dates_is_remembered(first, month):
    rules = rules_of(f"user,item,date\nu,a,{first}\n")
    data = read_like(rules, stream("user,item,date\nu,a,01/02/2024\n"))
    assert contents(data)["u", "a"][1].month == month


def test_the_decimal_mark_is_remembered():
    rules = rules_of("user;item;qty\nu;a;1,5\n", weight_col="qty")
    assert read_like(rules, stream("user;item;qty\nu;a;1.200\n")).pairs.weights.tolist() == [1200]


def test_the_scale_is_remembered():
    hour = "user,item,rating\nu,a,1\nu,b,0\n"
    assert liked(read_like(rules_of(hour + "u,c,10\n"), stream(hour))) == "ab"
    assert liked(read_like(rules_of(hour), stream("user,item,rating\nu,b,0\n"))) == ""


def test_columns_that_were_chosen_by_their_contents_are_remembered(saved):
    header = "user_id,session_id,item\n"
    rules = rules_of(header + "".join(f",s{n},a\n" for n in range(6)))
    hour = header + "7,s9,b\n"
    assert pairs_of(read_like(rules, stream(hour))) == {("s9", "b")}
    assert pairs_of(conformed(read(saved(hour)), rules)) == {("s9", "b")}


def test_a_column_that_was_not_feedback_does_not_become_it():
    header = "user,item,likes,state\n"
    rules = rules_of(header + "u,a,17,paid\nu,b,0,paid\nu,c,1,refunded\n")
    assert (
        liked(read_like(rules, stream(header + "u,a,0,paid\nu,b,1,refunded\nu,c,1,refunded\n")))
        == "abc"
    )


def test_positions_are_remembered_only_for_the_same_columns():
    rules = rules_of("a,u,4,1700000000\n", user_col=2, item_col=1)
    data = read_like(rules, stream("b,v,1700000000\n"))
    assert contents(data) == {("v", "b"): (None, datetime(2023, 11, 14, 22, 13, 20))}


def test_a_condition_holds_whatever_a_small_file_looks_like():
    rules = rules_of("user,item,code\nu,a,X1\nu,b,POST\n", where="code <> 'POST'")
    assert liked(read_like(rules, stream("user,item,code\nu,c,17\n"))) == "c"


@pytest.mark.parametrize("later", ["user,item\nu,a\n", "u a b c d e\nv a\n"])
def test_a_condition_that_cannot_apply_says_how_to_override_it(later):
    rules = rules_of(LOG, where="country = 'FR'")
    with pytest.raises(ConfigError, match=r"model remembers.*--where true"):
        read_like(rules, stream(later))
    assert len(read_like(rules, stream(later), where="true"))


@pytest.mark.parametrize("later", ["", HEADER, HEADER + "u,d,5,view,DE\n"])
def test_a_source_without_a_usable_row(later):
    with pytest.raises(NoEventsError):
        read_like(rules_of(LOG, where="country = 'FR'"), stream(later))


@pytest.mark.parametrize(
    "where",
    [
        "item IN (SELECT item FROM read_csv('{path}'))",
        "EXISTS (FROM '{path}')",
        "list_bool_and([x = 1 FOR x IN (SELECT [1] FROM glob('{path}'))])",
        "json_serialize_plan('FROM ''{path}''') <> ''",
        "current_setting('temp_directory') <> ''",
        "'threads'.CURRENT_SETTING() > 0",
        "getenv('HOME') <> ''",
    ],
)
def test_a_condition_sees_only_its_row(where, saved):
    where = where.format(path=saved(LOG))
    with pytest.raises(ConfigError, match="may look only at the row"):
        read(stream(LOG), where=where)
    with pytest.raises(ConfigError, match="may look only at the row"):
        read_like({"where": where}, stream(LOG))


@pytest.mark.parametrize("rules", [{"min_rating": "x"}, {"found": 1}, {"found": {"columns": [1]}}])
def test_damaged_rules_are_refused(rules):
    with pytest.raises(ModelFileError, match="damaged"):
        read_like(rules, stream(LOG))


def test_data_that_was_read_without_the_rules_is_conformed(saved):
    on_events = rules_of(LOG, min_rating=4, avoid="cart")
    assert liked(conformed(read(stream(LOG)), on_events)) == "ad"
    assert liked(conformed(read(stream(LOG), min_rating=1), on_events)) == "abd"
    rules = rules_of(LOG, min_rating=4, where="country = 'FR'")
    for source in (saved(LOG), pd.read_csv(stream(LOG))):
        assert liked(conformed(read(source), rules)) == "ac"
    with pytest.raises(ConfigError, match=r"from a stream.*where='true'"):
        conformed(read(stream(LOG)), rules)
    assert liked(conformed(read(stream(LOG), where="true"), rules)) == "acd"
    data = read_like(rules, stream(LOG))
    assert conformed(data, rules) is data


def test_a_file_that_is_gone_is_named(saved):
    data = read(path := saved(LOG))
    path.unlink()
    with pytest.raises(ConfigError, match="cannot be read again: No file matches"):
        conformed(data, rules_of(LOG, where="country = 'FR'"))
    with pytest.raises(DataError, match="No file matches"):
        read(path)


def test_the_signature_the_flags_and_the_docs_list_the_same_options():
    names = [field.name for field in fields(ReadOptions)]
    parameters = inspect.signature(read).parameters
    assert set(parameters) == {"source", "catalog", *names}
    assert all(each.annotation is not each.empty for each in parameters.values())
    assert sorted(re.findall(r"^ {8}(\w+): .", read.__doc__, re.M)) == sorted(parameters)
    flags = {each.opts[0]: each.help for each in main.commands["split"].params[1:]}
    assert all(flags[flag(name)] in read.__doc__ for name in names)
    page = (ROOT / "docs/data.md").read_text("utf-8")
    assert [name for name in names if f"`{flag(name)}" not in page] == []


def test_the_flags_need_no_heavy_import():
    code = "import sys, graphcf.cli.main; print({'numpy', 'pydantic', 'duckdb'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_an_empty_folder_is_a_quiet_hour_and_hides_no_other_source(tmp_path):
    with pytest.raises(NoEventsError, match="is empty"):
        read_like(rules_of(LOG), tmp_path)
    assert liked(read([tmp_path, stream(LOG)])) == "abcd"
