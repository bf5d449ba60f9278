"""Every operator's plain C, for any processor."""

from ossicle.compiler.backends import Backend

BACKEND = Backend()
