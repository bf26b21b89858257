"""Starting a run from a trained model: what that decides."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from shapegraph.errors import ShapegraphError
from shapegraph.models import architecture
from shapegraph.storage import BUNDLED, DESCRIPTION_FILE, PathLike, read_record
from shapegraph.trained import Model, load, model_folder
from shapegraph.training.settings import Settings, decided_by_data, resolved, spread

_OF_HEAD = "hidden", "dropout"


@dataclass(frozen=True)
class Start:
    model: Model
    name: str
    """A bundled model's, or the absolute path of a folder"""
    checksum: str
    """Of the weights"""

    @classmethod
    def read(cls, name: PathLike, out: Path) -> Self:
        if not isinstance(name, str | os.PathLike):
            raise ShapegraphError("start_from must be a model's folder or name; Model.save writes a folder")
        folder = model_folder(name)
        if folder.resolve() == out.resolve():
            raise ShapegraphError(f"{out} holds the model to start from, so the new run needs another folder")
        checksum = read_record(folder / DESCRIPTION_FILE).get("weights_sha256", "")
        place = str(folder.absolute()) if folder == Path(name) else os.fspath(name)
        return cls(load(folder, device="cpu"), place, checksum)

    def new_settings(self, options: dict[str, Any]) -> Settings:
        """Options that the model decides may be repeated, but not changed."""
        model, preprocessing = self.model, self.model.preprocessing
        if (kind := architecture(model.arch).view) is not type(preprocessing):
            raise ShapegraphError(
                f"cannot start from {self.name}: it sees scans as {preprocessing.kind}, and training makes "
                f"{kind.kind}, which have other inputs"
            )
        model.network.backbone()  # refuse now, if it has none
        from_data = decided_by_data(model.arch)
        decided = {
            name: value for name, value in asdict(model.network.config).items() if name not in from_data
        }
        decided = spread(decided, model.arch) | {"arch": model.arch} | preprocessing.inherited()
        options = resolved({"recipe": "fine-tune", **options}, model.arch)
        for name, value in decided.items():
            if options.get(name, value) != value:
                raise ShapegraphError(
                    f"cannot start from {self.name} with {name} {_shown(options[name])}: "
                    f"that model has {name} {_shown(value)}"
                )
        settings = Settings.from_options(options | decided | {"start_from": self.name})
        return replace(settings, start_checksum=self.checksum)

    def resumed_settings(self, settings: Settings) -> Settings:
        if self.checksum != settings.start_checksum:
            raise ShapegraphError(
                f"cannot resume: {self.name} is not the model that the run started from; "
                "give that one with --from, or start again with --overwrite"
            )
        return replace(settings, start_from=self.name)


def pretrained_start(settings: Settings) -> Model | None:
    """The architecture's bundled model, unless the run is to have other layers or another start."""
    name = architecture(settings.arch).pretrained
    if not (name and settings.pretrained) or settings.start_from:
        return None
    model = load(BUNDLED / name, device="cpu")
    theirs = vars(model.network.config)
    is_alike = all(theirs[name] == value for name, value in settings.network.items() if name not in _OF_HEAD)
    return model if is_alike else None


def _shown(value: object) -> str:
    return (",".join(map(str, value)) or "none") if isinstance(value, tuple) else str(value)
