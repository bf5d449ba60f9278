"""Speech to text with Whisper, and the share of characters that it gets wrong."""

import hashlib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ossicle.audio.files import Samples
from ossicle.support import extras
from ossicle.support.errors import InputError, ToolError
from ossicle.support.paths import is_present
from ossicle.support.progress import say

DEFAULT_RECOGNISER = "openai/whisper-small"
RATE = 16000
# Whisper can repeat a phrase without end. No speech needs more tokens a second than this.
_TOKENS_A_SECOND = 20


def characters(text: str) -> str:
    """Letters and digits alone, in lower case: spacing and punctuation are not spoken."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(each for each in folded if unicodedata.category(each)[0] in "LMN")


def character_error(reference: str, heard: str) -> float:
    """Edits for each character of the reference, up to 1, so that one runaway reading cannot rule a mean."""
    from rapidfuzz.distance import Levenshtein

    return min(
        Levenshtein.distance(characters(reference), characters(heard)) / len(characters(reference)), 1.0
    )


class Recogniser:
    """A Whisper model from the Hugging Face Hub or a folder. It decodes greedily, so it repeats itself."""

    def __init__(self, name: str = DEFAULT_RECOGNISER, language: str | None = None) -> None:
        extras.require("cer", "the cer score")
        import transformers

        folder = Path(name).expanduser()
        local = is_present(folder) and folder.is_dir()
        if not local and (name.count("/") != 1 or name[0] in "./~"):
            raise InputError(
                f"{name}: no such folder; --recogniser also takes a name like {DEFAULT_RECOGNISER}"
            )
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        say(f"Loading {name}")
        source = folder if local else name
        try:
            if transformers.AutoConfig.from_pretrained(source).model_type != "whisper":
                raise InputError(f"{name}: is not a Whisper model")
            self._processor: Any = transformers.WhisperProcessor.from_pretrained(source)
            self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(source).float()
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            if local:
                raise InputError(f"{name}: holds no whole Whisper model: {cause}") from error
            raise ToolError(
                f"cannot get {name} from the Hugging Face Hub ({cause}); --recogniser also takes a folder"
            ) from error
        self._languages: dict[str, int] = getattr(self._model.generation_config, "lang_to_id", None) or {}
        self._language = None if language is None else self._known_language(language)
        self._readings: dict[bytes, tuple[str | None, str]] = {}

    def reading(self, clean: Sequence[Samples], text: str | None) -> tuple[str | None, str]:
        """The language of a clean clip's pieces, and their transcript: `text`, or else what is heard."""
        key = hashlib.sha256(b"".join([ascii(text).encode(), *(piece.tobytes() for piece in clean)])).digest()
        if key not in self._readings:
            language = self._language or self._detected(max(clean, key=len))
            self._readings[key] = language, text or self.transcribe(clean, language)
        return self._readings[key]

    def transcribe(self, pieces: Sequence[Samples], language: str | None) -> str:
        """Each piece is at 16 kHz and lasts up to 30 s."""
        task = {"language": language, "task": "transcribe"} if self._languages else {}
        texts = []
        for piece in pieces:
            longest = min(10 + _TOKENS_A_SECOND * len(piece) // RATE, 440)
            tokens = self._model.generate(
                self._features(piece), max_new_tokens=longest, num_beams=1, do_sample=False, **task
            )
            texts += self._processor.batch_decode(tokens, skip_special_tokens=True)
        return " ".join(text.strip() for text in texts)

    def _features(self, piece: Samples) -> Any:
        # Whisper's features depend on the level, which is not what this score is about.
        levelled = piece / max(2 * float(np.abs(piece).max()), 1e-9)
        return self._processor(levelled, sampling_rate=RATE, return_tensors="pt").input_features

    def _detected(self, piece: Samples) -> str | None:
        if not self._languages:
            return None
        found = int(self._model.detect_language(self._features(piece))[0])
        return next(token for token, number in self._languages.items() if number == found)

    def _known_language(self, language: str) -> str | None:
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        code = TO_LANGUAGE_CODE.get(language.casefold(), language.casefold())
        if f"<|{code}|>" not in (self._languages or {"<|en|>"}):
            raise InputError(f"the recogniser has no language {language!r}; give a code such as en, fr or ko")
        return f"<|{code}|>" if self._languages else None
