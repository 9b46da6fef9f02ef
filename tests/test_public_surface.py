"""What users' scripts may rely on. Adding to it is a promise, and taking from it breaks one."""

import dataclasses
import inspect
import json
from typing import is_typeddict

from support import manifest, rejects, save_images

import shardmill
from shardmill import formats, transforms
from shardmill.cli.arguments import convert_parser, inspect_parser, validate_parser
from shardmill.config.convert import ConvertOptions
from shardmill.config.findings import ERRORS, NOTICES, WARNINGS
from shardmill.config.inspect import InspectOptions
from shardmill.config.option import options_of
from shardmill.config.validate import ValidateOptions
from shardmill.records.schema import Feature
from shardmill.result import Launched
from shardmill.validation import figures
from shardmill.validation.findings import Example

PROMISED = {
    "shardmill": """
        ConvertResult DataError DatasetInfo ShardmillError SurroundingsError UsageError
        ValidateResult convert feature_spec info load read validate""",
    "shardmill.transforms": """
        BuildExamples ComputeStatistics ReadShards ReadSource ResizeImages WriteShards""",
    "shardmill.formats": "FormatOption Reject record_format",
    "FormatOption()": "(help, parse=<class 'str'>)",
    "Reject()": "(message, reason='bad_record', line=None)",
    "record_format()": "(name, files, read, *, options=None, binary=False)",
    "ConvertResult": """
        dropped_boxes encoded filtered records rejected reused skipped splits warnings""",
    "DatasetInfo": "features labels splits",
    "ValidateResult": "findings format_version ok records splits",
    "convert()": "(source=None, output=None, *, config=None, **options)",
    "feature_spec()": "(dataset, split=None, *, scan=False)",
    "info()": "(dataset, *, scan=False)",
    "load()": """
        (dataset, split=None, *, batch_size=None, shuffle=False, seed=None, repeat=1,
        drop_remainder=False, as_supervised=False, defaults=None, scan=False, rank=None,
        world_size=None)""",
    "read()": "(dataset, split=None, *, scan=False, decode=True)",
    "validate()": "(dataset=None, *, config=None, **options)",
    "BuildExamples()": "(schema=None, classes=None)",
    "ComputeStatistics()": (
        "(*, report=None, schema=None, baseline=None, fail_on=None, ignore_drift=None, "
        "model=None, embeddings=None)"
    ),
    "ReadSource()": "(source, **options)",
    "ResizeImages()": "(size=None, **options)",
    "ReadShards()": "(dataset, split=None)",
    "WriteShards()": "(output, **options)",
    "convert flags": """
        --add --array-encoding --baseline --classes --color --color-map --column --compression
        --config --date-format --decimal --dedupe --delimiter --derive --drop-classes --dry-run
        --encoding --exclude --fail-on --fit --fixes --format --from --group-by --header --help
        --box-format
        --ignore-drift --image-column --image-encoding --image-root --include --instance-masks
        --json --keep-classes --label-column --label-from --layout --like --list-gaps
        --list-separator --map --masks --max-drop --max-per-class --max-rejects --min-box
        --missing --no-shuffle --overwrite --quality --query --quiet --records --rename-class
        --resize --runner --sample --schema --seed --shard-size --shards --split-column
        --order-by --sequence-by
        --split-seed --splits --stratify --validate --where --workers --worksheet -h
        --audio-column --audio-root --sample-rate --fps --max-frames
        --container --download""",
    "convert keys": """
        audio_column audio_root sample_rate fps max_frames
        add array_encoding baseline beam_args classes color color_map column compression
        date_format decimal dedupe delimiter derive drop_classes dry_run encoding exclude
        box_format
        fail_on features fit fixes format from_ group_by header ignore_drift image_column
        image_encoding image_root include instance_masks keep_classes label_column label_from
        layout like list_gaps list_separator map masks max_drop max_per_class max_rejects
        min_box missing overwrite quality query quiet records rename_class resize runner sample
        order_by sequence_by
        schema seed shard_size shards shuffle split_column split_seed splits stratify validate
        where workers worksheet container download""",
    "validate flags": """
        --baseline --config --embeddings --fail-on --help --ignore-drift --json --model --quick
        --quiet --report
        --runner --schema --workers -h""",
    "validate keys": """
        baseline beam_args embeddings fail_on ignore_drift model quick quiet report
        runner schema workers""",
    "inspect flags": "--config --extract --help --index --json --limit --sheet --split -h",
    "inspect keys": "extract index limit sheet split",
    "convert --json": """
        dropped_boxes encoded filtered records rejected reused skipped splits warnings""",
    "--json on failure": "error",
    "--json without waiting": "job message",
    "rejects.jsonl": "message reason source",
    "manifest": """
        compression features format_version labels options rejected side_files splits versions""",
    "manifest split": "classes records shards",
    "manifest shard": "bytes file records sha256",
    "manifest feature": """
        dtype encoding field has_steps is_list is_partition optional shape shape_from type""",
    "inspect --json": "dataset extracted features labels records sheet splits warnings",
    "inspect split": "bytes records shards",
    "inspect record": "features index record shard split",
    "report": "findings format_version ok records splits",
    "report finding": "code count examples message severity",
    "report example": "detail feature offset path record same_as shard",
    "report errors": """
        damaged_record invalid_box invalid_keypoint invalid_label manifest_mismatch missing_shard
        not_an_example
        schema_violation shape_mismatch truncated_shard type_mismatch undecodable_audio
        undecodable_image""",
    "report warnings": """
        class_imbalance drift duplicate label_conflict leakage missing_class near_duplicate
        non_finite unknown_feature""",
    "report notices": "blank blurry clipped dark odd_size outlier overexposed silent suspect_label",
    "report Spread": "max mean min",
    "report Histogram": "counts edges",
    "report ImageFigures": "channels count formats height mean per_image sizes std width",
    "report AudioFigures": "channels count sample_rates seconds total_seconds",
    "report FeatureFigures": """
        audio bytes distinct empty estimated histogram image infinite lengths magnitudes max mean
        median min missing nan present quantiles std step_lengths steps top type values zeros""",
    "report BoxClassFigures": "count height large medium records small width",
    "report BoxFigures": "classes count height large medium records small width",
    "report MaskIdFigures": "name pixels records",
    "report MaskFigures": "count ids",
    "report SourceSizeFigures": "count height shorter_side width",
    "report SplitFigures": "boxes classes features masks records source_sizes",
}


