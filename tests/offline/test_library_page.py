import doctest
from pathlib import Path

from streamproc.offline import library


def test_the_documented_examples_give_what_they_show():
    page = Path(__file__).parents[2] / "docs" / "library.md"
    for failed, attempted in (doctest.testfile(str(page), module_relative=False), doctest.testmod(library)):
        assert attempted
        assert not failed
