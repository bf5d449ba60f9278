from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from pesq import pesq
from pystoi import stoi

from ossicle.audio.corpora import Clip
from ossicle.audio.files import read_audio
from ossicle.audio.recording import DEMO_CLEAN
from ossicle.models.recipe import read_recipe
from ossicle.models.schedule import Loss
from ossicle.training.data import TrainingData, TrainingSources, split_by_speaker
from ossicle.training.examples.chance import Dice, rms
from ossicle.training.examples.pool import ClipPool
from ossicle.training.examples.rooms import room_response
from ossicle.training.examples.shaping import filtered
from ossicle.training.losses import EnhancementLoss
from ossicle.training.optimiser import rounded_to_int8
from ossicle.training.phonemes import Labelled, PhonemeTask, best_path
from ossicle.training.transcripts import phonemes_of

HOST = torch.device("cpu")


def clip(name="a", speaker="s", text=None, phonemes=None):
    return Clip(name, speaker, 100, True, text, phonemes, "", 0)


def only(term, rate):
    return EnhancementLoss(Loss(**dict.fromkeys(Loss.model_fields, 0) | {term: 1}), rate)


@given(st.lists(st.integers(0, 30), min_size=2, max_size=60))
def test_no_speaker_is_on_both_sides_unless_alone(speakers):
    clips = [clip(str(index), str(speaker)) for index, speaker in enumerate(speakers)]
    training, validation = split_by_speaker(clips)
    assert training
    assert validation
    assert sorted(training + validation, key=lambda each: int(each.name)) == clips
    shared_speakers = {each.speaker for each in training} & {each.speaker for each in validation}
    assert bool(shared_speakers) == (len(set(speakers)) == 1)


@given(st.lists(st.integers(1, 80), min_size=1, max_size=5), st.integers(5, 60))
def test_an_excerpt_comes_from_one_piece(lengths, samples):
    torch.manual_seed(0)
    lengths = torch.tensor(lengths)
    audio = torch.arange(1.0, len(lengths) + 1).repeat_interleave(lengths)[None]
    for excerpt in ClipPool(audio, lengths.cumsum(0), lengths).excerpts(Dice(20, HOST), samples)[0]:
        assert len(set(excerpt.tolist()) - {0}) <= 1


def test_the_simulator_learns_the_sensors_response(recordings, tiny_recipe):
    data = TrainingData(read_recipe(tiny_recipe()), TrainingSources([str(recordings)]))
    torch.manual_seed(0)
    clean, body = data.simulator(data.mixer(0, HOST).speech.excerpts(Dice(16, HOST), 16000)[0])
    (hertz, heard), (_, felt) = (
        scipy.signal.welch(each.flatten(), 8000, nperseg=32) for each in (clean, body)
    )
    response = 4 * abs(scipy.signal.freqz(*scipy.signal.butter(2, 600, fs=16000), hertz, fs=16000)[1])
    np.testing.assert_allclose(10 * np.log10(felt / heard)[1:11], 20 * np.log10(response[1:11]), atol=4)


def test_noise_is_mixed_at_the_recipes_snr_and_stays_out_of_the_sensor(recordings, tiny_recipe):
    recipe = read_recipe(tiny_recipe(training="snr_db = [-5, -5]\nfault_share = 0"))
    mixer = TrainingData(recipe, TrainingSources([str(recordings)])).mixer(0, HOST)
    torch.manual_seed(0)
    examples = mixer.draw(32)
    noise = examples.mic - examples.clean
    assert float(-20 * (rms(noise) / examples.scale).log10().median()) == pytest.approx(-5, abs=0.1)
    assert float((examples.body * noise / rms(examples.body) / rms(noise)).mean(1).abs().median()) < 0.03
    assert torch.equal(examples.mic * 32768, (examples.mic * 32768).round())


def test_perceptual_losses_follow_pesq_and_stoi(shared):
    clean = read_audio(shared / "audio/train/pairs/p04/p04_u00_mic.flac", 8000)
    clean /= clean.std()
    noise = np.random.default_rng(0).normal(size=len(clean)).astype(np.float32)
    for snr in (0, 12, 25):
        noisy = clean + noise * 10 ** (-snr / 20)
        pair = torch.from_numpy(noisy)[None], torch.from_numpy(clean)[None]
        # P.862.1 maps the raw score to what the pesq package returns.
        raw_pesq = (4.6607 - np.log(4 / (pesq(8000, clean, noisy, "nb") - 0.999) - 1)) / 1.4945
        assert float(only("loudness", 8000)(*pair)) == pytest.approx(4.5 - raw_pesq, abs=0.45)
        assert float(only("envelope", 8000)(*pair)) == pytest.approx(1 - stoi(clean, noisy, 8000), abs=0.04)


def test_the_tone_term_charges_for_level_in_bels_and_most_for_large_errors():
    torch.manual_seed(0)
    clean = torch.randn(1, 16000)
    for bels, cost in [(-1, 1.25), (0, 0), (1, 1.25), (2, 8)]:
        found = only("tone", 8000)(10 ** (bels / 2) * clean, clean)
        assert float(found) == pytest.approx(cost, rel=0.02, abs=1e-6)


