"""A PulseAudio server of the tests' own, which ALSA offers as sound cards, and a terminal to run in."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import numpy as np

RATE = 48000
PATIENCE_SECONDS = 120
RAW = ["--raw", "--format=float32le", f"--rate={RATE}", "--channels=2", "--latency-msec=100"]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class SoundServer:
    """What is played to `sensors` is the input of the card `headset`, whose output goes to `ears`.

    The card `speakers` plays back into its own input.
    """

    def __init__(self, folder):
        self.folder, self._started = folder, []
        server = f"unix:{folder}/s"
        self.environment = os.environ | {
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "PULSE_SERVER": server,
            "PULSE_COOKIE": str(folder / "cookie"),
            # Neither PortAudio nor the server may find the desktop's own services.
            "JACK_DEFAULT_SERVER": folder.name,
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-bus",
            "TERM": "xterm",
        }
        cards = {"default": "ears", "headset": "ears", "speakers": "sensors"}
        (folder / "alsa.conf").write_text(
            "".join(
                f'pcm.{card} {{ type asym playback.pcm {{ type pulse server "{server}" device {sink} }}\n'
                f'capture.pcm {{ type pulse server "{server}" device sensors.monitor }} }}\n'
                for card, sink in cards.items()
            )
        )
        modules = [f"module-native-protocol-unix socket={folder}/s auth-anonymous=1"] + [
            f"module-null-sink sink_name={sink} rate={RATE} format=float32le norewinds=1"
            for sink in ("sensors", "ears")
        ]
        own = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(folder))
        self.process = subprocess.Popen(
            ["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"]
            + ["--realtime=no", "--high-priority=no"]
            + [f"--load={module}" for module in modules],
            env=self.environment | own,
            stderr=subprocess.DEVNULL,
        )
        self._started.append(self.process)
        eventually(lambda: "ears" in self.listed("sinks"))

    def listed(self, what):
        command = ["pactl", "list", "short", what]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True).stdout

    def start(self, *command, **settings):
        self._started.append(subprocess.Popen(list(map(str, command)), env=self.environment, **settings))
        return self._started[-1]

    def ossicle(self, *arguments, **settings):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.start(sys.executable, "-m", "ossicle", *arguments, text=True, **pipes | settings)

    def play(self, channels):
        """Begins to play [2, samples] into the sensors."""
        path = self.folder / f"played-{len(self._started)}"
        np.transpose(channels).astype("<f4").tofile(path)
        return self.start("pacat", "--device=sensors", *RAW[:-1], "--latency-msec=1000", path)

    def overhear(self):
        """Gives a function for all that has reached the ears since."""
        path = self.folder / f"heard-{len(self._started)}"
        with path.open("wb") as file:
            self.start("parec", "--device=ears.monitor", *RAW, stdout=file)
        return lambda: np.fromfile(path, "<f4")[::2]

    def close(self):
        for process in reversed(self._started):
            process.kill()
            process.communicate()


class Terminal:
    """`ossicle` in the foreground of a pseudo-terminal."""

    def __init__(self, server, *arguments, columns=80):
        self._master, self._slave = pty.openpty()
        fcntl.ioctl(self._slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self._settings, self._raw, self._seen = termios.tcgetattr(self._slave), b"", 0
        for name in ("COLUMNS", "LINES"):
            server.environment.pop(name, None)

        def lead():
            os.setsid()
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._slave)
        self.process = server.ossicle(*arguments, preexec_fn=lead, **streams)

    @property
    def text(self):
        while select.select([self._master], [], [], 0)[0]:
            self._raw += os.read(self._master, 65536)
        return self._raw.decode(errors="replace")

    def expect(self, words):
        eventually(lambda: self.process.poll() is not None or words in self.text[self._seen :])
        assert words in self.text[self._seen :], self.text[-2000:]
        self._seen = self.text.index(words, self._seen) + len(words)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def finish(self):
        """The exit code, once the terminal is seen to be as it was."""
        eventually(lambda: self.text and self.process.poll() is not None)
        assert termios.tcgetattr(self._slave) == self._settings
        assert self.text.rfind("\x1b[?25h") >= self.text.rfind("\x1b[?25l"), "the cursor is hidden"
        assert "Traceback" not in self.text
        return self.process.returncode
