"""The rooms that noise and other talkers are heard in: measured ones, and made-up ones."""

import torch
from torch import Tensor
from torch.nn import functional

from ossicle.audio.corpora import Corpus
from ossicle.support.sampling import evenly
from ossicle.training.examples.chance import Dice

ROOM_SHARE = 0.6
MEASURED_SHARE = 0.5
LONGEST_SECONDS = 0.75
# The direct sound is looked for in this much of a file.
SEARCHED_SECONDS = 5
MOST_ROOMS = 2000


def measured_rooms(corpus: Corpus) -> Tensor:
    """(rooms, samples) impulse responses. Each starts with its direct sound, at a height of one."""
    length, rooms = int(LONGEST_SECONDS * corpus.rate), []
    for clip in evenly(corpus.clips, MOST_ROOMS):
        response = torch.tensor(corpus.read(clip, 0, min(clip.samples, SEARCHED_SECONDS * corpus.rate))[0])
        response = response[int(response.abs().argmax()) :][:length]
        rooms.append(functional.pad(response / response[0], (0, length - len(response))))
    return torch.stack(rooms)


def room_response(measured: Tensor | None, dice: Dice, samples: int, rate: int) -> Tensor:
    """The spectrum of a room for each clip, or of none, with the source near or far."""
    seconds = torch.arange(1, int(LONGEST_SECONDS * rate), device=dice.device) / rate
    echoes = 0.15 * dice.normal(len(seconds)) * (-seconds * dice.uniform(8, 40)).exp()
    if measured is not None:
        chosen = measured[torch.randint(len(measured), (dice.clips,), device=dice.device), 1:]
        echoes = torch.where(dice.chance(MEASURED_SHARE), 1.5 * chosen, echoes)
    echoes = echoes * dice.uniform() * dice.chance(ROOM_SHARE)
    spectrum: Tensor = torch.fft.rfft(functional.pad(echoes, (1, 0), value=1), samples)
    return spectrum
