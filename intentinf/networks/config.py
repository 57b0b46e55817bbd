"""The built-in networks' options. Fields after `_target_` go to the constructor."""

from dataclasses import asdict, dataclass

from intentinf.environment import defaults_of
from intentinf.errors import InputError

# Those files explain the keys.
_LSTM = defaults_of("model/lstm")
_GRU = defaults_of("model/gru")
_SHARED = defaults_of("model/shared")
_TRANSFORMER = defaults_of("model/transformer")
_TCN = defaults_of("model/tcn")
_NGRAM = defaults_of("model/ngram")


@dataclass
class NetworkConfig:
    name: str = ""
    _target_: str = ""

    def __post_init__(self) -> None:
        for key, value in asdict(self).items():
            if key == "dropout":
                valid, wanted = 0 <= value < 1, "at least 0 and below 1"
            else:
                valid, wanted = isinstance(value, str) or value > 0, "above 0"
            if not valid:
                raise InputError(f"model.{key} is {value}; it must be {wanted}.")


@dataclass
class LSTMConfig(NetworkConfig):
    name: str = _LSTM["name"]
    _target_: str = _LSTM["_target_"]
    width: int = _LSTM["width"]
    layers: int = _LSTM["layers"]
    dropout: float = _LSTM["dropout"]


@dataclass
class GRUConfig(NetworkConfig):
    name: str = _GRU["name"]
    _target_: str = _GRU["_target_"]
    width: int = _GRU["width"]
    layers: int = _GRU["layers"]
    dropout: float = _GRU["dropout"]


@dataclass
class SharedConfig(NetworkConfig):
    name: str = _SHARED["name"]
    _target_: str = _SHARED["_target_"]
    width: int = _SHARED["width"]
    layers: int = _SHARED["layers"]
    dropout: float = _SHARED["dropout"]


@dataclass
class TransformerConfig(NetworkConfig):
    name: str = _TRANSFORMER["name"]
    _target_: str = _TRANSFORMER["_target_"]
    width: int = _TRANSFORMER["width"]
    layers: int = _TRANSFORMER["layers"]
    heads: int = _TRANSFORMER["heads"]
    window: int = _TRANSFORMER["window"]
    dropout: float = _TRANSFORMER["dropout"]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise InputError(f"model.width must be a multiple of model.heads ({self.heads}).")


@dataclass
class TCNConfig(NetworkConfig):
    name: str = _TCN["name"]
    _target_: str = _TCN["_target_"]
    width: int = _TCN["width"]
    layers: int = _TCN["layers"]
    kernel: int = _TCN["kernel"]
    dropout: float = _TCN["dropout"]


@dataclass
class NGramConfig(NetworkConfig):
    name: str = _NGRAM["name"]
    _target_: str = _NGRAM["_target_"]
    order: int = _NGRAM["order"]
    smoothing: float = _NGRAM["smoothing"]


NETWORKS: dict[str, type[NetworkConfig]] = {
    config.name: config
    for config in (LSTMConfig, GRUConfig, TransformerConfig, TCNConfig, NGramConfig, SharedConfig)
}
BUILT_IN = frozenset(config._target_ for config in NETWORKS.values())
