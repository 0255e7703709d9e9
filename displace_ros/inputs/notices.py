"""Tell the user once what a camera has to do without."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from displace_ros.errors import InputError

log = logging.getLogger(__name__)


class Notices:
    def __init__(self, source: str = "") -> None:
        self._prefix = f"{source}: " if source else ""
        self._said: set[str] = set()

    def without(self, what: str, why: object) -> None:
        if what not in self._said:
            self._said.add(what)
            log.warning("%sgoing on without %s: %s", self._prefix, what, why)

    @contextmanager
    def leaving_out(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.without(what, error)
