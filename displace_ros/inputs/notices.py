"""Tell the user once what a camera has to do without."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from displace_ros.errors import InputError

log = logging.getLogger(__name__)
MAX_NOTICES = 100


class Notices:
    def __init__(self, source: str = "") -> None:
        self.source = source
        self._said: set[str] = set()

    def without(self, what: str, why: object) -> None:
        cause = re.sub(r"[-+\d]", "", f"{what}: {why}")  # Its numbers change from picture to picture.
        if cause not in self._said and len(self._said) < MAX_NOTICES:
            self._said.add(cause)
            log.warning("%sgoing on without %s: %s", f"{self.source}: " if self.source else "", what, why)

    @contextmanager
    def leaving_out(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.without(what, error)
