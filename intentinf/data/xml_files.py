"""XML that declares no entities."""

import io
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from intentinf.data.logs.unpacking import reading
from intentinf.errors import InputError


def elements(raw: bytes, tags: tuple[str, ...], source: object) -> Iterator[Element]:
    """Each element with such a tag, in any namespace. Asking for the next one empties it."""
    with reading(source, "XML", ParseError, LookupError, ValueError):
        try:
            for _, element in iterparse(io.BytesIO(raw.lstrip())):
                element.tag = element.tag.rpartition("}")[2]
                if element.tag in tags:
                    yield element
                    element.clear()
        except DefusedXmlException as error:
            raise InputError(
                f"{source} declares XML entities, which are never resolved; remove its DOCTYPE."
            ) from error
