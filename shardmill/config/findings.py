"""The codes of findings, which --fail-on names."""

ERRORS = (
    *("damaged_record", "truncated_shard", "missing_shard", "manifest_mismatch"),
    *("not_an_example", "undecodable_image", "undecodable_audio", "shape_mismatch"),
    *("type_mismatch", "invalid_label", "invalid_box", "invalid_keypoint", "schema_violation"),
)
WARNINGS = (
    *("duplicate", "near_duplicate", "leakage", "label_conflict"),
    *("class_imbalance", "missing_class", "non_finite", "drift", "unknown_feature"),
)
# Matters of judgement, which fail a run only when they are named.
FROM_EMBEDDINGS = ("suspect_label", "outlier")
NOTICES = (
    "blank",
    "dark",
    "overexposed",
    "blurry",
    "odd_size",
    "silent",
    "clipped",
    *FROM_EMBEDDINGS,
)
CODES = (*ERRORS, *WARNINGS, *NOTICES)
