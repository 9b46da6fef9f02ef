"""Stores that answer unlike the usual emulators, and the flags that choose one."""

import base64
import datetime
import gzip
import hashlib
import io
import ipaddress
import os
import re
import ssl
from urllib.parse import parse_qs, unquote, urlsplit

import google_crc32c
import numpy as np
import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from storage.store_servers import HOST, Proxy
from support import records, save_images

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.storage import s3_flags, store


def noise(size):
    return np.random.default_rng(0).bytes(size)


def test_credentials_for_two_folders_are_enough(s3_bucket, cli, tmp_path):
    bucket = s3_bucket

    def behave(request, body, forward):
        url = urlsplit(request.path)
        key = unquote(url.path).removeprefix(f"/{bucket.name}").lstrip("/")
        name = key or parse_qs(url.query).get("prefix", [""])[0]
        answer = forward(body) if name.startswith(("in/", "out/")) else None
        return answer if answer and answer[0] != 404 else (403, [], b"")

    bucket.put("in/rows.csv", b"n\n1\n2\n")
    bucket.proxy.behaviour = behave
    for words in (
        ["convert", bucket / "in", bucket / "out"],
        ["convert", bucket / "in/*.csv", bucket / "out", "--shards", 2],
        ["validate", bucket / "out", "--report", bucket / "out/report"],
    ):
        done = cli(*words)
        assert done.code == 0, done.err
    assert len(records(bucket.download("out", tmp_path / "copy"))) == 2
    done = cli("convert", bucket / "in", bucket / "elsewhere")
    assert (done.code, "access was denied" in done.err) == (3, True)
    bucket.proxy.fail(403, part="/in/rows.csv")
    with pytest.raises(OSError, match="access was denied"):
        storage.read(bucket / "in/rows.csv")


def test_beams_s3_flags_reach_the_config_and_the_helpers(s3_bucket, cli, tmp_path, monkeypatch):
    bucket, signed = s3_bucket, set()
    source = bucket.upload(save_images(tmp_path / "in", "cat/a.jpg", "dog/b.jpg"), "in")
    config = bucket.put("job.yaml", b"resize: 8\n")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "for-other-keys")

    def behave(request, body, forward):
        key = re.search("Credential=(.*?)/", request.headers["Authorization"])[1]
        signed.add((key, request.headers["X-Amz-Security-Token"]))
        return forward(body)

    with Proxy(bucket.proxy.upstream) as chosen:
        chosen.behaviour, before = behave, dict(os.environ)
        flags = [f"--s3_endpoint_url=http://{HOST}:{chosen.port}", "--s3_access_key_id", "mine"]
        flags += ["--s3_secret_access_key", "hush-hush"]
        done = cli("convert", source, bucket / "out", "--config", config, *flags)
        checked = cli("validate", bucket / "out", *flags)
        assert (done.code, checked.code) == (0, 0), done.err + checked.err
        cluster = ["--runner=PortableRunner", f"--job_endpoint={HOST}:{chosen.port}"]
        refused = cli("convert", source, bucket / "out", *flags, *cluster)
    assert (bucket.proxy.requests, signed) == ([], {("mine", None)})
    assert all(os.environ.get(n) == before.get(n) for n in os.environ if n.startswith("AWS"))
    assert (refused.code, "AWS_ENDPOINT_URL_S3" in refused.err) == (2, True)
    assert "hush-hush" not in "".join(run.out + run.err for run in (done, checked, refused))
    assert not any(b"hush-hush" in bucket.get(key) for key in bucket.listing("out/"))


