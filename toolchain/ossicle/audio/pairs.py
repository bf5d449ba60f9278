"""Check and repair a microphone and a body sensor as they were recorded, for every command alike."""

from dataclasses import dataclass, field, replace
from typing import Literal

from ossicle.audio import likeness
from ossicle.audio.alignment import align
from ossicle.audio.channels import best_axis, best_microphone, copies, named_channel
from ossicle.audio.colouring import colouring
from ossicle.audio.files import AudioSource, Samples, inspect_audio
from ossicle.audio.notes import Note
from ossicle.audio.sketch import RATE, Sketch, sketched
from ossicle.audio.tracks import IN_STEP, Skew, Track
from ossicle.support.errors import InputError

TRUST_ADVICE = "(--trust-pairs skips this check)"
LENGTHS_DIFFER = "whose lengths differ"
_SHORTEST_JUDGED_SECONDS = 1
LENGTHS_APART_SECONDS = 0.05
# Two microphones in one room colour speech less differently than this.
_TWO_MICROPHONES_DB = 8
# Resampling and codecs overshoot a little. A higher peak is in physical units.
_OVERSHOOT = 1.1

FlawKind = Literal["no speech", "another take", "jumps"]


@dataclass(frozen=True)
class PairOptions:
    body_channel: int | None = None  # From 0. A file with one channel ignores it.
    trusted: bool = False  # The tracks are what they are called, and their timing is meant.
    clean: bool = False  # The microphone heard nothing but the wearer.


@dataclass(frozen=True)
class Flaw:
    """What no repair can mend. A model can still run on such a pair, but must not learn from it."""

    kind: FlawKind
    text: str


@dataclass
class Pair:
    mic: Track | None = None
    body: Track | None = None
    flaw: Flaw | None = None
    notes: list[Note] = field(default_factory=list)


def from_two_files(mic: AudioSource, body: AudioSource, options: PairOptions) -> Pair:
    with sketched(mic) as microphones, sketched(body) as channels:
        axes = _allowed(channels, options)
        microphone = best_microphone(microphones, axes)
        pair = _joined(microphone, best_axis(axes, microphone), options)
    pair.notes[:0] = _channel_notes(pair)
    return pair


def from_one_file(source: AudioSource, options: PairOptions) -> Pair:
    """A microphone, and a body sensor if another channel holds something else."""
    info = inspect_audio(source)
    if info.channels == 1:
        return Pair(Track(source, info))
    with sketched(source) as channels:
        if all(copies(channels[0], other) for other in channels[1:]):
            note = Note("in dual mono", f"{source}: its channels hold one signal, so it is read as mono")
            return Pair(channels[0].track(), notes=[note])
        if len(channels) > 2 and options.body_channel is None:
            raise InputError(
                f"{source}: has {len(channels)} channels and no microphone's file beside it; "
                "if the microphone is among them, name the sensor's with --body-channel"
            )
        sensor = named_channel(channels, 1 if options.body_channel is None else options.body_channel)
        microphone = channels[1 if sensor.channel == 0 else 0]
        signals = likeness.excerpt(microphone, sensor, IN_STEP)
        chosen = options.trusted or options.body_channel is not None
        if options.clean and not chosen and _two_microphones(signals):
            note = Note("in stereo", f"{source}: both channels sound like microphones; the left is read")
            return Pair(microphone.track(), notes=[note])
        pair = _joined(microphone, sensor, options)
    if not options.trusted and likeness.muffled(signals[0]):
        raise InputError(
            f"{microphone} sounds like a body sensor, and no microphone goes with it {TRUST_ADVICE}"
        )
    pair.notes[:0] = _channel_notes(pair)
    return pair


def sensor_alone(body: AudioSource, options: PairOptions) -> Pair:
    with sketched(body) as channels:
        pair = _sensor(best_axis(_allowed(channels, options), None))
    pair.notes[:0] = _channel_notes(pair)
    return pair


def microphone_alone(mic: AudioSource) -> Pair:
    with sketched(mic) as channels:
        pair = Pair(best_microphone(channels, []).track())
    pair.notes += _channel_notes(pair)
    return pair


def second_microphone(clean: Track, noisy: AudioSource, options: PairOptions) -> Pair:
    """A noisy microphone, brought into step with the clean one."""
    with sketched(clean.source) as references, sketched(noisy) as channels:
        reference = references[clean.channel if isinstance(clean.channel, int) else 0]
        microphone = best_microphone(channels, [])
        timing = IN_STEP if options.trusted else align(reference, microphone).timing
    track = replace(microphone.track(), timing=timing)
    pair = Pair(track)
    pair.notes += _channel_notes(pair) + _timing_notes(microphone, timing) + _length_notes(clean, track)
    return pair


