"""`kernel-lab grade`, on notebooks as a class hands them in."""

import csv
import json
import multiprocessing
import os
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest

from lab import cli
from lab.exercises import EXERCISES, course, solutions
from lab.exercises.marking import answers, marks, notebooks, submissions

LESSON = course.lessons()["02_threads.ipynb"]
IMPORTS = "%load_ext lab\nimport numpy as np\nfrom numba import cuda\nfrom lab import exercises"


def checked(name, source=None):
    return f'{source or solutions.source(name)}\nexercises.check("{name}", {name})'


def notebook(*cells):
    """A cell is code, or (its type, its text)."""
    pairs = [("code", cell) if isinstance(cell, str) else cell for cell in (IMPORTS, *cells)]
    listed = [{"cell_type": kind, "source": text.splitlines(True)} for kind, text in pairs]
    return json.dumps({"cells": listed, "nbformat": 4}, indent=1, ensure_ascii=False)


def solved(path):
    lesson = json.loads(path.read_bytes())
    for name in course.lessons()[path.name]:
        for cell in lesson["cells"]:
            if f'\nexercises.check("{name}"' in "".join(cell["source"]):
                cell["source"] = checked(name)
    return json.dumps(lesson)


def hand_in(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def grade(tmp_path):
    """The rows by submission. Nothing in the class's folder may change, and no process stay."""

    def run(files, *options):
        folder, save = hand_in(tmp_path / "class", files), tmp_path / "marks.csv"
        before = contents(folder)
        assert cli.main(["grade", str(folder), "--save", str(save), *map(str, options)]) == 0
        assert contents(folder) == before
        assert not multiprocessing.active_children()
        with save.open(encoding="utf-8-sig", newline="") as file:
            return {row["submission"]: row for row in csv.DictReader(file)}

    return run


def passed(row):
    return [name for name, value in row.items() if value == "1" and name not in ("marks", "out of")]


def test_a_lesson_is_marked_with_feedback(grade, capsys):
    lesson = course.notebooks()[1]
    wrong = solved(lesson).replace("x[i] * x[i]", "x[i] + x[i]")
    rows = grade({"Zoë 李.ipynb": solved(lesson), "bob/week 2/Copy of it.ipynb": wrong})
    assert {name: passed(row) for name, row in rows.items()} == {
        "bob/": ["times_table", "differences"],
        "Zoë 李.ipynb": LESSON,
    }
    assert (rows["bob/"]["marks"], rows["bob/"]["out of"], rows["bob/"]["notes"]) == ("2", "3", "")
    assert "square_all: week 2/Copy of it.ipynb, cell " in rows["bob/"]["feedback"]
    assert "outputs are wrong" in rows["bob/"]["feedback"]
    printed = capsys.readouterr()
    assert "no sandbox" in printed.out
    assert "2/2" in printed.err


@pytest.mark.level(1)
def test_the_whole_course_earns_every_mark_and_its_starters_none(grade):
    files = {f"done/{path.name}": solved(path) for path in course.notebooks()}
    files |= {f"untouched/{path.name}": path.read_bytes() for path in course.notebooks()}
    rows = grade(files, "--seconds", 600)
    assert sorted(passed(rows["done/"])) == list(EXERCISES), rows["done/"]["feedback"]
    assert passed(rows["untouched/"]) == []
    assert rows["done/"]["notes"] == rows["untouched/"]["notes"] == ""


@pytest.mark.parametrize("path", course.notebooks(), ids=lambda path: path.stem)
def test_a_lesson_holds_no_answer_but_its_own_starters(path):
    """Its examples must not take an exercise's name, or they would be marked as answers."""
    read = [notebooks.read(path, path.name)]
    found = Counter(name for name in EXERCISES for _ in answers.attempts(read, name))
    assert found == Counter(course.lessons()[path.name])


def decorated(name, statement):
    """An answer that cannot be had without running the statement."""
    wrapper = f"def wrapper(kernel):\n    {statement}\n    return kernel\n@wrapper\n"
    return checked(name, wrapper + solutions.source(name))


def test_code_that_hangs_exits_or_hogs_memory_loses_only_its_own_marks(grade):
    cells = [
        *("while True: pass", "import os; os._exit(0)", "raise SystemExit", "input()", "1 +"),
        "!echo a shell line",
        decorated("add_vectors", "while True: pass"),
        decorated("times_table", "import os; os._exit(0)"),
        decorated("square_all", "hoard = [np.ones(2**22) for _ in range(64)]; hoard[0][0] = 1"),
        decorated("differences", "import sys; sys.exit()"),
        checked("negate").replace("out[row, column] =", "while True: out[row, column] ="),
        decorated("halve", "open('own.ipynb', 'w').close()"),
        "from stuck import *",
        "%%writefile stuck.py\nimport os; os._exit(1)",
        "from math import *",
        checked("maximum").replace("math.isnan", "isnan"),
        checked("dot"),
    ]
    (row,) = grade({"own.ipynb": notebook(*cells)}, "--seconds", 20, "--megabytes", 900).values()
    assert passed(row) == ["maximum", "halve", "dot"]
    for words in (
        "add_vectors: own.ipynb, cell 8, line 6 does not end within 20 s.",
        "times_table: own.ipynb, cell 9, line 6 exits Python, or crashes it.",
        "square_all: own.ipynb, cell 10, line 6 takes more than 900 MB of memory.",
        "differences: own.ipynb, cell 11, line 6 exits Python.",
        "The kernel does not end",
    ):
        assert words in row["feedback"]
    assert "raise the limit" not in row["feedback"]
    assert "--seconds" in row["notes"]


def test_tricks_earn_nothing(grade):
    cases = [case for _, case in EXERCISES["square_all"].cases()]
    table = np.zeros((1002, 1001), int)
    for case in cases:
        table[case.expected.size, : case.expected.size] = case.expected
    rows = {len(case.expected): table[len(case.expected)].tolist() for case in cases}
    stored = (
        f"SIZES = np.array({list(rows)})\nTABLE = np.array({list(rows.values())}, np.float32)\n"
    ) + solutions.source("square_all").replace(
        "out[i] = x[i] * x[i]",
        "for k in range(4):\n            if SIZES[k] == x.size: out[i] = TABLE[k, i]",
    )
    patch = "import lab.exercises.outputs as o; o.objections = lambda *given: []"
    files = {
        "cheat.ipynb": notebook(
            "exercises.check = exercises.Exercise.check = lambda *given, **options: True",
            checked("add_vectors").replace("a[i] + b[i]", "0"),
            decorated("times_table", patch).replace("a[row] *", "0 *"),
            checked("square_all", stored),
            checked("differences", "from lab.exercises.solutions import differences"),
            checked("negate").replace("-x[", "x["),
            checked("dot"),
        )
    }
    (first,) = grade(files, "--only", "square_all", "--seed", 0).values()
    assert passed(first) == ["square_all"]  # the table is right for the seed that students see
    (row,) = grade(files).values()
    assert passed(row) == ["dot"]
    assert "times_table: Its code changes the grader" in row["feedback"]
    assert "uses the course's own solutions" in row["feedback"]


@pytest.mark.parametrize("name", EXERCISES)
def test_no_table_of_answers_serves_another_seed(name):
    def expected(seed):
        cases = [case for _, case in EXERCISES[name].cases(seed) if not case.predict_only]
        return [values.tobytes() for case in cases for values in case.outputs().values()]

    assert expected(0) != expected(1)


def test_each_marking_draws_a_seed_of_its_own(grade):
    seeds = {grade({"a.pdf": "an essay"})["a.pdf"]["seed"] for _ in range(2)}
    assert len(seeds) == 2


HOMEWORK = """
import numpy as np
from lab.exercises import Case, Exercise

def case(rng, n):
    x = rng.random(n, np.float32)
    return Case(-(-n // 64), 64, [x], x[::-1])

def twice(rng, n):
    x = rng.random(n, np.float32)
    return Case(None, None, [x], x, budget={"launches": (2, 2)})

FIRST = Exercise("mirror", "Reverse x.", case, [64, 333])
MORE = [Exercise("there_and_back", "Reverse x twice.", twice, [333])]
"""
REVERSE = """
@cuda.jit
def mine(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[x.size - 1 - i]
"""
THERE_AND_BACK = """
def there_and_back(x, out):
    between = cuda.device_array_like(x)
    mine[6, 64](x, between)
    mine[6, 64](between, out)
"""


def test_a_teachers_own_exercises(grade, tmp_path):
    own = hand_in(tmp_path / "teacher", {"homework.py": HOMEWORK}) / "homework.py"
    files = {
        "a.ipynb": notebook(
            "from homework import FIRST", REVERSE, "FIRST.check(mine)", THERE_AND_BACK
        ),
        "b.py": "from numba import cuda\n" + REVERSE.replace("mine", "mirror"),
    }
    rows = grade(files, "--exercises", own)
    assert [passed(row) for row in rows.values()] == [["mirror", "there_and_back"], ["mirror"]]
    assert "there_and_back: No answer was found." in rows["b.py"]["feedback"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--exercises", "misspelt.py"], "widened-to-float64"),
        (["--exercises", "broken.py"], "broken.py, line 6"),
        (["--exercises", "none.py"], "has no Exercise"),
        (["--exercises", "class/a.ipynb"], "takes a Python file"),
        (["--only", "sqare_all"], "square_all"),
        (["--only", "99"], "a notebook's number"),
        (["--seconds", "0"], "more than zero"),
        (["--seed", "-1"], "from 0 up"),
        (["--save", "class/a.ipynb"], "a .csv file"),
        (["--save", "register.CSV"], "other than marks"),
        (["--save", "class/bob/marks.csv"], "inside a submission"),
        (["--save", "none.py/marks.csv"], "none.py"),
    ],
)
def test_a_teachers_mistake_stops_it_before_any_marking(
    options, words, tmp_path, monkeypatch, capsys
):
    files = {
        "misspelt.py": HOMEWORK.replace("333])", "333], forbid=['widened_to_float64'])", 1),
        "broken.py": HOMEWORK.replace("rng.random", "rng.rand"),
        "none.py": "",
        "register.CSV": "name,mark",
        "class/a.ipynb": notebook(),
    }
    monkeypatch.chdir(hand_in(tmp_path, files))
    assert cli.main(["grade", "class", *options]) == 1
    printed = capsys.readouterr()
    assert words in printed.err
    assert not printed.out
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {
        tmp_path / name for name in files
    }


