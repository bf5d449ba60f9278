"""Progress messages. They are log records, so the Python API is silent unless the caller wants them."""

import logging

LOGGER = logging.getLogger("ossicle")


def say(message: str) -> None:
    LOGGER.info("%s", message)
