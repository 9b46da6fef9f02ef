import gzip

import pytest

from shardmill.errors import DataError, UsageError
from shardmill.storage.text import CHUNK_BYTES, detect_encoding, read_text


@pytest.fixture
def save(tmp_path):
    def write(data):
        (tmp_path / "words.txt").write_bytes(data)
        return str(tmp_path / "words.txt")

    return write


@pytest.mark.parametrize(
    "encoding",
    ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"],
)
@pytest.mark.parametrize("text", ["cat\r\ncafé\r\n", "一只猫\r\n狗\r\n"])
def test_unicode_is_read_with_no_warning(save, caplog, encoding, text):
    assert read_text(save(text.encode(encoding))) == text.replace("\r", "")
    assert not caplog.text


@pytest.mark.parametrize(
    ("encoding", "name", "text"),
    [
        *(
            ("cp1252", "Windows-1252", text)
            for text in ("café", "Müller Größe", "SÃO JOÃO, ação", "5 €, 3°C, “it”", "Tromsø à Åre")
        ),
        *(("gbk", "GBK", text) for text in ("猫\n狗", "男,女", "姓名,城市\n张三,北京", "T恤")),
    ],
)
def test_a_legacy_encoding_is_read_and_named(save, caplog, encoding, name, text):
    assert read_text(save(text.encode(encoding))) == text
    assert f"read as {name}" in caplog.text
    assert "Save it as UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Москва Иван"),
        ("cp1250", "Zażółć gęślą jaźń, Łódź, Wrocław, Gdańsk, Poznań, Białystok, można, się"),
        ("cp1253", "Αθήνα"),
        ("cp932", "東京 さくら"),
        ("cp949", "서울 부산 김철수"),
        ("big5", "台北 高雄"),
    ],
)
def test_other_encodings_are_read_with_a_warning(save, caplog, encoding, text):
    assert read_text(save(f"name\n{text}\n".encode(encoding))) == f"name\n{text}\n"
    assert "words.txt, line 2: the text isn't UTF-8" in caplog.text
    assert repr(text.split()[0]) in caplog.text


def test_repeats_do_not_change_the_guess(save):
    text = "安全帽,1\n" * 900
    assert read_text(save(text.encode("gbk"))) == text


def test_a_named_encoding_is_taken_with_no_warning(save):
    assert detect_encoding(save("Łódź".encode("cp1250")), "windows-1250") == ("cp1250", None)
    assert detect_encoding(save("a,b\n1,2\n".encode("utf-16-be")), "utf-16") == ("utf-16-be", None)


def test_the_whole_file_decides(save):
    rows = CHUNK_BYTES
    encoding, warning = detect_encoding(save(gzip.compress(b"a\r\n" * rows + b"caf\xe9\n")), None)
    assert encoding == "cp1252"
    assert f"line {rows + 1}:" in warning


def test_a_character_across_two_chunks_is_sound(save):
    path = save(b"a" * (CHUNK_BYTES - 1) + "é".encode())
    assert detect_encoding(path, None) == ("utf-8", None)


@pytest.mark.parametrize(("encoding", "lines"), [("utf-8", 3), ("utf-8", 600), ("utf-8-sig", 1)])
def test_damage_does_not_turn_utf8_into_another_encoding(save, encoding, lines):
    path = save(("Zoë\n" * lines).encode(encoding) + b"caf\xe9\n")
    assert detect_encoding(path, None) == (encoding, None)
    with pytest.raises(UsageError, match=rf"line {lines + 1}: the text isn't UTF-8\. Save it as"):
        read_text(path)


def test_a_mix_of_encodings_gets_a_warning_that_shows_it(save):
    _, warning = detect_encoding(save("José\n".encode() + b"caf\xe9\n"), None)
    assert "'JosÃ©'. Is that wrong?" in warning


def test_a_byte_order_mark_outranks_the_option(save):
    encoding, warning = detect_encoding(save("é".encode("utf-8-sig")), "cp1252")
    assert encoding == "utf-8-sig"
    assert "byte order mark" in warning


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(save, name):
    with pytest.raises(UsageError, match="--encoding"):
        detect_encoding(save(b"a"), name)


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-8] + bytes(8)])
def test_a_damaged_gzip_is_a_data_error(save, damage):
    with pytest.raises(DataError, match=r"words.txt: the gzip file is"):
        detect_encoding(save(damage(gzip.compress(b"a,b\n" * 9000))), None)
