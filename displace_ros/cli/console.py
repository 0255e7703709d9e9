"""What the commands print."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# Paths and topic names are the user's text, never markup.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        err.print("warning: " * warning + record.getMessage(), style="yellow" if warning else "dim")


def show_log() -> None:
    logger = logging.getLogger("displace_ros")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [_Handler()], False


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield a function that advances the bar by one, or to a count."""
    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=err, transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task(what, total=total)
        yield lambda done=None: bar.advance(task) if done is None else bar.update(task, completed=done)
