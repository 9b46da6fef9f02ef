import pytest

from shardmill.config.call import convert_call
from shardmill.errors import UsageError


def call_with(folder, text, output=None, **flags):
    (folder / "c.yaml").write_text(f"source: in\noutput: out\n{text}")
    return convert_call(None, output, folder / "c.yaml", flags)


def test_flags_win_over_the_file(tmp_path):
    text = "resize: 32\nquality: 70\nshards: 4\n"
    call = call_with(tmp_path, text, "other", resize="64x48", quality=None, shard_size="1MB")
    assert (call.output, call.options.resize, call.options.quality) == ("other", (64, 48), 70)
    assert (call.options.shards, call.options.shard_size) == (None, 10**6)


def test_variables_and_paths_relative_to_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("PLACE", "a: [b]")
    call = call_with(tmp_path, "from:\n  val: ${PLACE}/val\n")
    assert (call.source, call.options.from_) == (str(tmp_path / "here/in"), {"val": "a: [b]/val"})


def test_yaml_guesses_no_types(tmp_path):
    options = call_with(tmp_path, "seed: 010\nexclude: [no, 1.10]\nshuffle: no\n").options
    assert (options.seed, options.exclude, options.shuffle) == (10, ("no", "1.10"), False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("resise: 3", "resise: no such option. Did you mean resize"),
        ("shard-size: 1MB", "Did you mean shard_size"),
        ("resize: [320, 240]", "WIDTHxHEIGHT"),
        ("seed: 1\nseed: 2", "line 4: seed is given twice"),
        ("splits:\n\ttrain: 1", "line 4: this isn't valid YAML"),
        ("exclude: *.png", "line 3: .* in quotes"),
        ("classes: ${NOT_SET_ANYWHERE}", "line 3: the variable NOT_SET_ANYWHERE is not set"),
        ("classes: ${FILE:-a.txt}", "line 3: expected a plain"),
        ("seed:\xa01\nquality: 5", "no-break spaces"),
        ("exclude: &a [*a]", "nests this deep"),
    ],
)
def test_a_bad_config_names_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=f"c.yaml.*{message}"):
        call_with(tmp_path, text)
