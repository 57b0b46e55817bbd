"""The model that `model_dir` names."""

from pathlib import Path

from hydra.utils import get_class

from intentinf.pipeline.schema import Settings
from intentinf.recognition.model import Model, load


def load_model(settings: Settings) -> Model:
    """A class of the user's own is imported only because `model=` names it, never the folder."""
    settings.recipe.check_network()
    own = get_class(settings.recipe.model["_target_"]) if settings.has_own_network else None
    return load(Path(str(settings.model_dir)).expanduser(), own)
