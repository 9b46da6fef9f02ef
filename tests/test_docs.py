"""The manual is true: its examples run, its links lead somewhere, and it names every option.

A page's fenced blocks run in order, in one scratch folder that holds SAMPLES.

sh      each line must exit 0, or as a closing `# exit N` says
python  all of a page's blocks share their variables. One that starts `# needs: module` runs
        only where that is installed, as in `make ecosystem-test`
yaml    is saved under the name in its first line, `# name.yaml`
json    must equal what the last command printed

A line that would launch on Dataflow only has to pass the checks before launch.
"""

import dataclasses
import importlib.util
import inspect
import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import textwrap
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from support import manifest, save_images

import shardmill
from shardmill.cli.arguments import convert_parser, inspect_parser, validate_parser
from shardmill.config.convert import ConvertOptions
from shardmill.config.findings import ERRORS, WARNINGS
from shardmill.config.option import options_of
from shardmill.errors import UsageError
from shardmill.pipelines.launch import preflight
from shardmill.records.schema import Feature

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PETS = [(name, number) for name in ("cat", "dog") for number in range(20)]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def make_photos(folder):
    save_images(folder, *(f"{name}/{number}.jpg" for name, number in PETS))
    (folder / "notes.md").write_text("Not an image.")


def make_scans(folder):
    save_images(folder, *(f"{name}/patient{number // 2}_{number}.png" for name, number in PETS))


def make_kaggle(folder):
    save_images(folder, *(f"{name}.{number}.jpg" for name, number in PETS))


def make_trips(path):
    rows = (f"{501 + n:05d},{n / 4},{('card', 'cash')[n % 2]}\n" for n in range(50))
    path.write_text("zip,miles,paid\n" + "".join(rows))


def make_sales(path):
    rows = (f"2024-{1 + n % 12:02d}-15,{n - 2},{n % 3 or ''}\n" for n in range(36))
    path.write_text("day,amount,discount\n" + "".join(rows))


def make_shop(path):
    database = sqlite3.connect(path)
    database.executescript(
        "CREATE TABLE orders (day, amount, paid); INSERT INTO orders "
        "VALUES ('2024-03-01', 2.5, 'card'), ('2024-03-02', 4, 'cash')"
    )
    database.close()


def make_breeds(folder):
    save_images(folder, "train/a1.jpg", "train/b2.jpg")
    (folder / "labels.csv").write_text("id,breed\na1,pug\nb2,collie\n")


