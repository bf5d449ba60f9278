"""The `ossicle` program: finds the command, and turns failures into one line and an exit code."""

import functools
import io
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module, metadata
from typing import Annotated, Any

import typer

from ossicle.support import extras
from ossicle.support.errors import InputError, OssicleError, ToolError
from ossicle.support.progress import shown_on

COMMANDS = (
    "deploy",
    "enhance",
    "listen",
    "models",
    "demo",
    "record",
    "train",
    "prune",
    "fit",
    "evaluate",
    "export",
    "bench",
    "run",
    "profile",
    "budget",
    "compare",
    "doctor",
)
INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ossicle {metadata.version('ossicle')}")
        raise typer.Exit


def _ossicle(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Speech enhancement for body-conduction wearables, from recordings to measured firmware.

    Start with: ossicle deploy launet-v2 --emulate

    Exit codes: 0 done, 1 a budget or check failed, 2 bad input, 3 a board or tool failed, 130 interrupted.
    """


def _with_finite_numbers(command: Callable[..., None]) -> Callable[..., None]:
    """Python reads nan and inf as numbers, and a gate or a range check would let them through."""

    @functools.wraps(command)
    def checked(**settings: Any) -> None:
        for name, setting in settings.items():
            for value in setting if isinstance(setting, list) else [setting]:
                if isinstance(value, float) and not math.isfinite(value):
                    raise typer.BadParameter(
                        f"--{name.replace('_', '-')} must be a finite number, not {value}"
                    )
        command(**settings)

    return checked


def _hook(command: str, name: str) -> Any:
    return getattr(import_module(f"ossicle.cli.{command}"), name, None) if command in COMMANDS else None


def _note_bad_usage(application: typer.Typer, name: str, *arguments: str) -> None:
    """A command that was never reached must not leave its last results to pass for this run's."""
    if note := _hook(name, "on_bad_usage"):
        command = typer.main.get_group(application).commands[name]
        lenient: dict[str, Any] = {"resilient_parsing": True, "ignore_unknown_options": True}
        with suppress(OssicleError, OSError):
            note(command.make_context(name, list(arguments), **lenient).params)


def _application(arguments: Sequence[str]) -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    application.callback()(_ossicle)
    # Loading only the command that was asked for keeps start-up short.
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        application.command(name)(_with_finite_numbers(getattr(import_module(f"ossicle.cli.{name}"), name)))
    return application


def _fail(cause: str, exit_code: int) -> int:
    print(f"error: {cause}", file=sys.stderr)
    return exit_code


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    application = _application(arguments)
    if arguments and (complete := _hook(arguments[0], "complete_arguments")):
        arguments = complete(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name or a sign may not be in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with shown_on(sys.stderr):
            application(args=list(arguments), prog_name="ossicle")
    except SystemExit as stop:
        if stop.code == InputError.exit_code and arguments:
            _note_bad_usage(application, *arguments)
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except OssicleError as error:
        return _fail(str(error), error.exit_code)
    except ModuleNotFoundError as error:
        if (error.name or "ossicle").startswith("ossicle"):
            raise
        return _fail(extras.advice("this command", str(error.name)), ToolError.exit_code)
    except OSError as error:
        path = error.filename2 or error.filename
        if path is None:
            return _fail(str(error), ToolError.exit_code)
        return _fail(f"{os.fsdecode(path)}: {error.strerror}", InputError.exit_code)
    return 0
