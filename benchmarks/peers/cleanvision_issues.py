"""CleanVision at its defaults. Writes the images with each issue, and prints how many it read.

It needs an environment of its own, which `make cleanvision` sets up.
"""

import contextlib
import json
import sys
from pathlib import Path

from cleanvision import Imagelab

if __name__ == "__main__":
    source, output = sys.argv[1:]
    with contextlib.redirect_stdout(sys.stderr):
        lab = Imagelab(data_path=source)
        lab.find_issues()
    codes = {"dark": "dark", "light": "overexposed", "low_information": "blank"}
    codes |= {"blurry": "blurry", "odd_size": "odd_size"}
    rows = [
        {"id": path, "code": code, "same_as": ""}
        for issue, code in codes.items()
        for path in lab.issues.index[lab.issues[f"is_{issue}_issue"]]
    ]
    rows += [
        {"id": path, "code": "near_duplicate", "same_as": first}
        for issue in ("exact_duplicates", "near_duplicates")
        for first, *rest in lab.info[issue]["sets"]
        for path in rest
    ]
    Path(output, "issues.json").write_text(json.dumps(rows))
    print(len(lab.issues))