def test_the_colouring_term_charges_for_what_the_clips_share():
    torch.manual_seed(0)
    clean, loss = torch.randn(2, 16000), only("colouring", 8000)
    hertz = torch.fft.rfftfreq(16000, 1 / 8000)
    # A bel more over the lower half of the octaves, and a bel less over the upper half.
    tilt = torch.where(hertz < 780, 10**0.5, 10**-0.5)
    assert float(loss(filtered(clean, tilt), clean)) == pytest.approx(1, rel=0.1)
    assert float(loss(filtered(clean, torch.stack([tilt, 1 / tilt])), clean)) < 0.02
    assert float(loss(3 * clean, clean)) < 1e-3


def test_noise_is_heard_in_the_measured_rooms(recordings, tiny_recipe, tmp_path):
    response = np.zeros(4000)
    response[[300, 1100]] = -0.5, -0.25
    soundfile.write(tmp_path / "room.wav", response, 8000)
    sources = TrainingSources([str(recordings)], rooms=[str(tmp_path / "room.wav")])
    rooms = TrainingData(read_recipe(tiny_recipe()), sources).mixer(0, HOST).rooms
    torch.manual_seed(0)
    drawn = torch.fft.irfft(room_response(rooms, Dice(200, HOST), 8000, 8000))
    torch.testing.assert_close(drawn[:, 0], torch.ones(200))
    one_echo = ((drawn.abs() > 1e-3).sum(1) == 2) & (drawn[:, 800] > 0)
    assert float(one_echo.float().mean()) == pytest.approx(0.3, abs=0.1)


def test_a_sensor_alone_has_long_silences_to_learn_from(recordings, tiny_recipe):
    recipe = read_recipe(tiny_recipe('family = "phoncon"\nbackbone = "lstm"', "fault_share = 1"))
    torch.manual_seed(0)
    examples = TrainingData(recipe, TrainingSources([str(recordings)])).mixer(0, HOST).draw(8)
    assert rms(examples.clean[:, 1000:3000] / examples.scale).max() < 0.02
    assert (rms(examples.body[:, 1000:3000]) > 1e-5).any()


def test_the_stored_phoneme_model_needs_no_standardising(recordings, tiny_recipe):
    recipe = read_recipe(tiny_recipe('family = "phoncon"\nbackbone = "lstm"\nconditioning = "film"'))
    data = TrainingData(recipe, TrainingSources([str(recordings)]))
    task, mfccs = PhonemeTask(data, Labelled(data)), torch.randn(1, 20, 1, 40)
    in_training = task.network((mfccs - task.centre) / task.spread)
    task.finish()
    torch.testing.assert_close(task.network(mfccs), in_training)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_muffling_does_not_pay_under_the_default_loss(rate):
    clean = read_audio(DEMO_CLEAN, rate)
    clean /= clean.std()
    hissing = clean + 0.1 * np.random.default_rng(0).normal(size=len(clean))
    muffled = scipy.signal.filtfilt(*scipy.signal.butter(1, 500, fs=rate), hissing)
    loss = EnhancementLoss(Loss(), rate)
    hissing, muffled, clean = (torch.tensor(each.copy()).float()[None] for each in (hissing, muffled, clean))
    assert loss(hissing, clean) < loss(muffled, clean)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_the_loss_has_a_finite_gradient_on_silence(rate):
    estimate = torch.zeros(2, rate, requires_grad=True)
    clean = torch.stack([torch.zeros(rate), torch.randn(rate)])
    EnhancementLoss(Loss(waveform=1), rate)(estimate, clean).backward()
    assert estimate.grad.isfinite().all()


def test_a_narrowband_reference_does_not_punish_the_top_octave():
    torch.manual_seed(0)
    time, loss = torch.arange(16000) / 16000, only("magnitude", 16000)
    low, high = (torch.sin(2 * torch.pi * hertz * time)[None] for hertz in (500, 6000))
    assert loss(low + 0.03 * high, low) < 1e-6 < loss(low, low + 0.03 * high)


def test_quantisation_aware_steps_see_int8_weights_and_keep_exact_ones():
    matrix = torch.nn.Parameter(torch.tensor([[1.27, 0.004, -0.506], [0.0, 0.0, 0.0]]))
    before = matrix.detach().clone()
    with rounded_to_int8([matrix]):
        torch.testing.assert_close(matrix.detach(), torch.tensor([[1.27, 0, -0.51], [0, 0, 0]]))
    assert torch.equal(matrix, before)


def test_phonemes_come_from_the_corpus_or_the_dictionary():
    assert phonemes_of(clip(text="The boy, chewing")) == [
        "DH",
        "AH",
        "B",
        "OW",
        "IY",
        "T",
        "SH",
        "UW",
        "IH",
        "NG",
    ]
    assert phonemes_of(replace(clip(text="bon jour"), phonemes="b\u0254\u0303 \u0292u\u0281")) == list(
        "b\u0254\u0303\u0292u\u0281"
    )
    assert phonemes_of(clip(text="안녕하세요 여러분")) == []


def test_ctc_decoding_merges_repeats_but_not_across_blanks():
    assert best_path(torch.eye(4)[[0, 2, 2, 0, 2, 3, 3, 0]]) == [2, 2, 3]
