"""Trains the speech-to-phoneme model with CTC on the body sensor's signal."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import soxr
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ossicle.audio.corpora import Clip
from ossicle.models.families.phoncon import phoneme_network
from ossicle.models.frontends.pytorch import on_clips
from ossicle.models.pytorch.network import NetworkOnClips, draw_with_torch
from ossicle.support.sampling import evenly
from ossicle.training.data import TrainingData, split_by_speaker
from ossicle.training.examples.mixing import wear
from ossicle.training.task import Task
from ossicle.training.transcripts import phonemes_of

BLANK = 0
LONGEST_SECONDS = 25
VALIDATION_CLIPS = 64
CLIPS_AT_ONCE = 4
POOL_CLIPS = 600
USES_OF_A_POOL = 6
NEIGHBOURS = 4
SAMPLED_CLIPS = 16
# A column of weights that is scaled up more would coarsen the rest of its rows in eight bits.
LEAST_SPREAD = 0.4
USUAL_SPEED = range(40, 41)
SPEEDS_IN_FORTIETHS = range(34, 48)
# The network gives its logits this much smaller, so that FiLM sees inputs of ordinary size.
LOGIT_SCALE = 8
# A one-way model names a sound a little after hearing it.
TAIL_HOPS = 12


class Utterance(NamedTuple):
    mfccs: Tensor
    classes: list[int]


class Labelled:
    """The clips that have phonemes, split by speaker, and the inventory that they use."""

    def __init__(self, data: TrainingData) -> None:
        short = (clip for clip in data.corpus.clips if clip.samples <= LONGEST_SECONDS * data.corpus.rate)
        self.labels = {clip: label for clip in short if (label := phonemes_of(clip))}
        self.inventory = ["", *sorted({sound for label in self.labels.values() for sound in label})]
        self.training, self.validation = split_by_speaker(list(self.labels), data.validation_speakers)

    def __bool__(self) -> bool:
        return bool(self.training and self.validation)

    def classes(self, clip: Clip) -> list[int]:
        return [self.inventory.index(sound) for sound in self.labels[clip]]


def best_path(logits: Tensor) -> list[int]:
    """Greedy CTC decoding of (hops, classes) logits."""
    return [index for index in logits.argmax(-1).unique_consecutive().tolist() if index != BLANK]


class PhonemeTask(Task):
    measure = "phoneme error rate"

    def __init__(self, data: TrainingData, labelled: Labelled) -> None:
        super().__init__(NetworkOnClips(phoneme_network(len(labelled.inventory), draw_with_torch)), data)
        self.signal = on_clips(data.recipe.front_end)
        self.labelled = labelled
        self.simulator = data.simulator_on(torch.device("cpu"))
        self.validation_speakers = sorted({clip.speaker for clip in labelled.validation})
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            sample = self._heard(evenly(labelled.training, SAMPLED_CLIPS), USUAL_SPEED)
        spread, centre = torch.std_mean(torch.cat([each.mfccs for each in sample]).flatten(0, 1), 0)
        self.centre, self.spread = nn.Buffer(centre), nn.Buffer(spread.clamp(min=LEAST_SPREAD))

    @property
    def steps_a_pool(self) -> int:
        clips = min(len(self.labelled.training), POOL_CLIPS)
        return -(-USES_OF_A_POOL * clips // self.data.recipe.training.batch)

    @torch.no_grad()
    def refill(self, seed: int) -> None:
        """Simulating a sensor takes longer than a step, so each utterance's features serve a few times."""
        torch.manual_seed(seed)
        training = self.labelled.training
        drawn = [training[index] for index in torch.randperm(len(training))[:POOL_CLIPS]]
        self.pool = self._heard(drawn, SPEEDS_IN_FORTIETHS)

    def forward(self, count: int) -> Tensor:
        # Neighbours in the pool are about equally long, so little of a batch is padding.
        places = torch.randint(len(self.pool), ()) + torch.randint(NEIGHBOURS * count, (count,))
        batch = [self.pool[place % len(self.pool)] for place in places.tolist()]
        return functional.ctc_loss(
            self._logits(batch).log_softmax(-1).transpose(0, 1),
            torch.tensor([index for each in batch for index in each.classes], device=self.device),
            torch.tensor([len(each.mfccs) for each in batch]),
            torch.tensor([len(each.classes) for each in batch]),
            BLANK,
            zero_infinity=True,
        )

    def validate(self) -> float:
        heard = self._heard(evenly(self.labelled.validation, VALIDATION_CLIPS), USUAL_SPEED)
        errors = sum(
            Levenshtein.distance(best_path(logits[: len(each.mfccs)]), each.classes)
            for each, logits in zip(heard, self._logits(heard), strict=True)
        )
        return errors / sum(len(each.classes) for each in heard)

    @torch.no_grad()
    def finish(self) -> None:
        """Standard inputs train faster. The first layer takes that over, at no cost on the chip."""
        first = next(each for each in self.network.modules() if isinstance(each, nn.LSTM))
        weight, _, bias, _ = first.parameters()
        bias.sub_(weight.div_(self.spread) @ self.centre)

    def _logits(self, batch: list[Utterance]) -> Tensor:
        mfccs = pad_sequence([each.mfccs for each in batch], batch_first=True)
        logits: Tensor = LOGIT_SCALE * self.network((mfccs - self.centre) / self.spread).squeeze(2)
        return logits

    def _heard(self, clips: list[Clip], speeds: range) -> list[Utterance]:
        """Through a sensor, each at one of these speeds, from the shortest to the longest."""
        played = [(clip, speeds[torch.randint(len(speeds), ())]) for clip in clips]
        played.sort(key=lambda each: each[0].samples / each[1])
        batches = batched(played, CLIPS_AT_ONCE, strict=False)
        return [each for some in batches for each in self._through_sensor(some)]

    def _through_sensor(self, played: Sequence[tuple[Clip, int]]) -> Iterator[Utterance]:
        hop = self.signal.framing.hop
        rows = []
        for clip, speed in played:
            audio = soxr.resample(self.data.corpus.read(clip).T, speed, 40, "MQ")
            rows.append(torch.from_numpy(audio[:, [0, -1]] / audio[:, 0].std()))
        hops = [len(row) // hop + TAIL_HOPS for row in rows]
        # Few lengths, with small factors, keep the whole-clip FFTs quick.
        audio = torch.zeros(2, len(rows), (max(hops) // 64 + 1) * 64 * hop)
        for index, row in enumerate(rows):
            audio[:, index, : len(row)] = row.T
        clean, body = audio.to(self.device)
        if unpaired := [index for index, (clip, _) in enumerate(played) if not clip.paired]:
            body[unpaired] = self.simulator(clean[unpaired])[1]
        recorded = wear(self.data.recipe, self.simulator, clean, body, 1.0).body
        features = self.signal.analyse(recorded, None).inputs[-1]
        for (clip, _), mfccs, length in zip(played, features, hops, strict=True):
            yield Utterance(mfccs[:length], self.labelled.classes(clip))