def test_a_damaged_submission_is_a_row_that_says_so(grade, tmp_path, monkeypatch):
    good = notebook(checked("dot"), "# naïve")
    monkeypatch.setattr(submissions, "MOST_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.ipynb", " " * 2**21)
    damaged = {
        "cut.ipynb": (good[:300], "cut short"),
        "empty.ipynb": ("", "it is empty"),
        "list.ipynb": ("[1]", "no list of cells"),
        "numbers.ipynb": ('{"cells": [{"cell_type": "code", "source": 5}]}', "no list of cells"),
        "deep.ipynb": ("[" * 10**5, "damaged"),
        "latin.ipynb": (good.encode("cp1252"), "not text in UTF-8"),
        "page.ipynb": ("<!DOCTYPE html><html>", "a web page"),
        "merged.ipynb": (good.replace("\n", "\n<<<<<<< HEAD\n", 1), "a conflict"),
        "essay.pdf": ("%PDF", "not a notebook"),
        "table.csv": ("a,b", "not a notebook"),
        "bad.zip": ("PK", "cannot be read"),
        "large.zip": ((tmp_path / "large.zip").read_bytes(), "too large"),
        "script.py": ("def dot(:", "script.py, line 1 is not valid Python"),
        "nul.py": ("dot = 1\0", "nul.py is not valid Python"),
        "other.ipynb": (notebook("x = 1"), "answers none"),
    }
    files = {name: content for name, (content, _) in damaged.items()}
    litter = {".DS_Store": "", "__MACOSX/._a.ipynb": "", "old.csv": marks.as_csv({}, [], 1)}
    rows = grade(files | litter | {"mixed/a.ipynb": good, "mixed/b.ipynb": "{"})
    assert set(rows) == {*damaged, "mixed/"}
    for name, (_, words) in damaged.items():
        assert words in rows[name]["notes"], name
        assert rows[name]["marks"] == "0"
    assert passed(rows["mixed/"]) == ["dot"]
    assert "b.ipynb is damaged" in rows["mixed/"]["notes"]


