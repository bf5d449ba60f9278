"""What the speaker sees and presses while `ossicle record` runs."""

from rich.text import Text

from ossicle.audio.sentences import Script
from ossicle.cli.meters import Display
from ossicle.support.keys import Keys
from ossicle.workflows.capture import ROLES
from ossicle.workflows.record import Sitting, Take

_LEAD_IN_SECONDS = 2


class Booth:
    def __init__(self, sitting: Sitting, screen: Display, script: Script | None) -> None:
        self._sitting, self._screen, self._script = sitting, screen, script
        self._sentence: str | None = None

    def hands_free(self, takes: int, seconds: float | None, live: bool) -> None:
        def lead_in(waited: float) -> bool:
            self._show(Text("Get ready", "yellow"))
            return waited >= _LEAD_IN_SECONDS

        def show(recorded: float) -> bool:
            self._show(_recording(recorded))
            return False

        for _ in range(takes):
            self._prompt()
            if live and self._script:
                self._sitting.wait(lead_in)
            if not (take := self._sitting.record(self._sentence, show, seconds)):
                return
            self._report(take)

    def by_keys(self, keys: Keys, takes: int | None) -> None:
        while takes is None or len(self._sitting.kept) < takes:
            self._prompt()
            key = self._next_command(keys)
            if key == " ":
                key = self._record_by_keys(keys)
            elif key == "s":
                self._count(self._sentence, 1)
            elif key == "k":
                self._sitting.keep(self._sitting.takes[-1])
                self._report(self._sitting.takes[-1])
            elif key == "r":
                self._sitting.set_aside(last := self._sitting.takes[-1])
                self._count(last.text, -1)
                self._screen.tell(f"Set aside {last.folder.path}")
            if key == "q":
                return

    def _next_command(self, keys: Keys) -> str:
        commands, key = {" ": "record"}, ""
        if self._sitting.takes and self._sitting.takes[-1].kept:
            commands["r"] = "redo the last"
        elif self._sitting.takes and not self._sitting.takes[-1].verdict.unusable:
            commands["k"] = "keep the last anyway"
        commands |= {"s": "skip", "q": "quit"} if self._script else {"q": "quit"}
        offer = Text("   ".join(f"{key.strip() or 'Space'}: {what}" for key, what in commands.items()), "dim")

        def pressed(_: float) -> bool:
            nonlocal key
            self._show(offer)
            key = _pressed(keys)
            return key in commands

        self._sitting.wait(pressed)
        return key

    def _record_by_keys(self, keys: Keys) -> str:
        """Gives the key that ended it."""
        key = ""

        def pressed(recorded: float) -> bool:
            nonlocal key
            self._show(_recording(recorded).append("   Space: stop", "not bold dim default"))
            if key not in (" ", "q"):
                key = _pressed(keys)
            return key in (" ", "q")

        if take := self._sitting.record(self._sentence, pressed):
            self._report(take)
        return key

    def _prompt(self) -> None:
        if self._script:
            self._sentence = self._script.sentence
            if not self._screen.is_live:
                self._screen.tell(f"Read: {self._sentence}")

    def _show(self, status: Text) -> None:
        prompt = Text(self._sentence or "Say anything", "bold")
        self._screen.show(ROLES, self._sitting.meter, Text(), prompt, Text(), status)

    def _count(self, sentence: str | None, times: int) -> None:
        if self._script and sentence:
            self._script.count(sentence, times)

    def _report(self, take: Take) -> None:
        verb, style = ("Kept", "green") if take.kept else ("Set aside", "red")
        self._screen.tell(f"{verb} {take.folder.path}: {take.seconds:.1f} s", style)
        for line in (*take.verdict.unusable, *take.verdict.flags, *take.verdict.remarks):
            self._screen.tell(f"  {line}")
        self._count(take.text, take.kept)


def _pressed(keys: Keys) -> str:
    """The end of the input counts as q."""
    return keys.read() or ("q" if keys.ended else "")


def _recording(seconds: float) -> Text:
    return Text(f"RECORDING {seconds:.1f} s", "bold red")
