"""Reading a box format in this process, as far as the boxes that its files give."""

from dataclasses import dataclass, field

from support import save_image

from shardmill.config.call import convert_call
from shardmill.sources import changes, listing
from shardmill.sources.base import Survey
from shardmill.sources.digests import of_files
from shardmill.sources.opening import open_source


@dataclass
class Read:
    format: str
    labels: tuple
    warnings: str
    digest: int
    images: dict = field(default_factory=dict)
    rejected: dict = field(default_factory=dict)

    @property
    def splits(self):
        return {path: image.split for path, image in self.images.items()}

    @property
    def boxes(self):
        return {
            path: [(box.class_name, *(round(edge, 6) for edge in box.box)) for box in image.boxes]
            for path, image in self.images.items()
        }


def write(folder, files):
    """Text, bytes, or for None, an image."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            save_image(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read_boxes(path, **options):
    call = convert_call(path, "/no/such/output", None, options)
    source = open_source(call.source, str(call.output), call.options, ())
    units, survey = [], Survey()
    for each in listing.list_roots(source):
        is_unit = not isinstance(each, listing.Subtree)
        units += [each] if is_unit else listing.list_subtree(each, source, is_last=True)
    for unit in units:
        survey.merge(changes.survey(source, unit))
    plan = changes.plan(source, survey)
    digest = survey.digest + sum(of_files(unit.files) for unit in units)
    name = source.describe().partition(";")[0]
    found = Read(name, plan.schema.labels, "\n".join(plan.warnings), digest)
    for image in (image for unit in units for image in source.annotated(unit)):
        if image.problem:
            found.rejected[image.path] = ": ".join(image.problem)
        else:
            found.images[image.path] = image
    return found
