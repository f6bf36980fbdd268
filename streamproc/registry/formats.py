"""Chooses how values are read."""

from functools import partial

from streamproc.decode.decoder import Formats
from streamproc.decode.json_values import JsonValues
from streamproc.settings.registry import RegistrySettings


def formats(settings: RegistrySettings) -> Formats:
    """Call it once: the readers that it makes share the schemas that have been fetched."""
    if not settings.registry_urls:
        return JsonValues
    from streamproc.registry.client import Registry
    from streamproc.registry.framed import FramedValues

    return partial(FramedValues, Registry(settings))
