"""The built-in networks and their defaults. Fields after `_target_` go to the constructor."""

from dataclasses import asdict, dataclass

from intentinf.errors import InputError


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
    name: str = "lstm"
    _target_: str = "intentinf.networks.recurrent.LSTM"
    width: int = 48
    layers: int = 1
    dropout: float = 0.2


@dataclass
class GRUConfig(LSTMConfig):
    name: str = "gru"
    _target_: str = "intentinf.networks.recurrent.GRU"


@dataclass
class SharedConfig(LSTMConfig):
    name: str = "shared"
    _target_: str = "intentinf.networks.shared.SharedLSTM"
    width: int = 64


@dataclass
class TransformerConfig(NetworkConfig):
    name: str = "transformer"
    _target_: str = "intentinf.networks.transformer.Transformer"
    width: int = 32
    layers: int = 2
    heads: int = 4
    window: int = 16
    dropout: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise InputError(f"model.width must be a multiple of model.heads ({self.heads}).")


@dataclass
class TCNConfig(NetworkConfig):
    name: str = "tcn"
    _target_: str = "intentinf.networks.tcn.TCN"
    width: int = 32
    layers: int = 3
    kernel: int = 3
    dropout: float = 0.2


@dataclass
class NGramConfig(NetworkConfig):
    name: str = "ngram"
    _target_: str = "intentinf.networks.ngram.NGram"
    order: int = 3
    smoothing: float = 4.0


NETWORKS: dict[str, type[NetworkConfig]] = {
    config.name: config
    for config in (LSTMConfig, GRUConfig, TransformerConfig, TCNConfig, NGramConfig, SharedConfig)
}
BUILT_IN = frozenset(config._target_ for config in NETWORKS.values())
