"""Runs the two examples of generation as their reader would."""

import subprocess
import sys
import wave

import numpy as np
import pytest

from support import ROOT
from support.models import path_for_test
from support.speech import SENTENCE, spoken_sentence

pytestmark = pytest.mark.hosts("native")


def printed_by(example, argument, typed=""):
    command = [sys.executable, ROOT / "examples" / example, argument]
    return subprocess.check_output(command, input=typed, text=True)


def test_the_chat_remembers_the_first_question():
    typed = "What is the capital of France?\nAnd what is the capital of Italy?\n"
    printed = printed_by("chat.py", path_for_test("smollm2_4bit"), typed)
    assert printed.index("Paris") < printed.index("Rome")


def test_a_stereo_recording_at_another_rate_is_transcribed(tmp_path):
    path_for_test("whisper_tiny_decoder")
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((2, 2, 48000, 0, "NONE", ""))
        file.writeframes((np.repeat(spoken_sentence(), 6) * 20000).astype("<i2").tobytes())
    assert SENTENCE in printed_by("transcribe.py", tmp_path / "speech.wav")
