"""img2dataset on a CSV of URLs: 224×224 crops in tar shards. Prints how many it stored."""

import json
import math
import os
import sys
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing it asks PyPI for news.

if __name__ == "__main__":
    from img2dataset import download

    table, output, processes = sys.argv[1], sys.argv[2], int(sys.argv[3])
    count = len(Path(table).read_text().splitlines()) - 1
    download(
        table,
        input_format="csv",
        output_folder=output,
        output_format="webdataset",
        image_size=224,
        resize_mode="center_crop",
        encode_quality=90,
        extract_exif=False,
        compute_hash=None,
        processes_count=processes,
        thread_count=64,
        number_sample_per_shard=math.ceil(count / processes),  # A process takes whole shards.
    )
    stats = (json.loads(path.read_text()) for path in Path(output).glob("*_stats.json"))
    print(sum(each["successes"] for each in stats))
