import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqdraw.data.decode import refuse_missing, without_broken
from seqdraw.data.readers import read_folder, read_table
from seqdraw.data.readers.own.spreadsheet import read_sheet
from seqdraw.errors import UserError
from tests.data import trees
from tests.data.trees import classes_by_path, contents

LABELS = ["NA", "007", "7", "Café, au lait"]
ROWS = [[f"photos/img {n}.jpg", LABELS[n % 4], "train" if n < 8 else "test"] for n in range(12)]
HEADER = ["path", "label", "split"]


def text_of(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


PLAIN = text_of([HEADER, *ROWS])


@pytest.fixture
def read(tmp_path, cache):
    for number in range(12):
        trees.write_image(tmp_path / ROWS[number][0], number, (4, 4))

    def read(content, **keys):
        (tmp_path / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path, cache, **keys)

    return read


def test_each_image_has_its_rows_label_as_text_and_its_split(read, tmp_path):
    data = read(PLAIN)
    assert sorted(data.class_names) == sorted(LABELS)
    for split in ("train", "test"):
        assert classes_by_path(data, split, tmp_path) == {path: label for path, label, side in ROWS if side == split}
    assert "columns 'path' and 'label'" in data.origins[0] and "where 'split' is test" in data.origins[1]


SAVED = {
    "semicolons": text_of([HEADER, *ROWS], delimiter=";"),
    "excel's sep line": "sep=;\n" + text_of([HEADER, *ROWS], delimiter=";", lineterminator="\r\n"),
    "tabs": text_of([HEADER, *ROWS], delimiter="\t", lineterminator="\r\n"),
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "old mac": PLAIN.replace("\n", "\r"),
    "all quoted": text_of([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "other case": text_of([["File Name", "CLASS", "Set"], *([p.upper(), c, s.title()] for p, c, s in ROWS)]),
    "empty rows and columns": text_of(
        [[], ["", *HEADER, ""], *(r for row in ROWS for r in ([""] * 5, ["", *row, ""]))]
    ),
    "title": text_of([["Photos, 2024", "", ""], ["By", "Ann"], [], HEADER, *ROWS], delimiter=";"),
    "comments": "# made by hand, in May\n" + PLAIN + "# the end\n",
    "spaces": text_of([[f" {cell} " for cell in row] for row in [HEADER, *ROWS]]),
    "no heading": text_of(ROWS),
    "other language": text_of([["Bild", "Art", "Teil"], *ROWS]),
    "pandas' index": text_of([["", *HEADER[::-1]], *([n, *row[::-1]] for n, row in enumerate(ROWS[::-1]))]),
    "two tables joined": PLAIN + PLAIN,
    "backslashes": PLAIN.replace("photos/", ".\\photos\\"),
    "no extensions": PLAIN.replace(".jpg", ""),
    "pasted from the web": PLAIN.replace("au lait", "au\N{NO-BREAK SPACE}lait", 1),
    "decomposed accents": PLAIN.replace("é", "e\u0301", 1),
}


@pytest.mark.parametrize("style", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, style):
    plain, other = read(PLAIN), read(SAVED[style])
    assert (contents(other), other.class_names) == (contents(plain), plain.class_names)


@pytest.mark.parametrize(
    ("encoding", "label", "line"), [("cp1252", "Café", 5), ("cp932", "雀", 5), ("utf-16", "Café", 1)]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_table_that_is_not_utf_8_is_refused_until_its_encoding_is_named(read, encoding, label, line, ending):
    content = PLAIN.replace("Café", label).replace("\n", ending).encode(encoding)
    with pytest.raises(UserError, match=rf"labels.csv, line {line}: this is not UTF-8 .*dataset.encoding"):
        read(content)
    assert set(read(content, encoding=encoding).class_names) == {"007", "7", "NA", f"{label}, au lait"}


@pytest.mark.parametrize("mark", ["utf-8", "utf-8-sig"])
def test_one_windows_row_in_a_utf_8_table_is_refused_with_its_line(read, mark):
    *lines, last = PLAIN.splitlines(keepends=True)
    with pytest.raises(UserError, match=r"line 13: this is not UTF-8"):
        read("".join(lines).encode(mark) + last.encode("cp1252"))


@pytest.mark.parametrize("encoding", ["ansi-ish", "base64", 1252, ""])
def test_an_unknown_encoding_is_refused(read, encoding):
    with pytest.raises(UserError, match=r"dataset.encoding=.* is unknown"):
        read(PLAIN, encoding=encoding)


@given(
    st.lists(st.text("ab07#é ,;|\t\"'.", min_size=1, max_size=6).map(str.strip).filter(bool), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([1, -1]),
)
def test_any_label_survives_any_dialect(tmp_path_factory, labels, delimiter, encoding, step):
    rows = [["path", "label"], *([f"{number}.jpg", label] for number, label in enumerate(labels))]
    file = tmp_path_factory.getbasetemp() / "any.csv"
    file.write_bytes(text_of([row[::step] for row in rows], delimiter=delimiter).encode(encoding))
    sheet = read_sheet(file, dict.fromkeys(["path", "label", "split"]), encoding)
    assert [[row.path, row.label] for row in sheet.rows] == rows[1:]


@pytest.mark.parametrize(
    ("content", "message", "keys"),
    [
        (PLAIN.replace("NA,test", "na,test"), "line 10: is the label 'na' the same as 'NA'", {"spellings": "merge"}),
        (PLAIN.replace(",7,test", ",7.0,test"), r"line 12: is the label '7\.0'", {"spellings": "merge"}),
        (PLAIN + "photos/x.jpg,,test\n", "line 14: no label", {"skip_unlabelled": True}),
        (PLAIN.replace(",train", ",0").replace(",test", ",1"), "line 2: the split '0'", {"train": 0, "test": 1}),
        (PLAIN.replace("photos/", ""), r"line 2: there is no image 'img 0\.jpg'", {"images": "photos"}),
        (
            text_of([["path", "class", "split", "category"], *([*row, "x"] for row in ROWS)]),
            "several columns that could be the label .* line 2 .*class, category",
            {"label_column": "Class"},
        ),
        (
            text_of([["path", "ann", "split", "bob"], *([*row, "x"] for row in ROWS)]),
            "no column 'label' .*path, ann, split, bob",
            {"label_column": "ann"},
        ),
    ],
)
def test_an_ambiguity_is_named_with_its_line_and_the_key_that_settles_it(read, content, message, keys):
    with pytest.raises(UserError, match=message) as refusal:
        read(content)
    assert all(f"dataset.{key}" in str(refusal.value) for key in keys)
    assert contents(read(content, **keys)) == contents(read(PLAIN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("path,label\n", "no rows under its heading"),
        ("photos/img 0.jpg\n", "line 1: .* is one column"),
        (b"PK\x03\x04\0\0", "not plain text"),
        (PLAIN + "photos/img 0.jpg,7,train\n", "line 14: .* another label on line 2"),
        (PLAIN + "./photos/img 0.jpg,NA,test\n", "line 14: .* another split on line 2"),
        (PLAIN.replace('"', ""), "line 5: 4 cells under 3 headings"),
        (PLAIN.replace(",007,train", ',"007,train', 1), "line 3: "),
        (PLAIN + ",NA,test\n", "line 14: no path"),
        (PLAIN.replace("NA,test", "NA,"), "line 10: the split ''"),
        (PLAIN.replace("NA,test", "yak,test"), "line 10: yak is not a training class"),
        (PLAIN.replace(",train", ",test"), "no rows marked train"),
        (text_of([HEADER, *ROWS[::4]]), "fewer than two classes"),
    ],
)
def test_a_broken_table_is_refused_in_one_line(read, content, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(content)
    assert "\n" not in str(refusal.value)


def test_val_tests_alone_and_validates_beside_test(read):
    assert contents(read(PLAIN.replace(",test", ",val"))) == contents(read(PLAIN))
    both = PLAIN.replace("NA,test", "NA,val")
    data = read(both)
    assert (len(data.train), len(data.validation), len(data.test)) == (8, 1, 3)
    assert len(read(both, test="val").test) == 1 and len(read(both, train=["train", "val"]).train) == 9
    assert len(read(both, train="[train, 'val']").train) == 9


def test_what_a_table_leaves_out_is_said(read):
    rows = [["Birds"], [*HEADER, "annotator"], *ROWS[1:], ROWS[1]]
    summary = read(text_of(rows)).summary()
    for words in (
        "1 title or comment line",
        "not used: annotator",
        "no row: photos/img 0.jpg",
        "repeated row: line 14",
    ):
        assert words in summary


def test_a_missing_image_is_named_or_skipped(read, cache):
    data = read(PLAIN + "photos/gone.jpg,NA,test\n")
    with pytest.raises(UserError, match=r"gone\.jpg is missing"):
        refuse_missing(data)
    assert contents(without_broken(data, cache)) == contents(read(PLAIN))


def test_a_table_without_splits_is_read_as_its_folders_are(tmp_path, cache, monkeypatch):
    root = trees.class_tree(tmp_path / "pets", ["2", "10"], 15)
    (tmp_path / "mine.csv").write_text(text_of([HEADER[:2], *([path, path.parent.name] for path in root.glob("*/*"))]))
    monkeypatch.chdir(tmp_path)
    data = read_table(tmp_path / "absent", cache, file="mine.csv")
    assert contents(data) == contents(read_folder(root, cache)) and data.class_names == ("2", "10")
    with pytest.raises(UserError, match=r"Found no table labels\.csv.*Set dataset\.file to mine\.csv"):
        read_table(tmp_path, cache)


def test_paths_that_fit_two_folders_are_refused(read, tmp_path):
    for path, _, _ in ROWS:
        trees.write_image(tmp_path / "images" / path, 99)
    with pytest.raises(UserError, match=r"fit both .*dataset\.images"):
        read(PLAIN)
