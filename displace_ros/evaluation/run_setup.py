"""What a run was given. It is kept with the run, so that `displace tune` can do the same again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from displace_ros.inputs.files import read_camera, read_trajectory
from displace_ros.inputs.frames import Recording
from displace_ros.inputs.recordings import open_recording
from displace_ros.params import RecognizerParams, VerifierParams
from displace_ros.replay import Supplied

_PATHS = ("map_file", "mask_file", "model", "place_model", "words_file")


@dataclass(frozen=True)
class Setup:
    recognizer: RecognizerParams
    verifier: VerifierParams
    inputs: tuple[Path, ...] = ()
    camera: Path | None = None
    poses: Path | None = None

    def open(self) -> tuple[list[Recording], Supplied]:
        recordings = [open_recording(path, self.recognizer) for path in self.inputs]
        supplied = Supplied(
            read_camera(self.camera, self.recognizer.pictures == "rectified") if self.camera else None,
            read_trajectory(self.poses) if self.poses else None,
        )
        supplied.check(recordings)
        return recordings, supplied

    @property
    def files(self) -> list[Path]:
        """Every file and folder that is read, beside the shipped model."""
        inputs = [path.parent if path.name in ("metadata.yaml", "rgb.txt") else path for path in self.inputs]
        return [*inputs, *filter(None, (self.camera, self.poses)), *self._named_files().values()]

    def _named_files(self) -> dict[str, Path]:
        named = {name: Path(getattr(self.recognizer, name)) for name in _PATHS}
        weights = {"weights_dir": Path(self.recognizer.weights_dir)} if self.recognizer.weights_dir else {}
        return {name: path for name, path in named.items() if path.is_file()} | weights

    def to_json(self) -> dict[str, Any]:
        """With absolute paths, which hold in any working directory."""
        named = {name: _absolute(path) for name, path in self._named_files().items()}
        return {
            "recognizer": self.recognizer.model_dump(exclude_defaults=True) | named,
            "verifier": self.verifier.model_dump(exclude_defaults=True),
            "inputs": list(map(_absolute, self.inputs)),
            "camera": self.camera and _absolute(self.camera),
            "poses": self.poses and _absolute(self.poses),
        }

    @classmethod
    def from_json(cls, kept: dict[str, Any]) -> "Setup":
        return cls(
            RecognizerParams.checked(kept["recognizer"]),
            VerifierParams.checked(kept["verifier"]),
            tuple(map(Path, kept["inputs"])),
            kept["camera"] and Path(kept["camera"]),
            kept["poses"] and Path(kept["poses"]),
        )


def _absolute(path: Path) -> str:
    return str(path.expanduser().absolute())
