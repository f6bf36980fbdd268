"""The format of all that an app stores: its plan, its positions, its counts topic and its pages.

Any change that an older release cannot read, or the reverse, needs a new number and a migration.
"""

from streamproc.errors import StateError

FORMAT = 1


def check_format(found: object) -> None:
    """Raises ValueError for what no release would have written."""
    if not isinstance(found, int):
        raise ValueError("it names no format")
    if found != FORMAT:
        raise StateError(
            f"the app's state is in format {found}, and this release reads format {FORMAT}: "
            "run the release that wrote it, or a later one"
        )