@pytest.mark.parametrize(
    "flag",
    [
        *("--s3_access_key_id=alone", "--s3_verify=false", "--s3_disable_ssl"),
        *("--s3_endpoint_url=", "--aws_region_name", "--s3_api_version=1"),
    ],
)
def test_an_s3_flag_that_cannot_take_effect_is_refused(flag, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
    with pytest.raises(UsageError, match=r"--(s3|aws)_"), s3_flags.applied([flag]):
        pass


def test_runs_in_one_process_never_borrow_each_others_flags():
    with (
        s3_flags.applied(["--s3_region_name=here"]),
        pytest.raises(UsageError, match="Another run"),
        s3_flags.applied([]),
    ):
        pass


@pytest.mark.parametrize("extra", [0, 700_000])
def test_a_gcs_upload_resumes_where_the_server_says(gs_bucket, extra):
    data, kept, made = noise(store.BLOCK_BYTES + extra), bytearray(), []
    shares = [0, 2**18, 1000, 2**30, 5]

    def behave(request, body, forward):
        if request.command != "PUT":
            return forward(body)
        span, total = request.headers["Content-Range"].removeprefix("bytes ").split("/")
        assert span == "*" or span == f"{len(kept)}-{len(kept) + len(body) - 1}"
        assert total != "*" or len(body) % 2**18 == 0
        kept.extend(body[: shares.pop(0)] if shares else body)
        if total == str(len(kept)):
            made.append(request.headers["X-Goog-Hash"])
            return 200, [], b"{}"
        return 308, [("Range", f"bytes=0-{len(kept) - 1}")] if kept else [], b""

    gs_bucket.proxy.behaviour = behave
    storage.write(gs_bucket / "big", [data])
    checksum = base64.b64encode(google_crc32c.Checksum(data).digest()).decode()
    assert (kept == data, made) == (True, [f"crc32c={checksum}"])
    gs_bucket.proxy.behaviour = lambda request, body, forward: (
        (308, [], b"") if request.command == "PUT" else forward(body)
    )
    with pytest.raises(OSError, match=r"retries.*has 0 bytes"):
        storage.write(gs_bucket / "big", [data])


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_a_gzip_encoded_object_is_the_file_that_was_uploaded(
    gs_bucket, ignores_ranges, cli, tmp_path
):
    bucket, table = gs_bucket, io.BytesIO()
    pd.DataFrame({"n": range(500)}).to_parquet(table)
    text, packed = b"n\n" + b"7\n" * 3000, gzip.compress(b"n\n8\n")
    files = {"a.parquet": table.getvalue(), "b.csv": text, "c.csv.gz": packed, "d.csv.gz": packed}
    stored = {name: gzip.compress(data) for name, data in files.items()} | {"d.csv.gz": packed}
    stored["b.csv"] = gzip.compress(text[:99]) + gzip.compress(text[99:])
    for key, data in [*((f"in/{n}", d) for n, d in stored.items()), ("in-cut", packed[:-9])]:
        bucket.put(key, data)
        blob = bucket.client.bucket(bucket.name).blob(key)
        blob.content_encoding = "gzip"
        blob.patch()

    def behave(request, body, forward):
        if "alt=media" not in request.path or "/o/in" not in request.path:
            return forward(body)
        assert "gzip" in request.headers["Accept-Encoding"]
        if ignores_ranges:
            del request.headers["Range"]
        status, headers, data = forward(body)
        return status, [*headers, *[("Content-Encoding", "gzip")] * (status < 300)], data

    bucket.proxy.behaviour = behave
    sizes = {file.name: file.size for file in storage.list_folder(bucket / "in")[1]}
    assert sizes == {name: len(data) for name, data in files.items()}
    for name, data in files.items():
        url = bucket / f"in/{name}"
        assert storage.read(url) == data
        for start, size in [(0, 4), (len(data) - 5, 99), (len(data), 1)]:
            assert storage.read(url, start, size) == data[start : start + size]
    with pytest.raises(OSError, match="gzip encoding is damaged"):
        storage.read(bucket / "in-cut")
    if not ignores_ranges:
        done = cli("convert", bucket / "in", tmp_path / "out")
        assert done.code == 0, done.err
        found = sorted(record["n"][0] for record in records(tmp_path / "out"))
        assert found == sorted([*range(500), *[7] * 3000, 8, 8])


def save_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = unsigned.add_extension(address, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return str(path)


def test_uploads_over_https_have_a_plain_checksum_and_no_trailer(s3_bucket, tmp_path):
    def behave(request, body, forward):
        if re.search("aws-chunked|trailer|x-amz-checksum-crc", str(request.headers), re.IGNORECASE):
            return 501, [], b""
        if request.command == "PUT" and body:
            assert base64.b64decode(request.headers["Content-MD5"]) == hashlib.md5(body).digest()
        return forward(body)

    certificate = save_certificate(tmp_path / "certificate.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    proxy = Proxy(s3_bucket.proxy.upstream)
    proxy.socket, proxy.behaviour = context.wrap_socket(proxy.socket, server_side=True), behave
    flags = [f"--s3_endpoint_url=https://{HOST}:{proxy.port}", f"--s3_verify={certificate}"]
    with proxy, s3_flags.applied(flags):
        for data in (b"small", noise(store.BLOCK_BYTES + 1)):
            storage.write(s3_bucket / "staged", [data])
            storage.rename(s3_bucket / "staged", s3_bucket / "moved")
            assert storage.read(s3_bucket / "moved") == s3_bucket.get("moved") == data
    assert proxy.requests and not s3_bucket.proxy.requests
