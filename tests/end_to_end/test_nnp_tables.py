"""What fit and apply make of people's tables, of their encodings, and of keys and sizes that cannot serve."""

import csv
import io
import json
import resource

import pytest

FIT = ("nnp", "fit", "optimizer.steps=2", "data.test_fraction=0", "overwrite=true")
HASH_IDS = "id,x,y\nA1,1.5,2\n#2,2.5,3\nA3,3.5,4\n#4,4.5,5\nA5,5.5,6\n"


def fit(apps, text, *keys, encoding="utf-8", **options):
    (apps.folder / "t.csv").write_text(text, encoding=encoding)
    return apps.run(*FIT, "data.train=t.csv", "output.model=m.json", *keys, **options)


def model_of(apps):
    model = json.loads((apps.folder / "m.json").read_text(encoding="utf-8"))
    return {column["name"]: column["mean"] for column in (*model["inputs"], model["target"])}


def apply(apps, text, *keys, encoding="utf-8"):
    (apps.folder / "new.csv").write_text(text, encoding=encoding)
    return list(csv.DictReader(io.StringIO(apps.run("nnp", "apply", "model=m.json", "input=new.csv", *keys).stdout)))


def test_every_row_comes_through_with_its_id(apps):
    fit(apps, HASH_IDS, "output.table=fit.csv")
    assert model_of(apps) == {"x": 3.5, "y": 4}
    rows = apply(apps, HASH_IDS)
    assert [row["id"] for row in rows] == ["A1", "#2", "A3", "#4", "A5"]
    with (apps.folder / "fit.csv").open() as file:
        assert list(csv.DictReader(file)) == [row | {"set": "train"} for row in rows]
    apps.run("plot", "fit", "fit.csv", "-o", "fit.svg")
    assert ">x<" in (apps.folder / "fit.svg").read_text()

    first, third = rows[0]["predicted"], rows[2]["predicted"]
    assert [row["predicted"] for row in apply(apps, "x\n1.5\n\n3.5\n")] == [first, "", third]
    rows = apply(apps, ',x,tag,y\n007,1.5,=1+1,2 eV\n-8,NA,"a,b",\n9,3.5,,4 eV\n')
    assert [list(row.values()) for row in rows] == [
        ["007", " =1+1", "2 eV", "1.5", first],
        ["-8", "a,b", "", "", ""],
        ["9", "", "4 eV", "3.5", third],
    ]


@pytest.mark.parametrize(
    ("text", "keys", "means"),
    [
        ("x y\n1,5 2,5\n2,5 3,5\n3,5 4,5\n", [], {"x": 2.5, "y": 3.5}),
        ("Sample ID,x,y,note\n1,1,2,a\n2,3,4,b\n", [], {"x": 2, "y": 3}),
        ("index,y,id\n1.5,2,7\n2.5,4,8\n", [], {"index": 2, "y": 3}),
        ("400,450\n1.5,2\n3.5,1\n", ["data.target=450"], {"400": 2.5, "450": 1.5}),
    ],
)
def test_the_columns_are_those_that_were_meant(apps, text, keys, means):
    fit(apps, text, *keys)
    assert model_of(apps) == means


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("x,z,y\n1,5,2 eV\n2,7,3 eV\n3,8,4 eV\n", 't.csv:2: "2 eV" in column "y"'),
        ("x,z,y\n1,5,\n2,7,\n", "data.target"),
        ("x,z,y\n1,5,high\n2,7,low\n", "data.target"),
        ("x,y,fold\n1,5,0\n2,7,0\n", "data.target"),
        ("x,z,y\n1,$5,2\n2,$7,3\n", "data.inputs"),
        ("400,450,500,550\n1.5,2,3,4\n3.5,1,4,5\n4.5,2,5,7\n5.5,3,6,1\n", "t.csv:1: this row could be the header"),
    ],
)
def test_an_ambiguous_table_is_refused(apps, text, complaint):
    assert complaint in fit(apps, text, status=2).stderr


@pytest.mark.parametrize(("encoding", "name"), [("windows-1251", "энергия"), ("windows-1252", "cost €")])
def test_the_key_encoding_says_how_bytes_become_text(apps, encoding, name):
    text = f"x,{name}\n1,2\n3,4\n"
    complaint = fit(apps, text, encoding=encoding, status=2, ranks=2).stderr
    assert all(part in complaint for part in ("t.csv:1:", "UTF-8", "key encoding"))
    fit(apps, text, f"encoding={encoding}", f"data.target={name}", encoding=encoding)
    assert list(model_of(apps)) == list(apply(apps, text, f"encoding={encoding}", encoding=encoding)[0])[:2]
    assert list(model_of(apps)) == ["x", name]

    case = f"data.train = 't.csv'\nencoding = '{encoding}'\ndata.target = '{name}'\n"
    (apps.folder / "c.toml").write_text(case, encoding="utf-8")
    apps.run(*FIT, "c.toml")
    (apps.folder / "c.toml").write_text(case, encoding=encoding)
    assert "c.toml:3:" in apps.run(*FIT, "c.toml", status=2).stderr
    apps.run(*FIT, "c.toml", f"encoding={encoding}")


@pytest.mark.parametrize(
    "keys",
    [
        ["optimizer.batch=32", "optimizer.kind=lm"],
        ["optimizer.learning_rate=0.1", "optimizer.kind=lm"],
        ["optimizer.final_learning_rate=0.1", "optimizer.kind=lm"],
        ["optimizer.momentum=0.5", "optimizer.kind=lm"],
        ["morse.depth=2"],
        ["data.decimal=comma", "data.train=morse"],
        ["encoding=no-such"],
    ],
)
def test_a_key_that_would_have_no_effect_is_refused(apps, keys):
    assert keys[0].partition("=")[0] + " = " in fit(apps, HASH_IDS, *keys, status=2).stderr


def test_defaults_may_be_spelt_out_and_keys_of_adam_choose_it(apps):
    fit(apps, HASH_IDS, "optimizer.kind=lm", "optimizer.momentum=0.9", "morse.depth=1", "data.points=1000")
    assert "adam" in fit(apps, HASH_IDS, "optimizer.momentum=0.5").stderr


@pytest.mark.parametrize(
    "words",
    [
        (*FIT, "data.train=morse", "data.points=100000000"),
        (*FIT, "data.train=morse", "data.points=10000000", "output.table=t.csv"),
        ("bench", "allreduce", "sizes=1073741824"),
        ("bench", "pipeline", "chunk_bytes=268435456"),
    ],
)
def test_a_run_too_large_for_memory_is_refused(apps, without_asan, words):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1500000 << 10, 1500000 << 10))

    assert "of memory" in apps.run(*words, status=2, preexec_fn=limit).stderr
