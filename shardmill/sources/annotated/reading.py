"""Reading one image's annotation file, which is held whole."""

from shardmill import limits, storage
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.storage.tree import File, Tree


def read_annotation(tree: Tree, file: File) -> bytes:
    if file.size > limits.TEXT_FILE_BYTES:
        limit = limits.TEXT_FILE_BYTES // limits.MB
        raise BadAnnotation(f"size: it is over the limit of {limit} MB for one image's boxes")
    return storage.read(tree.locate(file.key))
