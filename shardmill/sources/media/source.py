"""A folder of a codec's files. Its subfolders give the splits and the classes, as for images."""

from collections.abc import Iterator

from shardmill.config.convert import ConvertOptions, registry
from shardmill.media import codec_named
from shardmill.sources.base import Sample, Unit
from shardmill.sources.images.branches import is_of_kind
from shardmill.sources.images.source import ImageFolder
from shardmill.storage.tree import File, Tree


class MediaFolder(ImageFolder):
    @classmethod
    def is_data(cls, tree: Tree, file: File) -> bool:
        codec = codec_named(cls.media)
        return is_of_kind(tree, file, codec.extensions, codec.sniffs)

    @classmethod
    def noun(cls) -> str:
        return codec_named(cls.media).noun

    @classmethod
    def recognises(cls, tree: Tree, file: File) -> bool:
        extension = File(tree.locate(file.key), 0).extension
        return extension in codec_named(cls.media).extensions or cls.is_data(tree, file)

    @classmethod
    def review(cls, tree: Tree, options: ConvertOptions, found: Sample) -> Sample:
        """Its files are strays, unless its options are given or they outnumber every other kind.
        A table of their labels is then found among the skipped files.
        """
        own = found.get(cls.media, [])
        if own and options.given(cls.media):
            return {cls.media: own}
        others = {name: files for name, files in found.items() if name != cls.media}
        if len(own) <= max(map(len, others.values()), default=0) or options.given("tables"):
            return others or found
        takes = registry().formats[cls.media].takes_option
        return {cls.media: own} if all(map(takes, options.given("images"))) else found

    @classmethod
    def complete(cls, tree: Tree, options: ConvertOptions) -> ConvertOptions:
        codec = codec_named(cls.media)  # A missing extra or a wrong option is refused at once.
        codec.versions()
        codec.of(options)
        return options

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        return self._cut_images(files)


class AudioFolder(MediaFolder):
    media = "audio"


class VideoFolder(MediaFolder):
    media = "video"