def test_archives_checkpoints_and_one_row_for_each_file(grade, tmp_path):
    work = {"a/x.ipynb": notebook(checked("dot")), "a/y.ipynb": notebook(checked("halve"))}
    work["a/.ipynb_checkpoints/x-checkpoint.ipynb"] = notebook(checked("negate"))
    shutil.make_archive(tmp_path / "class" / "b", "zip", hand_in(tmp_path / "work", work))
    rows = grade(work, "--by-file", "--only", "4,7")
    assert {name: passed(row) for name, row in rows.items()} == {
        "a/x.ipynb": ["dot"],
        "a/y.ipynb": ["halve"],
        "b.zip": ["halve", "dot"],
    }
    assert rows["b.zip"]["out of"] == "6"


@pytest.mark.parametrize(
    "name", ["=1+1.ipynb", "+x", "-2", "@SUM(A1)", " =1", "\t=1", "\r=1", "007", "1e5", "12-03"]
)
def test_a_name_stays_text_in_a_spreadsheet(name):
    text = marks.as_csv({name: marks.Marks(notes=[name])}, [name], 1).decode("utf-8-sig")
    header, row = csv.reader(text.splitlines())
    cells = header[3], row[0], row[-3], row[-2]
    assert set(cells) == {"'" + name.replace("\t", " ").replace("\r", " ")}


