"""Why an image or a mask is rejected."""

from shardmill.limits import IMAGE_PIXELS

MAX_PIXELS = IMAGE_PIXELS


class BadImage(Exception):
    """A file that can't be stored. The message leaves the file's name to the caller."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


def truncated(format: str, detail: str = "ends before its data does") -> BadImage:
    return BadImage("truncated", f"the {format.upper()} file {detail}; copy or download it again")


def corrupt(format: str, detail: object) -> BadImage:
    return BadImage(
        "corrupt", f"the {format.upper()} data is damaged ({detail}); replace or remove the file"
    )


def unsupported(what: str, advice: str = "export it as JPEG or PNG") -> BadImage:
    return BadImage("unsupported_format", f"{what} is not supported; {advice}")


def check_pixel_count(format: str, width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise corrupt(format, f"its header gives the size {width}×{height}")
    if width * height > MAX_PIXELS:
        raise BadImage(
            "too_large",
            f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels; shrink or tile it first",
        )
