"""Which of the two inputs a model hears."""

from enum import StrEnum


class Hears(StrEnum):
    BODY = "body"
    MIC = "mic"
    BOTH = "both"

    @classmethod
    def of(cls, body: bool, mic: bool) -> Hears:
        return cls.BOTH if body and mic else cls.BODY if body else cls.MIC

    @property
    def body(self) -> bool:
        return self is not Hears.MIC

    @property
    def mic(self) -> bool:
        return self is not Hears.BODY

    @property
    def channels(self) -> int:
        return self.body + self.mic

    @property
    def words(self) -> str:
        return " and ".join(self.pick("the body sensor", "the microphone")) + " alone" * (self.channels == 1)

    def pick[T](self, body: T, mic: T) -> list[T]:
        """Those that are heard, in the order of the firmware's channels."""
        return [body] * self.body + [mic] * self.mic