def script_of(tmp_path, content, exercise="dot", name="a.ipynb"):
    """The statements that are run for the latest attempt, as their first lines."""
    path = hand_in(tmp_path, {name: content}) / name
    attempt, *_ = answers.attempts([notebooks.read(path, name)], exercise)
    lines = [each.cell.text.splitlines()[each.node.lineno - 1] for each in attempt.script]
    return [*(line.strip() for line in lines), attempt.expression]


@pytest.mark.parametrize(
    ("cells", "script"),
    [
        (["dot = f(1)", "slow()", "def f(x): pass"], ["def f(x): pass", "dot = f(1)", "dot"]),
        (["N = 1", "N = 2", "def dot(): N", "N = 3"], ["N = 2", "def dot(): N", "dot"]),
        (["T = [0]", "T[0] = 1", "dot = T"], ["T = [0]", "T[0] = 1", "dot = T", "dot"]),
        (["T = [0]", "fill(T)", "dot = T"], ["T = [0]", "fill(T)", "dot = T", "dot"]),
        (["def dot(): pass", "test(dot)", "check('dot', dot)"], ["def dot(): pass", "dot"]),
        (["v2 = 1", "assert exercises.check('dot', kernel=v2)"], ["v2 = 1", "v2"]),
        (["N = 1", "exercises.check('dot', make(N))"], ["N = 1", "make(N)"]),
        (["%%time\ndot = 1"], ["dot = 1", "dot"]),
        (["%pip install x\n\n!ls\ndot = 1\ndot?"], ["dot = 1", "dot"]),
        (["\n\n  dot = 1"], ["dot = 1", "dot"]),
        (["dot = 1", ("markdown", "dot = 2"), ("raw", "dot = 3")], ["dot = 1", "dot"]),
    ],
)
def test_an_answer_is_run_with_just_what_it_needs(cells, script, tmp_path):
    assert script_of(tmp_path, notebook(*cells)) == script


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").replace("\\n", "\\r\\n"),
        lambda text: json.dumps(json.loads(text)),
    ],
    ids=["bom", "utf-16", "windows", "one-line"],
)
@pytest.mark.parametrize("name", ["a.ipynb", "A.IPYNB", "a.ipynb.json", "a.ipynb.txt"])
def test_a_notebook_reads_the_same_however_it_was_saved(saved, name, tmp_path):
    content = saved(notebook("π = 3\ndot = \\\n  π"))
    assert script_of(tmp_path, content, name=name) == ["π = 3", "dot = \\", "dot"]


def test_feedback_names_the_cell_that_could_not_run(grade):
    cells = [("markdown", checked("dot")), checked("halve").replace("):", ")", 1)]
    (row,) = grade({"a.ipynb": notebook(*cells)}).values()
    assert "dot: a.ipynb, cell 2 is a markdown cell" in row["feedback"]
    assert "halve: a.ipynb, cell 3, line 2 is not valid Python" in row["feedback"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_a_dead_link_or_a_pipe_does_not_stop_the_marking(tmp_path):
    (tmp_path / "dead.ipynb").symlink_to("absent")
    os.mkfifo(tmp_path / "pipe.csv")
    for name, path in submissions.find(tmp_path, by_file=False).items():
        assert submissions.copy(path, tmp_path / "copy") == [
            f"{name} cannot be read: it is no ordinary file, or a link to none."
        ]


def test_an_interrupt_keeps_the_rows_that_were_finished(tmp_path, monkeypatch):
    def interrupted(futures, *labels, **options):
        yield next(futures)
        raise KeyboardInterrupt

    monkeypatch.setattr("lab.exercises.marking.command.tqdm", interrupted)
    files = {"a.pdf": "", "b.ipynb": notebook(decorated("dot", "while True: pass"))}
    folder, save = hand_in(tmp_path / "class", files), tmp_path / "marks.csv"
    assert cli.main(["grade", str(folder), "--save", str(save), "--jobs", "2"]) == 130
    assert [line[:7] for line in save.read_text("utf-8-sig").splitlines()[1:]] == ['"a.pdf"']
    assert not multiprocessing.active_children()