def fields(cls):
    return [field.name for field in dataclasses.fields(cls)]


def arguments(function):
    """The signature without its types, so that order, defaults and keywords are all pinned."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def python_surface():
    calls = [getattr(shardmill, name) for name in shardmill.__all__ if name.islower()]
    calls += [getattr(transforms, name) for name in transforms.__all__]
    return {
        "shardmill": shardmill.__all__,
        "shardmill.transforms": transforms.__all__,
        "shardmill.formats": formats.__all__,
        **{f"{name}()": arguments(getattr(formats, name)) for name in formats.__all__},
        "ConvertResult": fields(shardmill.ConvertResult),
        "DatasetInfo": fields(shardmill.DatasetInfo),
        "ValidateResult": fields(shardmill.ValidateResult),
        **{f"{call.__name__}()": arguments(call) for call in calls},
    }


def option_surface():
    found = {}
    for command, parser, options in (
        ("convert", convert_parser(), ConvertOptions),
        ("validate", validate_parser(), ValidateOptions),
        ("inspect", inspect_parser(), InspectOptions),
    ):
        found |= {f"{command} flags": parser.flags, f"{command} keys": options_of(options)}
    return found


def json_surface(cli, folder):
    source, output = folder / "in", folder / "out"
    save_images(source, "cat/a.png", "dog/b.png")
    (source / "cat/twin.png").write_bytes((source / "cat/a.png").read_bytes())
    (source / "cat/empty.png").touch()
    converted = json.loads(cli("convert", source, output, "--workers", 1, "--json").out)
    report = json.loads(cli("validate", output, "--workers", 1, "--json").out)
    looked = json.loads(cli("inspect", output, "--json").out)
    stated = manifest(output)
    return {
        "convert --json": converted,
        "--json on failure": json.loads(cli("convert", folder / "none", output, "--json").out),
        "--json without waiting": fields(Launched),
        "rejects.jsonl": rejects(output)[0],
        "manifest": stated,
        "manifest split": stated["splits"]["train"],
        "manifest shard": stated["splits"]["train"]["shards"][0],
        "manifest feature": fields(Feature),
        "inspect --json": looked,
        "inspect split": looked["splits"]["train"],
        "inspect record": looked["records"][0],
        "report": report,
        "report finding": report["findings"][0],
        "report example": fields(Example),
        "report errors": ERRORS,
        "report warnings": WARNINGS,
        "report notices": NOTICES,
        **{
            f"report {name}": shape.__annotations__
            for name, shape in vars(figures).items()
            if is_typeddict(shape)
        },
    }


def test_the_public_surface_is_what_was_promised(cli, tmp_path):
    found = python_surface() | option_surface() | json_surface(cli, tmp_path)
    assert found.keys() == PROMISED.keys()
    for name, part in found.items():
        if isinstance(part, str):
            assert part == " ".join(PROMISED[name].split()), name
        else:
            assert set(part) == set(PROMISED[name].split()), name
