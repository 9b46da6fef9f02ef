"""The package works once installed, away from the checkout and its editable install."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import tensorflow as tf
from PIL import Image

from shardmill.pipelines.launch.wheel import build_wheel

CHECKOUT = Path(__file__).resolve().parents[1]
NOT_SOURCE = (".*", "__pycache__", "*.egg-info", "build", "dist", "demo")
INSTALLED_AS = {
    "shardmill": "shardmill",
    "pipelines": "shardmill/pipelines",
    "transforms": "shardmill/transforms",
}
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def run(*command, cwd):
    # Git's variables are set inside a hook, where they would point git at the real repository.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not k.startswith("GIT_")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_checkout(folder):
    ignore = shutil.ignore_patterns(*NOT_SOURCE)
    return shutil.copytree(CHECKOUT, folder / "tree", symlinks=True, ignore=ignore)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    tree = copy_checkout(folder)
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, tree, cwd=folder)
    shutil.rmtree(tree)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    tree = copy_checkout(tmp_path)
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    run(*git, "init", cwd=tree)
    run(*git, "add", ".", cwd=tree)
    run(*git, "commit", "--message", "Copy the working tree", cwd=tree)
    return f"git+{tree.as_uri()}"


def install(requirement, environment):
    """Install into a new environment that borrows this one's dependencies."""
    venv.create(environment, symlinks=True)
    (site_packages,) = environment.glob("lib/python*/site-packages")
    # Python doesn't read the .pth files of a borrowed folder, so the editable install stays out.
    borrowed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site_packages / "borrowed.pth").write_text("\n".join(borrowed))
    pip = [environment / "bin/python", "-m", "pip"]
    run(*pip, "install", *OFFLINE, "--ignore-installed", requirement, cwd=environment)
    return site_packages


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {n: archive.read(n) for n in archive.namelist() if ".dist-info/" not in n}


def test_a_checkout_stages_the_same_files_for_workers(wheel, tmp_path):
    assert contents(build_wheel(tmp_path)) == contents(wheel)


def test_wheel_holds_every_module_under_one_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    modules = {
        f"{package}/{path.relative_to(CHECKOUT / folder).as_posix()}"
        for folder, package in INSTALLED_AS.items()
        for path in (CHECKOUT / folder).rglob("*.py")
    }
    assert {name for name in packed if name.endswith(".py")} == modules
    assert {name.split("/")[0] for name in packed} == {"shardmill"}
    assert "shardmill/py.typed" in packed


@pytest.mark.parametrize("route", ["wheel", "git_url"])
def test_installed_copy_converts_from_another_folder(route, request, tmp_path):
    environment, work = tmp_path / "environment", tmp_path / "work"
    site_packages = install(request.getfixturevalue(route), environment)
    for color in ("blue", "red"):
        (work / "photos" / color).mkdir(parents=True)
        Image.new("RGB", (40, 30), color).save(work / "photos" / color / "a.jpg")

    where = (
        "import shardmill, shardmill.pipelines as p, shardmill.transforms as t\n"
        "print(shardmill.__file__, p.__file__, t.__file__, sep='\\n')"
    )
    imported = run(environment / "bin/python", "-c", where, cwd=work).splitlines()
    assert [Path(file).resolve().parent for file in imported] == [
        site_packages.resolve() / package for package in INSTALLED_AS.values()
    ]

    rebuild = "from shardmill.pipelines.launch.wheel import build_wheel; print(build_wheel('..'))"
    for_workers = work / run(environment / "bin/python", "-c", rebuild, cwd=work).strip()
    assert contents(for_workers) == contents(request.getfixturevalue("wheel"))

    run(environment / "bin/shardmill", "convert", "photos", "shards", "--resize", "16", cwd=work)
    stored = []
    for record in tf.data.TFRecordDataset([str(path) for path in work.glob("shards/train-*")]):
        feature = tf.train.Example.FromString(record.numpy()).features.feature
        image = tf.io.decode_jpeg(feature["image"].bytes_list.value[0])
        stored.append((feature["class_name"].bytes_list.value[0], tuple(image.shape)))
    assert sorted(stored) == [(b"blue", (16, 16, 3)), (b"red", (16, 16, 3))]
