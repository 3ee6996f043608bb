"""Reading a label file, whichever program wrote it."""

from collections.abc import Callable
from pathlib import Path

from boutline.core.choices import Choices
from boutline.core.errors import InputError
from boutline.formats.content import Content
from boutline.formats.labels.ava import read_ava
from boutline.formats.labels.boris_project import read_boris_project
from boutline.formats.labels.cvat import read_cvat
from boutline.formats.labels.elan import read_elan
from boutline.formats.labels.per_frame import read_feral
from boutline.formats.labels.reading import Reading
from boutline.formats.labels.spreadsheet import read_spreadsheet
from boutline.formats.labels.via import read_via_csv, read_via_project
from boutline.formats.recognize import Kind, recognize

READERS: dict[Kind, Callable[[Content, Choices], Reading]] = {
    Kind.BORIS: read_boris_project,
    Kind.VIA: read_via_project,
    Kind.VIA_CSV: read_via_csv,
    Kind.ELAN: read_elan,
    Kind.CVAT: read_cvat,
    Kind.FERAL: read_feral,
    Kind.AVA: read_ava,
}


def read_label_file(path: Path, choices: Choices) -> Reading:
    """Read all that a file holds, or raise one error that lists what to mend."""
    content = Content(path)
    if (kind := recognize(content)) == Kind.TABLE:
        return read_spreadsheet(content, choices)
    if kind not in READERS:
        raise InputError(
            f"{path} is {kind}, which holds boxes but no behavior. Give it with --tracks, or "
            "convert it with `boutline labels FILE --to tracks`."
        )
    with content.laid_out_as(kind):
        return READERS[kind](content, choices)
