"""A bounded sample of a corpus, held on the training device, that excerpts are cut from."""

from dataclasses import dataclass

import numpy as np
import soxr
import torch
from torch import Tensor

from ossicle.audio.corpora import Corpus
from ossicle.training.examples.chance import Dice

POOL_SECONDS = 3 * 3600
PIECE_SECONDS = 30


@dataclass(frozen=True)
class ClipPool:
    """Pieces end to end as (channels, samples). Each is scaled so that its first channel has unit power."""

    audio: Tensor
    ends: Tensor
    lengths: Tensor

    def excerpts(self, dice: Dice, samples: int, *, looped: bool = False) -> Tensor:
        """(channels, clips, samples). An excerpt may overhang its piece, into silence unless `looped`."""
        anywhere = torch.randint(self.audio.shape[1], (dice.clips, 1), device=dice.device)
        piece = torch.searchsorted(self.ends, anywhere, right=True)
        length = self.lengths[piece]
        overhang = samples // 5
        start = dice.uniform() * ((length - samples).clamp(min=0) + 2 * overhang) - overhang
        index = start.long() + torch.arange(samples, device=dice.device)
        cut = self.audio[:, self.ends[piece] - length + index % length].float()
        return cut if looped else cut * ((index >= 0) & (index < length))


def outgrows_pool(corpus: Corpus) -> bool:
    return corpus.seconds > POOL_SECONDS


def fill_pool(
    corpus: Corpus,
    seed: int,
    device: torch.device,
    *,
    copies: int = 1,
    spread: float = 1,
    seconds: int = POOL_SECONDS,
    without_sensor: bool = False,
) -> ClipPool:
    """Take up to `copies` of each clip, played up to `spread` times faster or slower."""
    generator = np.random.default_rng(seed)
    longest = PIECE_SECONDS * corpus.rate
    spans = [
        (clip, start * clip.samples // parts, (start + 1) * clip.samples // parts)
        for clip in corpus.clips
        for parts in [-(-clip.samples // longest)]
        for start in range(parts)
    ]
    pieces, room = [], seconds * corpus.rate
    for choice in np.concatenate([generator.permutation(len(spans)) for _ in range(copies)]):
        piece = corpus.read(*spans[choice])[: 1 if without_sensor else None]
        if spread != 1:
            # A few simple ratios resample much faster than arbitrary ones.
            speed = round(40 * spread ** generator.uniform(-1, 1))
            piece = soxr.resample(piece.T, speed, 40, "MQ").T
        piece = piece - piece.mean(1, keepdims=True)
        pieces.append(torch.from_numpy(piece / max(piece[0].std(), 1e-5)).clamp(-6e4, 6e4).half())
        if (room := room - piece.shape[1]) <= 0:
            break
    lengths = torch.tensor([piece.shape[1] for piece in pieces], device=device)
    return ClipPool(torch.cat(pieces, 1).to(device), lengths.cumsum(0), lengths)
