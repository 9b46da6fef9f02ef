"""Run whole commands side by side, and print the results as Markdown."""

import argparse
import compileall
import os
import sys
from pathlib import Path

from benchmarks import (
    audio,
    chart,
    coco,
    containers,
    image_speed,
    images,
    loading,
    page,
    planted,
    report,
    reruns,
    saved,
    scale,
    stores,
    tables,
    urls,
    validation,
)
from benchmarks.harness import Settings

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmarks.md"
CHART = ROOT / "docs/speed.svg"

_ROWS = [
    image_speed.web_photos,
    image_speed.camera_photos,
    image_speed.no_resize,
    image_speed.tiny_pngs,
    tables.taxi_rows,
    validation.validate_rows,
    image_speed.start_up,
    loading.load,
    image_speed.two_workers,
]
_OTHERS = [
    case
    for module in (
        images,
        containers,
        coco,
        audio,
        reruns,
        tables,
        validation,
        scale,
        stores,
        urls,
        planted,
    )
    for case in module.CASES
]
CASES = {case.__name__.replace("_", "-"): case for case in _ROWS + _OTHERS}
MAIN_TABLE = list(CASES)[: len(_ROWS)]
_OTHER_PEERS = ["tutorial", "tfdv", "cleanvision", "webdataset", "datasets", "img2dataset"]
DEFAULT_PEERS = ["pillow-pool", "pillow-draft", *_OTHER_PEERS]
ALL_PEERS = [*image_speed.PEERS, *_OTHER_PEERS]


def parse_arguments() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="cases:\n"
        + "".join(f"  {name:15} {case.__doc__}\n" for name, case in CASES.items())
        + "\nInputs are kept in .bench/, or in $SHARDMILL_BENCH_DIR.",
    )
    parser.add_argument(
        "cases", nargs="*", metavar="case", help="or 'all'. Default: the first nine"
    )
    parser.add_argument(
        "--saved", action="store_true", help="run nothing, and put saved results in the docs"
    )
    parser.add_argument(
        "--peers",
        default=",".join(DEFAULT_PEERS),
        metavar="A,B",
        help=f"or 'none'. Default: {', '.join(DEFAULT_PEERS)}. "
        f"Also: {', '.join(name for name in ALL_PEERS if name not in DEFAULT_PEERS)}",
    )
    parser.add_argument("--repeat", type=int, default=3, help="report the median of so many runs")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every file count")
    parser.add_argument(
        "--photos",
        type=Path,
        metavar="DIR",
        help="JPEGs of 6 MP or more to crop the inputs from. For planted, any distinct JPEGs",
    )
    parser.add_argument(
        "--web-photos",
        type=Path,
        metavar="DIR",
        help="real JPEGs to use as they are, and as often as needed, for the web photos",
    )
    parser.add_argument(
        "--taxi",
        type=Path,
        default=Path(__file__).parents[2] / "shared/data/tables/taxi.csv",
        metavar="FILE",
        help="the Chicago taxi CSV from TFX's examples",
    )
    given = parser.parse_args()

    peers = [] if given.peers == "none" else given.peers.split(",")
    cases = list(CASES) if given.cases == ["all"] else given.cases or MAIN_TABLE
    for noun, names, known in [("case", cases, CASES), ("peer", peers, ALL_PEERS)]:
        for name in names:
            if name not in known:
                parser.error(f"unknown {noun} {name!r}; choose from {', '.join(known)}")
    if given.repeat < 1 or given.scale <= 0:
        parser.error("--repeat and --scale must be above 0")
    if given.saved and (given.cases or given.scale != 1):
        parser.error("--saved takes no cases and no --scale")
    cache = Path(os.environ.get("SHARDMILL_BENCH_DIR") or ROOT / ".bench")
    settings = Settings(
        cache.resolve(),
        given.photos,
        given.web_photos,
        given.taxi,
        peers,
        given.repeat,
        given.scale,
    )
    return [] if given.saved else cases, settings


def run(names: list[str], settings: Settings) -> None:
    # An install has bytecode, as the peers' libraries do. A checkout may not.
    for package in ("shardmill", "pipelines", "transforms"):
        compileall.compile_dir(ROOT / package, quiet=1)
    print(f"{report.hardware()} The inputs are in the page cache, at scale {settings.scale:g}.\n")
    for name in names:
        print(name, file=sys.stderr)
        result = CASES[name](settings)
        saved.write(settings, name, result)
        print(f"{report.section(result)}\n", flush=True)


def refresh_docs(settings: Settings) -> None:
    found = {name: saved.read(settings, name) for name in CASES}
    # A case that ran without its peer has nothing to show.
    results = {name: each for name, each in found.items() if each and (each.speed or each.figure)}
    if not results:
        raise SystemExit(f"{settings.cache} has no results from this hardware and these libraries.")
    text = page.refreshed(PAGE.read_text(encoding="utf-8"), results, report.hardware())
    PAGE.write_text(text, encoding="utf-8")
    CHART.write_text(chart.svg(page.bars(text), report.processor()), encoding="utf-8")
    print(f"Wrote {PAGE.relative_to(ROOT)} and {CHART.relative_to(ROOT)}.")
    if stale := [name for name in CASES if name not in results]:
        print(f"These have no saved result, and keep their earlier figures: {', '.join(stale)}.")


def main() -> None:
    names, settings = parse_arguments()
    if names:
        run(names, settings)
    else:
        refresh_docs(settings)


if __name__ == "__main__":
    main()