def sensor_among(first: AudioSource, second: AudioSource) -> int | Literal["neither", "unclear"]:
    """Which of two mono files is the body sensor, if they are one take and do not sound alike."""
    with sketched(first) as (one,), sketched(second) as (other,):
        found = align(one, other)
        signals = likeness.excerpt(one, other, found.timing)
    if not found.strength or _two_microphones(signals):
        return "neither"
    sensors = [likeness.look_swapped(order, quiet_room=True) for order in (signals, signals[::-1])]
    return sensors.index(True) if sum(sensors) == 1 else "unclear"


def _two_microphones(signals: Samples) -> bool:
    alike = colouring(signals[0], signals[1], RATE) < _TWO_MICROPHONES_DB
    return alike and likeness.rise_and_fall_together(signals) and not likeness.muffled(signals[0])


def _allowed(axes: list[Sketch], options: PairOptions) -> list[Sketch]:
    if len(axes) == 1 or options.body_channel is None:
        return axes
    return [named_channel(axes, options.body_channel)]


def _joined(microphone: Sketch, sensor: Sketch, options: PairOptions) -> Pair:
    pair = _sensor(sensor)
    assert pair.body is not None
    pair.mic = microphone.track()
    if not options.trusted:
        timing, pair.flaw = _examined(microphone, sensor, options.clean)
        pair.body = replace(pair.body, timing=timing)
        pair.notes += _timing_notes(sensor, timing)
    pair.notes += _length_notes(pair.mic, pair.body)
    return pair


def _examined(microphone: Sketch, sensor: Sketch, clean: bool) -> tuple[Skew, Flaw | None]:
    """Raise if the two are one signal or are swapped."""
    found = align(microphone, sensor)
    signals = likeness.excerpt(microphone, sensor, found.timing)
    both = f"{microphone} and {sensor}"
    if not sensor.is_steady and likeness.same_signal(signals):
        raise InputError(f"{both} hold the same signal; one must be the body sensor {TRUST_ADVICE}")
    # A hissing sensor is as bright as a noisy microphone, but shares nothing with the other track.
    if likeness.look_swapped(signals, clean) and (found.strength or align(sensor, microphone).strength):
        one_file = microphone.source == sensor.source
        remedy = f"; give --body-channel {microphone.channel + 1}" if one_file else ""
        raise InputError(
            f"{both} look swapped: the microphone is the duller, as a body sensor is{remedy} {TRUST_ADVICE}"
        )
    flaw = None
    if found.jumps:
        flaw = Flaw("jumps", f"the delay between {both} jumps, as when a recorder drops samples")
    elif found.strength or min(microphone.info.seconds, sensor.info.seconds) < _SHORTEST_JUDGED_SECONDS:
        pass
    elif sensor.is_steady:
        flaw = Flaw("no speech", f"{sensor} holds no speech, only silence, hiss or hum")
    elif not microphone.peak:
        flaw = Flaw("no speech", f"{microphone} is silent from start to end")
    elif not likeness.rise_and_fall_together(signals):
        flaw = Flaw(
            "another take",
            f"{both} do not sound like the same take: no speech is found in both within 1 s of delay",
        )
    return found.timing, flaw


def _sensor(sketch: Sketch) -> Pair:
    track, notes = sketch.track(), []
    if sketch.offset:
        what = "a wandering offset" if sketch.offset.wanders else f"an offset of {sketch.offset.level:.3g}"
        notes.append(Note("with an offset", f"{sketch}: removed {what}"))
    if sketch.peak > _OVERSHOOT:
        track = replace(track, gain=1 / sketch.peak)
        notes.append(Note("past full scale", f"{sketch}: scaled its peak of {sketch.peak:.3g} to full scale"))
    return Pair(body=track, notes=notes)


def _timing_notes(sketch: Sketch, timing: Skew) -> list[Note]:
    return [] if timing == IN_STEP else [Note("out of step", f"{sketch} {timing}; corrected")]


def _length_notes(microphone: Track, other: Track) -> list[Note]:
    later = (other.span(RATE).stop - microphone.span(RATE).stop) / RATE
    if abs(later) <= LENGTHS_APART_SECONDS:
        return []
    side = "after" if later > 0 else "before"
    return [Note(LENGTHS_DIFFER, f"{other} ends {abs(later):.2f} s {side} {microphone}")]


def _channel_notes(pair: Pair) -> list[Note]:
    return [
        Note("of several channels", f"{track.source}: channel {track.channel + 1} of {count} is the {role}")
        for role, track in (("microphone", pair.mic), ("body sensor", pair.body))
        if track and isinstance(track.channel, int) and (count := track.info.channels) > 1
    ]
