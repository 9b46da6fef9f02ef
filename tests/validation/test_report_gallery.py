import itertools

from report_inputs import criteria_of, decoded_of

from shardmill.validation.pictures import Picture
from shardmill.validation.report import gallery as limits
from shardmill.validation.report.gallery import Gallery


def gallery_of(*chunks):
    merged = Gallery()
    for chunk in chunks:
        one = Gallery()
        one.observe(chunk, criteria_of())
        merged.merge(one)
    return merged


def records_by_name(gallery):
    return {group.name: [e.record for e in some] for group, some in gallery.groups.items()}


def test_the_choice_is_bounded_and_the_same_in_any_order():
    rows = [{"image": b"x", "label": 7 * n % 50} for n in range(400)]
    chunks = [decoded_of(rows[a:b], first=a) for a, b in ((0, 10), (10, 130), (130, 400))]
    whole = gallery_of(decoded_of(rows))
    assert len(whole.examples) == limits.MOST_CLASSES * limits.IMAGES_PER_CLASS
    assert records_by_name(whole)["7"] == [1, 51, 101, 151, 201, 251]
    for order in itertools.permutations(chunks):
        assert gallery_of(*order).groups == whole.groups


def test_images_go_by_class_name_or_as_unlabelled_and_only_if_sound():
    rows = [
        {"image": b"x", "label": 1, "class_name": b"bee"},
        {"image": b"broken", "label": 1, "class_name": b"bee"},
        {"label": 1, "class_name": b"bee"},
        {"image": b"x", "class_name": b"ant\xff"},
        {"image": b"x"},
    ]
    chunk = decoded_of(rows, pictures={"image": [Picture(1, "it is cut short")]})
    assert records_by_name(gallery_of(chunk)) == {"": [4], "ant\\xff": [3], "bee": [0]}


def test_large_records_are_shared_out_among_the_classes(monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 400)
    rows = [{"image": b"x", "label": n // 5} for n in range(15)]
    gallery = gallery_of(decoded_of(rows, record_size=100))
    assert records_by_name(gallery) == {"0": [0, 1], "1": [5], "2": [10]}