def make_street(folder):
    save_images(folder, "a.jpg", "b.jpg")
    rows = ["a.jpg,car,4,3,20,15", "a.jpg,bus,10,10,10,20", "b.jpg,bus,30,20,42,30"]
    (folder / "boxes.csv").write_text("\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))


def make_drone(folder):
    save_images(folder, "images/train/a.jpg")
    (folder / "labels/train").mkdir(parents=True)
    (folder / "labels/train/a.txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.3 0.3 0.2 0.4\n")
    (folder / "classes.txt").write_text("tree\nautomobile\n")


def make_roadside(folder):
    save_images(folder, "images/a.jpg")
    (folder / "colors").mkdir()
    road = np.tri(30, 40, dtype=np.uint8)[..., None] * np.uint8([128, 64, 128])
    Image.fromarray(road).save(folder / "colors/a.png")


def make_coco(folder):
    (folder / "annotations").mkdir(parents=True)
    box = {"image_id": 1, "category_id": 1, "bbox": [4, 3, 8, 6]}
    content = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": 40, "height": 30}],
        "annotations": [box | {"segmentation": [[4, 3, 12, 3, 12, 9]]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    save_images(folder, "train2017/1.jpg", "val2017/1.jpg")
    for split in ("train", "val"):
        (folder / f"annotations/instances_{split}2017.json").write_text(json.dumps(content))


def make_sounds(folder):
    import soundfile  # Late, since the environment of `make ecosystem-test` has no media extras.

    for name, number in PETS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        tone = np.sin(np.arange(4000 + number) * {"cat": 0.4, "dog": 0.1}[name]) / 2
        soundfile.write(folder / f"{name}/{number}.wav", tone, 22_050)


def make_moves(folder):
    from video_files import save_video

    for name, number in PETS[::4]:
        save_video(folder / f"{name}/{number}.mp4", range(0, 400 + 40 * number, 40))


def make_speech(folder):
    import soundfile

    folder.mkdir()
    soundfile.write(folder / "a.flac", np.zeros(800), 8000)
    (folder / "metadata.csv").write_text("file_name,speaker,text\na.flac,ann,Good morning\n")


# What the examples may read, by path. Each is made for the pages that mention it.
SAMPLES = {
    "photos": make_photos,
    "scans": make_scans,
    "sounds": make_sounds,
    "moves/": make_moves,
    "speech": make_speech,
    "trips.csv": make_trips,
    "sales.csv": make_sales,
    "people.csv": lambda path: path.write_text("id,emails\n1,a@example.com;b@example.com\n"),
    "reviews.csv": lambda path: path.write_text("text,stars\nA fine film,5\nA dull film,1\n"),
    "shop.db": make_shop,
    "breeds": make_breeds,
    "kaggle": make_kaggle,
    "coco": make_coco,
    "street": make_street,
    "drone": make_drone,
    "roadside": make_roadside,
    "configs": lambda folder: shutil.copytree(ROOT / "configs", folder),
}


def blocks(page):
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(code)) for _, language, code in found]


def stop_before_launch(words, cli):
    check = preflight.check

    def check_and_stop(*arguments, **keywords):
        check(*arguments, **keywords)
        raise UsageError("Fit to launch.")

    with mock.patch.object(preflight, "check", check_and_stop):
        assert cli(*words).err == "error: Fit to launch.\n"
    return ""


def run_line(line, cli):
    """Gives what the line printed. Installing and make take minutes, so they aren't run here."""
    words = shlex.split(line, comments=True)
    if not words or words[0] in ("pip", "docker", "gcloud"):
        return ""
    if "DataflowRunner" in words:
        return stop_before_launch(words[1:], cli)
    if words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text(), line
        return ""
    if words[0] == "shardmill":
        code, out, err = dataclasses.astuple(cli(*words[1:]))
    else:
        done = subprocess.run(line, shell=True, capture_output=True, text=True)
        code, out, err = done.returncode, done.stdout, done.stderr
    expected = re.search(r"# exit (\d+)$", line)
    assert code == (int(expected[1]) if expected else 0), f"{line}\n{err}"
    return out


@each_page
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, make in SAMPLES.items():
        if name in page.read_text():
            make(tmp_path / name)
    variables, printed = {}, ""
    for language, code in blocks(page):
        if language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                printed = run_line(line, cli)
        elif language == "python" and (named := re.match(r"# (\S+\.py)\n", code)):
            Path(named[1]).write_text(code)
        elif language == "python":
            needed = re.match(r"# needs: (\w+)\n", code)
            if not needed or importlib.util.find_spec(needed[1]):
                exec(compile(code, page.name, "exec"), variables)
        elif language == "yaml":
            Path(re.match(r"# (\S+\.yaml)\n", code)[1]).write_text(code)
        elif language == "json":
            assert json.loads(code) == json.loads(printed)
        else:
            assert language == "text", f"A block marked {language!r} would go untested."


@each_page
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = (page.parent / (target or page.name)).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", linked.lower(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w-]", "", h.replace(" ", "-")) for h in headings
        ], f"{target}#{anchor}"
    for path in re.findall(
        r"`((?:shardmill|pipelines|transforms|tests|configs|deploy|examples|benchmarks)/[\w/.-]*)`",
        text,
    ):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []


def undocumented(names, *pages):
    """The names that no table row of these pages gives as code."""
    rows = "\n".join(re.findall(r"^\|.*", "\n".join(p.read_text() for p in pages), re.MULTILINE))
    return sorted(name for name in names if not re.search(f"`{re.escape(name)}[` ]", rows))


def flags():
    parsers = (convert_parser(), validate_parser(), inspect_parser())
    return {flag for parser in parsers for flag in parser.flags} - {"-h", "--help"}


def test_every_option_is_documented():
    keys = {name for name, option in options_of(ConvertOptions).items() if option.flag == "none"}
    assert undocumented(flags() | keys, ROOT / "docs/options.md") == []


def test_every_documented_option_exists():
    documented = re.findall(r"`(--[\w-]+)", (ROOT / "docs/options.md").read_text())
    assert set(documented) - flags() - {"--help"} == set()


def test_every_keyword_of_load_is_documented():
    parameters = inspect.signature(shardmill.load).parameters.values()
    keywords = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
    assert undocumented(keywords, ROOT / "docs/python.md") == []


def test_every_finding_is_documented():
    assert undocumented([*ERRORS, *WARNINGS], ROOT / "docs/findings.md") == []


def test_every_key_of_a_result_is_documented():
    for result, page in [("ConvertResult", "output.md"), ("ValidateResult", "findings.md")]:
        keys = [field.name for field in dataclasses.fields(getattr(shardmill, result))]
        assert undocumented(keys, ROOT / "docs" / page) == []


def test_every_key_of_the_manifest_is_documented(tmp_path):
    save_images(tmp_path / "in", "train/cat/a.png", "train/dog/b.png", "test/c.png")
    shardmill.convert(tmp_path / "in", tmp_path / "out", splits="train=0.5,val=0.5", stratify=True)
    found = manifest(tmp_path / "out")
    keys = {*found, *(field.name for field in dataclasses.fields(Feature))}
    keys |= {key for split in found["splits"].values() for key in (*split, *split["shards"][0])}
    assert undocumented(keys, ROOT / "docs/output.md") == []
