"""A new bucket, filled and read with the vendor's own client, and never through shardmill."""

import functools
import uuid
from pathlib import Path

from storage.store_servers import HOST


@functools.cache
def _client(scheme, port):
    endpoint = f"http://{HOST}:{port}"
    if scheme == "s3":
        import boto3

        session = boto3.Session("testing", "testing", region_name="us-east-1")
        return session.client("s3", endpoint_url=endpoint)
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.storage import Client

    return Client("test", AnonymousCredentials(), client_options={"api_endpoint": endpoint})


class Bucket:
    def __init__(self, scheme, port, proxy=None):
        self.scheme, self.proxy = scheme, proxy
        self.name = f"bucket-{uuid.uuid4().hex[:8]}"
        self.client = _client(scheme, port)
        if scheme == "s3":
            self.client.create_bucket(Bucket=self.name)
        else:
            self.client.create_bucket(self.name)

    def __truediv__(self, key):
        return f"{self.scheme}://{self.name}/{key}"

    def put(self, key, data):
        if self.scheme == "s3":
            self.client.put_object(Bucket=self.name, Key=key, Body=data)
        else:
            blob = self.client.bucket(self.name).blob(key)
            blob.upload_from_string(data, "application/octet-stream")
        return self / key

    def get(self, key):
        if self.scheme == "s3":
            return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()
        return self.client.bucket(self.name).blob(key).download_as_bytes()

    def listing(self, prefix=""):
        if self.scheme == "gs":
            return [blob.name for blob in self.client.list_blobs(self.name, prefix=prefix)]
        listing = self.client.get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=self.name, Prefix=prefix)
        return [found["Key"] for page in pages for found in page.get("Contents", ())]

    def upload(self, folder, key):
        for path in sorted(Path(folder).rglob("*")):
            if path.is_file():
                self.put(f"{key}/{path.relative_to(folder)}", path.read_bytes())
        return self / key

    def download(self, key, folder):
        for name in self.listing(f"{key}/"):
            path = Path(folder) / name.removeprefix(f"{key}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.get(name))
        return Path(folder)
